/* Validates a nested list against a schema from R/fit-schema.R. Every method of a fit runs this,
 * and a loop in R over a hundred fields would take longer than a one-row prediction. */
#include "bridge/bridge.h"

#include <R_ext/Utils.h>
#include <math.h>

/* The elements of a schema, in the order of new_schema(). */
enum {
  TYPES,
  ROWS,
  COLUMNS,
  INDEXES,
  REQUIRED,
  FINITE,
  CHOICES,
  CLASS,
  TAG_FIELD,
  FIELDS,
  ELEMENT
};

/* Values are checked in a prefix of each vector, so that the cost does not grow with the rows. */
enum { MAX_DIMENSIONS = 16, MAX_CHECKED_VALUES = 32 };

typedef struct {
  R_xlen_t extents[MAX_DIMENSIONS]; /* of each named dimension; -1 until a field defines it */
  const char *invalid_field;        /* the innermost field that failed */
} validator;

/* Field names and choices are ASCII, for which R's string cache makes pointer equality exact. */
static R_xlen_t find_string(SEXP strings, SEXP string) {
  if (TYPEOF(strings) != STRSXP) return -1;
  const SEXP *values = STRING_PTR_RO(strings);
  for (R_xlen_t i = 0, count = XLENGTH(strings); i < count; i++)
    if (values[i] == string) return i;
  return -1;
}

/* Whether `extent` is that of one of the `dimensions`. It defines the first if none is defined. */
static bool match_extent(validator *state, SEXP dimensions, R_xlen_t extent) {
  if (dimensions == R_NilValue) return true;
  const int *ids = INTEGER_RO(dimensions);
  bool is_defined = false;
  for (int k = 0; k < LENGTH(dimensions); k++) {
    if (state->extents[ids[k]] == extent) return true;
    is_defined |= state->extents[ids[k]] >= 0;
  }
  if (!is_defined) state->extents[ids[0]] = extent;
  return !is_defined;
}

static bool has_valid_shape(validator *state, SEXP value, const SEXP *schema) {
  if (schema[ROWS] == R_NilValue && schema[COLUMNS] == R_NilValue) return true;
  const bool is_matrix = Rf_isMatrix(value);
  if (!is_matrix && Rf_isObject(value) && TYPEOF(value) == VECSXP) return true; /* as POSIXlt */
  return match_extent(state, schema[ROWS], is_matrix ? Rf_nrows(value) : Rf_xlength(value)) &&
         match_extent(state, schema[COLUMNS], is_matrix ? Rf_ncols(value) : 1);
}

static bool has_valid_values(const validator *state, SEXP value, const SEXP *schema) {
  if (schema[FINITE] == R_NilValue) return true;
  const int type = TYPEOF(value);
  const bool allows_infinite = !LOGICAL_RO(schema[FINITE])[0];
  const R_xlen_t length = Rf_xlength(value);
  for (R_xlen_t i = 0; i < length && i < MAX_CHECKED_VALUES; i++) {
    if (type == STRSXP) {
      SEXP string = STRING_ELT(value, i);
      if (string == NA_STRING) return false;
      if (schema[CHOICES] != R_NilValue && find_string(schema[CHOICES], string) < 0) return false;
    } else if (type == REALSXP) {
      const double number = REAL_ELT(value, i);
      if (isnan(number) || (isinf(number) && !allows_infinite)) return false;
    } else if (type == LGLSXP) {
      if (LOGICAL_ELT(value, i) == NA_LOGICAL) return false;
    } else if (type == INTSXP) {
      const int number = INTEGER_ELT(value, i); /* NA is negative */
      if (number < 0) return false;
      if (schema[INDEXES] == R_NilValue) continue;
      if (number < 1 || number > state->extents[INTEGER_RO(schema[INDEXES])[0]]) return false;
    }
  }
  return true;
}

/* Whether a record must have a field: always, or for some values of its class or its `tag`. */
static bool is_required(SEXP required, SEXP record, SEXP tag) {
  if (TYPEOF(required) == LGLSXP) return LOGICAL_RO(required)[0];
  SEXP variants = tag == R_NilValue ? Rf_getAttrib(record, R_ClassSymbol) : tag;
  for (int k = 0; k < LENGTH(required); k++)
    if (find_string(variants, STRING_ELT(required, k)) >= 0) return true;
  return false;
}

static bool is_valid(validator *state, SEXP value, SEXP schema_list, SEXP parent);

// NOLINTNEXTLINE(misc-no-recursion)
static bool has_valid_fields(validator *state, SEXP record, SEXP schema_list) {
  SEXP fields = VECTOR_ELT(schema_list, FIELDS), tag_name = VECTOR_ELT(schema_list, TAG_FIELD);
  SEXP names = PROTECT(Rf_getAttrib(record, R_NamesSymbol));
  SEXP field_names = PROTECT(Rf_getAttrib(fields, R_NamesSymbol));
  const R_xlen_t tag_index =
      tag_name == R_NilValue ? -1 : find_string(names, STRING_ELT(tag_name, 0));
  SEXP tag = tag_index < 0 ? R_NilValue : VECTOR_ELT(record, tag_index);
  bool valid = true;
  for (int k = 0, count = LENGTH(fields); valid && k < count; k++) {
    SEXP field = VECTOR_ELT(fields, k), name = STRING_ELT(field_names, k);
    const R_xlen_t index = find_string(names, name);
    SEXP value = index < 0 ? R_NilValue : VECTOR_ELT(record, index);
    valid = value == R_NilValue ? !is_required(VECTOR_ELT(field, REQUIRED), record, tag)
                                : is_valid(state, value, field, schema_list);
    if (!valid && !state->invalid_field) state->invalid_field = CHAR(name);
  }
  UNPROTECT(2);
  return valid;
}

/* `parent` is the schema of the enclosing record, which a recursive list's elements follow. */
// NOLINTNEXTLINE(misc-no-recursion)
static bool is_valid(validator *state, SEXP value, SEXP schema_list, SEXP parent) {
  SEXP schema[ELEMENT + 1];
  for (int k = 0; k <= ELEMENT; k++) schema[k] = VECTOR_ELT(schema_list, k);
  if (!(INTEGER_RO(schema[TYPES])[0] >> TYPEOF(value) & 1)) return false;
  if (schema[CLASS] != R_NilValue && !Rf_inherits(value, CHAR(STRING_ELT(schema[CLASS], 0))))
    return false;
  if (!has_valid_shape(state, value, schema) || !has_valid_values(state, value, schema))
    return false;
  if (schema[FIELDS] != R_NilValue) return has_valid_fields(state, value, schema_list);
  if (schema[ELEMENT] == R_NilValue) return true;
  R_CheckStack();
  SEXP element = TYPEOF(schema[ELEMENT]) == VECSXP ? schema[ELEMENT] : parent;
  for (R_xlen_t i = 0; i < XLENGTH(value); i++)
    if (!is_valid(state, VECTOR_ELT(value, i), element, parent)) return false;
  return true;
}

/* The name of the first field of the list `value` that violates `schema`, or NULL. */
SEXP ffi_find_invalid_field(SEXP value, SEXP schema) {
  require(TYPEOF(value) == VECSXP, "list");
  validator state = {.extents = {1}}; /* dimension 0 is that of a scalar */
  for (int k = 1; k < MAX_DIMENSIONS; k++) state.extents[k] = -1;
  return has_valid_fields(&state, value, schema) ? R_NilValue : Rf_mkString(state.invalid_field);
}
