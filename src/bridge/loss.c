/* Losses as the outer methods see them. `spec` comes from new_loss_spec() in R. */
#include "bridge/bridge.h"
#include "optimize/cox.h"

#include <math.h>
#include <string.h>

/* A loss that R evaluates: evaluate(f, weights, derivatives) gives a list of the `value` and, if
 * asked, the `score`, the `working` weights and whether they are `coupled`; curve(v) is H v / 2. */
typedef struct {
  rk_loss loss;
  SEXP evaluate, curve;
} callback_loss;

static double call_evaluate(rk_loss *loss, const double *weights, rk_matrix f,
                            rk_derivatives *out) {
  const int n = loss->n;
  SEXP values = PROTECT(new_vector(n, f.data)), weight_vector = PROTECT(new_vector(n, weights));
  SEXP needs_derivatives = PROTECT(Rf_ScalarLogical(out != NULL));
  SEXP call = PROTECT(
      Rf_lang4(((callback_loss *)loss)->evaluate, values, weight_vector, needs_derivatives));
  SEXP result = PROTECT(Rf_eval(call, R_BaseEnv));
  const double value = as_number(get_element(result, "value"));
  if (out && !Rf_isNull(get_element(result, "score"))) {
    memcpy(out->score.data, as_doubles(get_element(result, "score"), n), n * sizeof(double));
    memcpy(out->working_weights.data, as_doubles(get_element(result, "working"), n),
           n * sizeof(double));
    out->coupled = as_count(get_element(result, "coupled"));
  }
  UNPROTECT(5);
  return value;
}

static void call_hessian_product(rk_loss *loss, rk_matrix v, rk_matrix out) {
  SEXP values = PROTECT(new_vector(loss->n, v.data));
  SEXP call = PROTECT(Rf_lang2(((callback_loss *)loss)->curve, values));
  SEXP result = PROTECT(Rf_eval(call, R_BaseEnv));
  memcpy(out.data, as_doubles(result, loss->n), loss->n * sizeof(double));
  UNPROTECT(3);
}

static const char *get_kind(SEXP spec) {
  return CHAR(Rf_asChar(get_element(spec, "kind")));
}

static bool is_kind(SEXP spec, const char *kind) {
  return strcmp(get_kind(spec), kind) == 0;
}

bool is_piecewise(SEXP spec) {
  return is_kind(spec, "piecewise");
}

rk_piecewise as_piecewise(SEXP spec) {
  const int width = as_count(get_element(spec, "width"));
  require(width == 1 || width == 2, "loss");
  return (rk_piecewise){as_number(get_element(spec, "epsilon")), width,
                        as_number(get_element(spec, "scale")),
                        as_number(get_element(spec, "intercept"))};
}

/* `list` has the fields of index_risk_sets() in R. */
static rk_ranges as_risk_sets(SEXP list, int n) {
  SEXP component = get_element(list, "component"), last = get_element(list, "last");
  const int time_count = Rf_length(component);
  require(n <= RK_MAX_RANGES && time_count <= n && TYPEOF(last) == INTSXP && Rf_length(last) == n,
          "risk sets");
  const rk_ranges risk_sets = {.count = n,
                               .leaf_count = time_count,
                               .first = as_indices(get_element(list, "first"), n, time_count + 1),
                               .last = INTEGER(last),
                               .segment = as_indices(component, time_count, time_count)};
  for (int i = 0; i < n; i++)
    require(risk_sets.last[i] >= 0 && risk_sets.last[i] <= time_count, "risk sets");
  return risk_sets;
}

rk_loss *as_loss(SEXP spec, int n) {
  rk_loss data = {.n = n, .blocks = 1, .scale = as_number(get_element(spec, "scale"))};
  if (is_kind(spec, "called")) {
    callback_loss *callback = rk_allocate(1, sizeof(callback_loss));
    data.evaluate = call_evaluate;
    data.multiply_hessian = call_hessian_product;
    data.shift_invariant = as_count(get_element(spec, "shift_invariant"));
    *callback = (callback_loss){data, get_element(spec, "evaluate"), get_element(spec, "curve")};
    return &callback->loss;
  }
  if (is_kind(spec, "cox")) {
    SEXP risk_sets = get_element(spec, "risk_sets");
    data.offset = as_doubles(get_element(spec, "offset"), n);
    return rk_new_cox_loss(data, as_risk_sets(risk_sets, n),
                           as_doubles(get_element(risk_sets, "status"), n));
  }
  data.y = as_doubles(get_element(spec, "y"), n);
  if (is_kind(spec, "multinomial")) {
    const int classes = as_count(get_element(spec, "classes"));
    for (int i = 0; i < n; i++) require(data.y[i] >= 0 && data.y[i] < classes, "class");
    return rk_new_multinomial_loss(data, classes);
  }
  SEXP offset = get_element(spec, "offset");
  if (!Rf_isNull(offset)) data.offset = as_doubles(offset, n);
  rk_loss *loss =
      rk_new_pointwise_loss(get_kind(spec), data, Rf_asReal(get_element(spec, "parameter")));
  require(loss != NULL, "loss");
  return loss;
}

static const int *to_zero_based(const int *indices, int n) {
  int *out = rk_allocate(n, sizeof(int));
  for (int i = 0; i < n; i++) out[i] = indices[i] - 1;
  return out;
}

