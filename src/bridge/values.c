#include "bridge/bridge.h"

#include <string.h>

/* Have one of the package's R functions word an error. */
static void call_abort(const char *function, SEXP detail) {
  PROTECT(detail);
  SEXP package = PROTECT(R_FindNamespace(PROTECT(Rf_mkString("representer"))));
  Rf_eval(PROTECT(Rf_lang2(Rf_install(function), detail)), package);
  UNPROTECT(4);
}

void abort_invalid(const char *what) {
  call_abort("abort_invalid_object", Rf_mkString(what));
  Rf_error("invalid %s", what); /* not reached, but the compiler cannot know */
}

typedef struct {
  size_t bytes;
  char *block;
} allocation;

static SEXP try_allocate(void *context) {
  allocation *request = context;
  request->block = R_alloc(request->bytes, 1);
  return R_NilValue;
}

static SEXP handle_allocation_error(SEXP error, void *context) {
  call_abort("abort_allocation", Rf_ScalarReal((double)((allocation *)context)->bytes));
  return error;
}

char *allocate_large_block(size_t bytes) {
  allocation request = {bytes, NULL};
  R_withCallingErrorHandler(try_allocate, &request, handle_allocation_error, &request);
  return request.block;
}

SEXP get_element(SEXP list, const char *name) {
  SEXP names = Rf_getAttrib(list, R_NamesSymbol);
  require(TYPEOF(list) == VECSXP && TYPEOF(names) == STRSXP, name);
  for (R_xlen_t i = 0; i < Rf_xlength(list); i++)
    if (strcmp(CHAR(STRING_ELT(names, i)), name) == 0) return VECTOR_ELT(list, i);
  return R_NilValue;
}

int as_count(SEXP value) {
  const int count = Rf_asInteger(value); /* NA is negative */
  require(count >= 0, "count");
  return count;
}

double as_number(SEXP value) {
  require(Rf_xlength(value) == 1, "number");
  return Rf_asReal(value);
}

/* What an empty vector's data pointer refers to. No element of it is read or written. */
static const union {
  double real;
  int integer;
} EMPTY = {0};

double *get_doubles(SEXP vector) {
  return Rf_xlength(vector) > 0 ? REAL(vector) : (double *)&EMPTY.real;
}

int *get_integers(SEXP vector) {
  return Rf_xlength(vector) > 0 ? INTEGER(vector) : (int *)&EMPTY.integer;
}

/* Asking R for a writable pointer would make it copy an input that it holds in a wrapper. */
double *as_doubles(SEXP values, R_xlen_t length) {
  require(TYPEOF(values) == REALSXP && Rf_xlength(values) == length, "numeric vector");
  return (double *)(length > 0 ? REAL_RO(values) : &EMPTY.real);
}

const int *as_indices(SEXP values, int length, int max_index) {
  require(TYPEOF(values) == INTSXP && Rf_length(values) == length, "index");
  const int *indices = length > 0 ? INTEGER_RO(values) : &EMPTY.integer;
  bool valid = true;
  for (int i = 0; i < length; i++) valid &= indices[i] >= 1 && indices[i] <= max_index;
  require(valid, "index");
  return indices;
}

rk_matrix as_matrix(SEXP values) {
  require(TYPEOF(values) == REALSXP, "matrix");
  const int rows = Rf_nrows(values), cols = Rf_ncols(values);
  return rk_wrap_matrix(as_doubles(values, (R_xlen_t)rows * cols), rows, cols);
}

SEXP new_vector(size_t length, const double *values) {
  SEXP vector = Rf_allocVector(REALSXP, (R_xlen_t)length);
  memcpy(get_doubles(vector), values, length * sizeof(double));
  return vector;
}

SEXP new_matrix(int rows, int cols) {
  SEXP matrix = Rf_allocMatrix(REALSXP, rows, cols);
  rk_prefer_huge_pages(get_doubles(matrix), Rf_xlength(matrix) * sizeof(double));
  return matrix;
}

double *add_vector(SEXP list, int index, R_xlen_t length) {
  SEXP vector = SET_VECTOR_ELT(list, index, Rf_allocVector(REALSXP, length));
  rk_prefer_huge_pages(get_doubles(vector), length * sizeof(double));
  return get_doubles(vector);
}

static void call_reporter(void *reporter, rk_stage stage, double amount) {
  SEXP code = PROTECT(Rf_ScalarInteger((int)stage)), number = PROTECT(Rf_ScalarReal(amount));
  Rf_eval(PROTECT(Rf_lang3((SEXP)reporter, code, number)), R_BaseEnv);
  UNPROTECT(3);
}

rk_reporter as_progress(SEXP problem) {
  SEXP reporter = get_element(problem, "progress");
  return (rk_reporter){Rf_isFunction(reporter) ? call_reporter : NULL, reporter};
}
