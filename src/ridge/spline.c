/* The spline back end: pools the rows into knots. */
#include "ridge/spline.h"

#include <math.h>

/* The filter forms q^3, which must not overflow. Unless the gaps span 25 orders of magnitude, the
 * fit has converged to the interpolant at a much smaller q. */
static const double MAX_Q = 1e90;

/* With unit weights and x in [0, 1], eigenvalues lie between gap^3 / 48 and n / 48. */
static const double EIGENVALUE_BOUND = 1.0 / 48;

/* A covariate's within-knot sum of squares below this fraction of its total is rounding error. */
static const double VARIANCE_TOLERANCE = 1e-26;

int rk_spline_find_knots(rk_spline_design design, int n, double *knots) {
  int count = 0;
  double last = NAN;
  for (int position = 0; position < n; position++) {
    const double x = design.x[design.order[position] - 1];
    if (x != last) knots[count++] = x;
    last = x;
  }
  return count;
}

/* The weighted mean of y over a knot's rows, whose deviations from it are stored. It is measured
 * from the first row, so that equal values deviate by exactly zero. */
static double pool_ties(rk_spline *spline, int knot, int column, const double *values,
                        bool weighted) {
  const double *weights = spline->ridge.null.weights;
  const int begin = spline->starts[knot], end = spline->starts[knot + 1];
  double *deviation = rk_get_column(spline->deviations, column), origin = 0, shift = 0;
  for (int position = begin; position < end; position++) {
    const int row = rk_get_sorted_row(spline, position);
    const double y = weighted ? values[row] / weights[row] : values[row];
    if (position == begin) origin = y;
    deviation[position] = y - origin;
    shift += weights[row] * deviation[position];
  }
  shift /= spline->knot_data.weight[knot] * spline->mean_weight;
  for (int position = begin; position < end; position++) deviation[position] -= shift;
  return origin + shift;
}

/* Fill one column of knot_data.b from `values`, which are y or, if `weighted`, w y. */
static void pool_column(rk_spline *spline, int column, const double *values, bool weighted) {
  const rk_knot_data knot_data = spline->knot_data;
  const double inverse_mean_weight = 1 / spline->mean_weight;
  for (int knot = 0; knot < knot_data.n; knot++) {
    const int begin = rk_get_knot_start(spline, knot);
    double *b = spline->pooled_rhs + (size_t)knot * knot_data.columns + column;
    if (rk_get_knot_start(spline, knot + 1) - begin > 1)
      *b = knot_data.weight[knot] * pool_ties(spline, knot, column, values, weighted);
    else
      *b = values[rk_get_sorted_row(spline, begin)] *
           (weighted ? inverse_mean_weight : knot_data.weight[knot]);
  }
}

/* The cross products of one column of deviations with itself and those before it. */
static void compute_scatter(rk_spline *spline, int column) {
  if (!spline->starts) return;
  const rk_null_space *null = &spline->ridge.null;
  for (int other = 0; other <= column; other++) {
    const double *a = rk_get_column(spline->deviations, column),
                 *b = rk_get_column(spline->deviations, other);
    double sum = 0;
    for (int position = 0; position < null->n; position++)
      if (a[position] != 0)
        sum += null->weights[rk_get_sorted_row(spline, position)] * a[position] * b[position];
    rk_get_column(spline->scatter, other)[column] = sum / spline->mean_weight;
    rk_get_column(spline->scatter, column)[other] = sum / spline->mean_weight;
  }
}

static void pool_covariates(rk_spline *spline) {
  const rk_null_space *null = &spline->ridge.null;
  const int count = spline->covariate_count;
  const void *mark = rk_mark_memory();
  const rk_matrix column = rk_new_matrix(null->n, 1), coefficients = rk_new_matrix(count, 1);
  for (int j = 0; j < count; j++) {
    for (int k = 0; k < count; k++) coefficients.data[k] = rk_get_column(spline->rotation, k)[j];
    rk_multiply(rk_get_block(null->basis, 0, 2, null->n, count), coefficients, column);
    pool_column(spline, j, column.data, false);
    compute_scatter(spline, j);
    const double size = rk_weighted_dot(null->n, null->weights, column.data, column.data);
    if (spline->starts &&
        rk_get_column(spline->scatter, j)[j] * spline->mean_weight < VARIANCE_TOLERANCE * size) {
      rk_clear_matrix(rk_get_block(spline->deviations, 0, j, null->n, 1));
      compute_scatter(spline, j);
    }
    rk_poll_interrupt();
  }
  rk_release_memory(mark);
}

/* Near interpolation, a combination of covariates that is constant within knots is determined by
 * terms of order lambda. Rotating to the eigenvectors of `scatter` gives it a separate column, so
 * that those terms are not lost to rounding. */
static rk_status load_covariates(rk_spline *spline) {
  const int count = spline->covariate_count;
  spline->rotation = rk_new_zero_matrix(count, count);
  for (int j = 0; j < count; j++) rk_get_column(spline->rotation, j)[j] = 1;
  if (count > 0) pool_covariates(spline);
  if (!spline->starts || count < 2) return RK_OK;
  const rk_status status =
      rk_svd(rk_get_block(spline->scatter, 0, 0, count, count), rk_allocate_doubles(count),
             rk_new_matrix(count, count), spline->rotation);
  if (status == RK_OK) pool_covariates(spline);
  return status;
}