const int *as_folds(SEXP folds, int n, int *count) {
  const int *ids = to_zero_based(as_indices(folds, n, n), n);
  *count = 0;
  for (int i = 0; i < n; i++) *count = rk_max(*count, ids[i] + 1);
  return ids;
}

const rk_subproblem *as_subproblems(SEXP spec, int n, int *count) {
  SEXP list = get_element(spec, "subproblems");
  require(TYPEOF(list) == VECSXP && Rf_length(list) > 0, "subproblems");
  *count = Rf_length(list);
  rk_subproblem *subproblems = rk_allocate(*count, sizeof(rk_subproblem));
  for (int k = 0; k < *count; k++) {
    SEXP subproblem = VECTOR_ELT(list, k), rows = get_element(subproblem, "rows");
    const int size = Rf_isNull(rows) ? n : Rf_length(rows);
    subproblems[k] =
        (rk_subproblem){.n = size, .weights = as_doubles(get_element(subproblem, "weights"), size)};
    if (!Rf_isNull(rows)) subproblems[k].rows = to_zero_based(as_indices(rows, size, n), size);
    if (!is_piecewise(spec)) continue;
    subproblems[k].target = as_doubles(get_element(subproblem, "target"), size);
    subproblems[k].lower = as_doubles(get_element(subproblem, "lower"), size);
    SEXP sites = get_element(subproblem, "sites");
    if (!Rf_isNull(sites)) subproblems[k].sites = as_indices(sites, size, size);
  }
  return subproblems;
}

/* `f` has a column for each block or subproblem, and excludes the offset and the spec's start. */
SEXP ffi_evaluate_loss(SEXP spec, SEXP f) {
  const rk_matrix values = as_matrix(f);
  int count = 0;
  const rk_subproblem *subproblems = as_subproblems(spec, values.rows, &count);
  if (!is_piecewise(spec)) {
    rk_loss *loss = as_loss(spec, values.rows);
    require(values.cols == loss->blocks, "function");
    return Rf_ScalarReal(loss->evaluate(loss, subproblems->weights, values, NULL));
  }
  require(values.cols == count, "function");
  const rk_piecewise loss = as_piecewise(spec);
  double sum = 0, *fitted = rk_allocate_doubles(values.rows);
  for (int k = 0; k < count; k++) {
    const rk_task task = {.subproblem = subproblems + k, .weights = subproblems[k].weights};
    for (int i = 0; i < subproblems[k].n; i++)
      fitted[i] = rk_get_column(values, k)[rk_get_subproblem_row(subproblems + k, i)];
    sum += rk_sum_piecewise_loss(&loss, &task, fitted, false);
  }
  return Rf_ScalarReal(sum);
}

/* At f, as above, a smooth `loss`. If that is finite, its `score`, `working` weights and whether
 * they are `coupled`; and if they are, `hessian_products`: half the Hessian times each column of v,
 * whose rows run through the blocks.
 */
SEXP ffi_compute_loss_curvature(SEXP spec, SEXP f, SEXP v) {
  const rk_matrix values = as_matrix(f), vectors = as_matrix(v);
  const int n = values.rows, blocks = values.cols;
  int count = 0;
  rk_loss *loss = as_loss(spec, n);
  require(blocks == loss->blocks && vectors.rows == Rf_length(f), "function");
  SEXP out = PROTECT(Rf_mkNamed(
      VECSXP, (const char *[]){"score", "working", "coupled", "hessian_products", "loss", ""}));
  rk_derivatives derivatives = {
      .score = rk_wrap_matrix(add_vector(out, 0, vectors.rows), n, blocks),
      .working_weights = rk_wrap_matrix(add_vector(out, 1, vectors.rows), n, blocks)};
  const double value =
      loss->evaluate(loss, as_subproblems(spec, n, &count)->weights, values, &derivatives);
  *add_vector(out, 4, 1) = value;
  if (!isfinite(value)) {
    SET_VECTOR_ELT(out, 0, SET_VECTOR_ELT(out, 1, R_NilValue));
    UNPROTECT(1);
    return out;
  }
  SET_VECTOR_ELT(out, 2, Rf_ScalarLogical(derivatives.coupled));
  const int cols = derivatives.coupled ? vectors.cols : 0;
  const rk_matrix curved = as_matrix(SET_VECTOR_ELT(out, 3, new_matrix(vectors.rows, cols)));
  for (int j = 0; j < cols; j++)
    loss->multiply_hessian(loss, rk_wrap_matrix(rk_get_column(vectors, j), n, blocks),
                           rk_wrap_matrix(rk_get_column(curved, j), n, blocks));
  UNPROTECT(1);
  return out;
}

SEXP ffi_estimate_baseline_hazard(SEXP list, SEXP link, SEXP weights) {
  const int n = Rf_length(link);
  const rk_ranges risk_sets = as_risk_sets(list, n);
  SEXP out = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"log_hazard", "expected_events", ""}));
  double *log_hazard = add_vector(out, 0, risk_sets.leaf_count);
  double *expected_events = add_vector(out, 1, n);
  rk_estimate_baseline_hazard(risk_sets, as_doubles(get_element(list, "status"), n),
                              as_doubles(link, n), as_doubles(weights, n), log_hazard,
                              expected_events);
  UNPROTECT(1);
  return out;
}
