/* Entries for data that R reads a shard at a time. */
#include "bridge/bridge.h"
#include "ridge/primal.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

/* The bits that are hashed for NA of any type. Both signs of zero are hashed as 0. */
static const uint64_t MISSING_BITS = UINT64_MAX;

static uint64_t get_number_bits(double value) {
  uint64_t bits = 0;
  if (value != 0) memcpy(&bits, &value, sizeof bits);
  return isnan(value) ? MISSING_BITS : bits;
}

static uint64_t hash_string(SEXP text) {
  if (text == NA_STRING) return MISSING_BITS;
  const void *mark = rk_mark_memory();
  const char *bytes = Rf_getCharCE(text) == CE_BYTES ? CHAR(text) : Rf_translateCharUTF8(text);
  uint64_t bits = 0;
  for (; *bytes; bytes++) bits = rk_mix_bits(bits ^ (unsigned char)*bytes);
  rk_release_memory(mark);
  return bits;
}

/* For each row of a list of numeric and character vectors, a hash as a number in [0, 1). */
SEXP ffi_hash_rows(SEXP columns) {
  require(TYPEOF(columns) == VECSXP && Rf_length(columns) > 0, "columns");
  const int n = Rf_length(VECTOR_ELT(columns, 0));
  uint64_t *hashes = rk_allocate(n, sizeof(uint64_t));
  for (int i = 0; i < n; i++) hashes[i] = 0;
  for (int j = 0; j < Rf_length(columns); j++) {
    SEXP column = VECTOR_ELT(columns, j);
    require(Rf_length(column) == n, "column");
    const double *numbers = TYPEOF(column) == STRSXP ? NULL : as_doubles(column, n);
    for (int i = 0; i < n; i++)
      hashes[i] = rk_mix_bits(
          hashes[i] ^ (numbers ? get_number_bits(numbers[i]) : hash_string(STRING_ELT(column, i))));
    rk_poll_interrupt();
  }
  SEXP out = Rf_allocVector(REALSXP, n);
  for (int i = 0; i < n; i++) REAL(out)[i] = (double)(hashes[i] >> 11) * 0x1p-53;
  return out;
}

/* An outer method implemented in R. minimise(lambda) returns the fields of an rk_solve_report, and
 * the fitted `values` at a few rows, from which the path measures the drift in f. */
typedef struct {
  rk_method method;
  SEXP minimise;
} callback_method;

static size_t get_state_size(const rk_method *method, const rk_subproblem *subproblem) {
  (void)method;
  return subproblem->n;
}

static rk_status call_minimise(rk_method *method, rk_solve_options options, int count,
                               rk_task *task) {
  (void)count;
  SEXP lambda = PROTECT(Rf_ScalarReal(options.lambda));
  SEXP call = PROTECT(Rf_lang2(((callback_method *)method)->minimise, lambda));
  SEXP result = PROTECT(Rf_eval(call, R_BaseEnv));
  const int n = task->subproblem->n;
  memcpy(task->state, as_doubles(get_element(result, "values"), n), n * sizeof(double));
  task->report = (rk_solve_report){
      .loss = as_number(get_element(result, "loss")),
      .norm_squared = as_number(get_element(result, "norm_squared")),
      .df = as_number(get_element(result, "df")),
      .log_determinant = as_number(get_element(result, "log_determinant")),
      .optimality_residual = as_number(get_element(result, "optimality_residual")),
      .iterations = as_count(get_element(result, "iterations")),
      .converged = as_count(get_element(result, "converged")),
      .unbounded = as_count(get_element(result, "unbounded"))};
  UNPROTECT(3);
  return RK_OK;
}

/* R stores the solution, so there is nothing to write. */
static rk_status finish_nothing(rk_method *method, rk_solve_options options, rk_task *task,
                                rk_solution *out,
                                double *leverage) { // NOLINT(readability-non-const-parameter)
  (void)method, (void)options, (void)task, (void)out, (void)leverage;
  return RK_OK;
}

/* The bounds of the landmark back end's weighted solver, from X'X for X = [null basis, features].
 */
static rk_spectrum_bounds compute_spectrum_bounds(rk_matrix gram, int null_rank) {
  require(gram.rows == gram.cols && gram.cols >= null_rank, "moments");
  gram.data = rk_copy(gram.data, (size_t)gram.rows * gram.cols);
  rk_primal primal;
  rk_ridge bounds = {0};
  require(rk_new_primal(gram, null_rank, 1, &primal) == RK_OK, "moments");
  rk_primal_set_bounds(&primal, &bounds);
  return (rk_spectrum_bounds){bounds.lambda_min, 0, bounds.trace};
}

/* Follow `solve_options`, from new_solve_options() in R, with the `method` of
 * run_solver.path_newton(). Gives the `path_points`, and the path's `lambda_min` and `lambda_max`.
 * If the solve_options is `is_final`, its one lambda is fitted, and `drift` is as for ffi_fit_path.
 */
SEXP ffi_evaluate_callback_path(SEXP method, SEXP solve_options) {
  const int null_rank = as_count(get_element(method, "null_rank"));
  callback_method callback = {{.get_state_size = get_state_size,
                               .minimise = call_minimise,
                               .finish_task = finish_nothing,
                               .blocks = 1,
                               .has_expansion = true,
                               .spectrum_bounds = compute_spectrum_bounds(
                                   as_matrix(get_element(method, "gram")), null_rank),
                               .curvature = as_number(get_element(method, "curvature"))},
                              get_element(method, "minimise")};
  const rk_subproblem subproblem = {.n = as_count(get_element(method, "value_count"))};
  rk_path path = as_path_options(solve_options, method);
  require(path.criterion != RK_CV, "criterion");
  path.method = &callback.method;
  path.n = as_count(get_element(method, "rows"));
  path.null_rank = null_rank;
  path.subproblem_count = 1;
  path.subproblems = &subproblem;
  SEXP grid = get_element(solve_options, "lambda");
  rk_solution solution;
  double *leverage = NULL;
  rk_path_fit fit = {.solutions = &solution, .leverages = &leverage};
  rk_path_allocate(&path, Rf_length(grid));
  if (as_count(get_element(solve_options, "is_final"))) {
    rk_path_solve(&path, as_number(grid), &fit);
    path.points[path.point_count++] = fit.point;
  } else {
    evaluate_options(solve_options, &path);
  }
  SEXP out = PROTECT(
      Rf_mkNamed(VECSXP, (const char *[]){"path_points", "lambda_min", "lambda_max", "drift", ""}));
  SET_VECTOR_ELT(out, 0, new_path_table(path.points, path.point_count));
  *add_vector(out, 1, 1) = rk_path_get_bounds(&path).lambda_min;
  *add_vector(out, 2, 1) = rk_path_get_bounds(&path).trace;
  *add_vector(out, 3, 1) = fit.drift;
  UNPROTECT(1);
  return out;
}