/* log det(N'W N) in the filter's units. */
static double compute_base_log_determinant(const rk_spline *spline) {
  const rk_knot_data *knot_data = &spline->knot_data;
  const rk_null_space *null = &spline->ridge.null;
  double x = 0, moment = 0, sum_of_squares = 0;
  for (int i = 0; i < knot_data->n; i++) moment += knot_data->weight[i] * (x += knot_data->gap[i]);
  x = -moment / null->n;
  for (int i = 0; i < knot_data->n; i++) {
    x += knot_data->gap[i];
    sum_of_squares += knot_data->weight[i] * x * x;
  }
  double sum = log(null->n * sum_of_squares);
  for (int j = 2; j < null->rank; j++)
    sum += 2 * log(rk_get_column(null->factor, j)[j]) - log(spline->mean_weight);
  return sum;
}

rk_status rk_spline_set_bounds(rk_spline *spline, double mean_weight, double min_weight) {
  rk_ridge *ridge = &spline->ridge;
  const int n = ridge->null.n, knots = spline->knot_data.n;
  double min_gap = INFINITY;
  for (int knot = 1; knot < knots; knot++)
    if (spline->knot_data.gap[knot] < min_gap) min_gap = spline->knot_data.gap[knot];
  spline->lambda_scale = spline->design.weight * mean_weight * pow(spline->range, 3);
  ridge->lambda_min = spline->lambda_scale / MAX_Q;
  ridge->min_eigenvalue = spline->lambda_scale * EIGENVALUE_BOUND * min_weight * pow(min_gap, 3);
  ridge->trace =
      knots > 2 && n > ridge->null.rank ? spline->lambda_scale * EIGENVALUE_BOUND * n : 0;
  return isnormal(ridge->lambda_min) && isfinite(ridge->trace) ? RK_OK : RK_NOT_FINITE;
}

static rk_status prepare_ridge(rk_ridge *ridge, rk_workload workload) {
  (void)workload;
  rk_spline *spline = (rk_spline *)ridge;
  const int n = ridge->null.n, knots = spline->knot_data.n, columns = spline->knot_data.columns;
  spline->mean_weight = 0;
  bool has_equal_weights = true; /* avoids a cache miss per row in the loop below */
  for (int i = 0; i < n; i++) {
    spline->mean_weight += ridge->null.weights[i];
    has_equal_weights &= ridge->null.weights[i] == ridge->null.weights[0];
  }
  spline->mean_weight /= n;
  double *weight = rk_allocate_doubles(knots), min_weight = INFINITY;
  for (int knot = 0; knot < knots; knot++) {
    double sum = 0;
    for (int position = rk_get_knot_start(spline, knot);
         position < rk_get_knot_start(spline, knot + 1); position++)
      sum += ridge->null.weights[has_equal_weights ? 0 : rk_get_sorted_row(spline, position)];
    weight[knot] = sum / spline->mean_weight;
    if (weight[knot] < min_weight) min_weight = weight[knot];
  }
  spline->knot_data.weight = weight;
  spline->knot_data.b = spline->pooled_rhs = rk_allocate_zeros((size_t)knots * columns);
  spline->scatter = rk_new_zero_matrix(columns, columns);
  if (spline->starts) spline->deviations = rk_new_zero_matrix(n, columns);

  spline->base_log_determinant = compute_base_log_determinant(spline);
  const rk_status status = rk_spline_set_bounds(spline, spline->mean_weight, min_weight);
  return status == RK_OK ? load_covariates(spline) : status;
}

static rk_status load_rhs(rk_ridge *ridge, const double *b) {
  rk_spline *spline = (rk_spline *)ridge;
  pool_column(spline, spline->covariate_count, b, true);
  compute_scatter(spline, spline->covariate_count);
  return RK_OK;
}

/* Find the gaps between knots and, if any x repeats, where each knot's rows start. */
static void find_knots(rk_spline *spline) {
  const int n = spline->ridge.null.n;
  const double *x = spline->design.x;
  double *gap = rk_allocate_doubles((size_t)n + 1), last = x[rk_get_sorted_row(spline, 0)];
  spline->range = x[rk_get_sorted_row(spline, n - 1)] - last;
  int knots = 1;
  for (int position = 1; position < n; position++) {
    const double next = x[rk_get_sorted_row(spline, position)];
    if (next != last) {
      if (spline->starts) spline->starts[knots] = position;
      gap[knots++] = (next - last) / spline->range;
      last = next;
    } else if (!spline->starts) {
      spline->starts = rk_allocate((size_t)n + 1, sizeof(int));
      for (int knot = 0; knot < knots; knot++) spline->starts[knot] = knot;
    }
  }
  if (spline->starts) spline->starts[knots] = n;
  gap[0] = gap[knots] = 0;
  spline->knot_data =
      (rk_knot_data){.n = knots, .columns = spline->covariate_count + 1, .gap = gap};
}

rk_ridge *rk_new_spline_ridge(rk_spline_design design, rk_null_space null) {
  static const rk_ridge_methods methods = {
      prepare_ridge, load_rhs, rk_spline_solve, rk_spline_score, rk_spline_compute_leverage, NULL};
  rk_spline *spline = rk_allocate(1, sizeof(rk_spline));
  *spline = (rk_spline){.ridge = {.methods = &methods, .null = null},
                        .design = design,
                        .covariate_count = null.rank - 2};
  find_knots(spline);
  spline->ridge.expansion_size = 2 * (size_t)spline->knot_data.n;
  return &spline->ridge;
}
