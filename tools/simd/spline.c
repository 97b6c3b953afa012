/* The spline's filters, against the finite-element form of the same problem. A spline is a cubic
 * between knots, so its roughness is a quadratic form Omega in the knots' values and slopes, which
 * solve (W + lambda Omega) (f, f') = (b, 0). That matrix is the posterior precision too. */
#include "check.h"
#include "simd/variance.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double TOLERANCE = 1e-10;

/* Unknown 2 i is the value at knot i and 2 i + 1 the slope, so the matrix has BAND subdiagonals. */
enum { BAND = 3 };

typedef struct {
  int size;
  double *entries;
} banded;

static double *get_entry(banded matrix, int row, int col) {
  return matrix.entries + row * (BAND + 1) + (row - col);
}

/* The Cholesky factor of W + lambda Omega. */
static banded factorise(fixture *t, const rk_knot_data *knots, double lambda) {
  const banded m = {2 * knots->n, new_filled_array(t, (size_t)2 * knots->n * (BAND + 1), 0)};
  for (int i = 0; i < knots->n; i++) *get_entry(m, 2 * i, 2 * i) = knots->weight[i];
  for (int i = 0; i + 1 < knots->n; i++) {
    const double h = knots->gap[i + 1];
    const double element_matrix[4][4] = {
        {12}, {6 * h, 4 * h * h}, {-12, -6 * h, 12}, {6 * h, 2 * h * h, -6 * h, 4 * h * h}};
    for (int r = 0; r < 4; r++)
      for (int c = 0; c <= r; c++)
        *get_entry(m, 2 * i + r, 2 * i + c) += lambda * element_matrix[r][c] / (h * h * h);
  }
  for (int r = 0; r < m.size; r++) {
    for (int c = rk_max(r - BAND, 0); c <= r; c++) {
      double remainder = *get_entry(m, r, c);
      for (int k = rk_max(r - BAND, 0); k < c; k++)
        remainder -= *get_entry(m, r, k) * *get_entry(m, c, k);
      *get_entry(m, r, c) = c == r ? sqrt(remainder) : remainder / *get_entry(m, c, c);
    }
  }
  return m;
}

static void solve(banded factor, double *x) {
  for (int r = 0; r < factor.size; r++) {
    for (int k = rk_max(r - BAND, 0); k < r; k++) x[r] -= *get_entry(factor, r, k) * x[k];
    x[r] /= *get_entry(factor, r, r);
  }
  for (int r = factor.size - 1; r >= 0; r--) {
    x[r] /= *get_entry(factor, r, r);
    for (int k = rk_max(r - BAND, 0); k < r; k++) x[k] -= *get_entry(factor, r, k) * x[r];
  }
}

/* x = the covariances of all unknowns with value_weight f + slope_weight f' at a knot. */
static void compute_covariances(banded factor, int knot, double value_weight, double slope_weight,
                                double *x) {
  memset(x, 0, factor.size * sizeof(double));
  x[2 * knot] = value_weight;
  x[2 * knot + 1] = slope_weight;
  solve(factor, x);
}

/* The fit at one lambda: for each right-hand side 2 n unknowns, and for each knot a variance. */
typedef struct {
  const rk_knot_data *knots;
  double lambda;
  banded factor;
  double *unknowns, *variances;
} fit;

static fit fit_reference(fixture *t, const rk_knot_data *knots, double lambda) {
  const int n = knots->n, columns = knots->columns;
  const fit f = {knots, lambda, factorise(t, knots, lambda),
                 new_filled_array(t, (size_t)2 * n * columns, 0), new_filled_array(t, n, 0)};
  double *x = new_filled_array(t, (size_t)2 * n, 0);
  for (int i = 0; i < n; i++) {
    compute_covariances(f.factor, i, 1, 0, x);
    f.variances[i] = x[2 * i];
    for (int j = 0; j < columns; j++) f.unknowns[2 * (i + j * n)] = knots->b[j + i * columns];
  }
  for (int j = 0; j < columns; j++) solve(f.factor, f.unknowns + 2 * j * n);
  return f;
}

static double get_field(const fit *f, int knot, int column, rk_column_field field) {
  const rk_knot_data *knots = f->knots;
  const double *at = f->unknowns + 2 * (knot + column * knots->n);
  if (field == RK_WEIGHTED_RESIDUAL)
    return knots->b[column + knot * knots->columns] - knots->weight[knot] * at[0];
  return at[field == RK_SLOPE];
}

static void check_sums(fixture *t, const fit *f, const rk_filter_sums *sums, int lane) {
  const rk_knot_data *knots = f->knots;
  double df = 0, log_determinant = 0;
  for (int i = 0; i < knots->n; i++) df += knots->weight[i] * f->variances[i];
  for (int r = 0; r < f->factor.size; r++) log_determinant += 2 * log(*get_entry(f->factor, r, r));
  /* Subtract the log determinant of each gap's own precision. */
  for (int i = 1; i < knots->n; i++)
    log_determinant -= log(12 * f->lambda * f->lambda / pow(knots->gap[i], 4));
  expect_near(t, "filter's df", sums->df[lane], df, TOLERANCE);
  expect_near(t, "filter's residual df", sums->residual_df[lane], knots->n - df, TOLERANCE);
  expect_near(t, "filter's determinant", sums->log_determinant[lane], log_determinant, TOLERANCE);
  for (int j = 0, index = lane; j < knots->columns; j++) {
    for (int k = 0; k <= j; k++, index += t->simd->lanes) {
      double penalised = 0, residual = 0;
      for (int i = 0; i < knots->n; i++) {
        const double error = get_field(f, i, j, RK_WEIGHTED_RESIDUAL) / knots->weight[i];
        penalised += error * knots->b[k + i * knots->columns];
        residual += error * get_field(f, i, k, RK_WEIGHTED_RESIDUAL);
      }
      expect_near(t, "filter's penalised sum", sums->penalised[index], penalised, TOLERANCE);
      expect_near(t, "filter's residual sum", sums->residual[index], residual, TOLERANCE);
    }
  }
}

typedef struct {
  fixture *t;
  const fit *fits; /* one for each lane */
  int visited;
} visitor_context;

static void check_outputs(void *context, int first, int count, const double *outputs) {
  visitor_context *v = context;
  const rk_knot_data *knots = v->fits->knots;
  const int lanes = v->t->simd->lanes;
  expect_near(v->t, "smooth's order", first, v->visited, 0);
  v->visited += count;
  for (int i = first; i < first + count; i++) {
    for (int lane = 0; lane < lanes; lane++) {
      const fit *f = v->fits + lane;
      const double *actual =
          outputs + (i - first) * rk_count_smoother_fields(knots->columns) * lanes + lane;
      const double variance = f->variances[i], one_minus_leverage = 1 - knots->weight[i] * variance;
      expect_near(v->t, "smooth's variance", actual[RK_VARIANCE * lanes], variance, TOLERANCE);
      expect_near(v->t, "smooth's 1 - leverage", actual[RK_ONE_MINUS_LEVERAGE * lanes],
                  one_minus_leverage, TOLERANCE);
      for (int j = 0; j < knots->columns; j++)
        for (rk_column_field field = RK_VALUE; field <= RK_WEIGHTED_RESIDUAL; field++)
          expect_near(v->t, "smooth's fit", actual[(rk_count_smoother_fields(j) + field) * lanes],
                      get_field(f, i, j, field), TOLERANCE);
    }
  }
}

static void check_smooth_single(fixture *t, const fit *f) {
  const int n = f->knots->n;
  const rk_smoother_output out = {new_filled_array(t, n, NAN),
                                  new_filled_array(t, n, NAN),
                                  new_filled_array(t, n, NAN),
                                  new_filled_array(t, n, NAN),
                                  3,
                                  0.5};
  double *workspace = new_filled_array(t, rk_single_smoother_workspace_size(f->knots), NAN);
  t->simd->smooth_single(f->knots, 1 / f->lambda, workspace, &out);
  for (int i = 0; i < n; i++) {
    const double slope = out.slope_scale * get_field(f, i, 0, RK_SLOPE);
    const double alpha = out.alpha_scale * get_field(f, i, 0, RK_WEIGHTED_RESIDUAL);
    expect_near(t, "smooth_single's value", out.values[i], get_field(f, i, 0, RK_VALUE), TOLERANCE);
    expect_near(t, "smooth_single's slope", out.slopes[i], slope, TOLERANCE);
    expect_near(t, "smooth_single's alpha", out.alphas[i], alpha, TOLERANCE);
  }
  expect_all_near(t, "smooth_single's variance", n, out.variances, f->variances, TOLERANCE);
}

static void check_variances(fixture *t, const fit *f) {
  const int n = f->knots->n;
  double *x = new_filled_array(t, n, 0), *variances = new_filled_array(t, n, NAN),
         *adjacent = new_filled_array(t, n, NAN);
  for (int i = 1; i < n; i++) x[i] = x[i - 1] + f->knots->gap[i];
  const double *value_weight = new_random_array(t, n, -1, 1),
               *slope_weight = new_random_array(t, n, -1, 1);
  int *order = malloc(n * sizeof(int));
  rk_filter_checkpoint *checkpoints = malloc(n * sizeof(rk_filter_checkpoint));
  if (!order || !checkpoints) abort();
  for (int i = 0; i < n; i++) order[i] = i + 1;
  const double total = rk_spline_compute_variances(
      (rk_observations){n, x, {f->knots->weight, 1}, 1, 1 / f->lambda},
      (rk_functionals){n, x, order, {value_weight, 1}, {slope_weight, 1}}, checkpoints, variances,
      adjacent);
  free(order);
  free(checkpoints);
  double *covariances = new_filled_array(t, (size_t)2 * n, 0), sum = 0;
  for (int i = 0; i < n; i++) {
    compute_covariances(f->factor, i, value_weight[i], slope_weight[i], covariances);
    for (int j = 0; j < n; j++) {
      const double covariance =
          value_weight[j] * covariances[2 * j] + slope_weight[j] * covariances[2 * j + 1];
      if (j == i) expect_near(t, "a functional's variance", variances[i], covariance, TOLERANCE);
      if (j == i + 1) expect_near(t, "adjacent functionals", adjacent[i], covariance, TOLERANCE);
      sum += covariance;
    }
  }
  expect_near(t, "the variance of a sum", total, sum, TOLERANCE);
}

static void check_knots(fixture *t, int n, int columns) {
  const int lanes = t->simd->lanes;
  double *gap = new_random_array(t, (size_t)n + 1, 0.5, 1.5), *q = new_filled_array(t, lanes, 0);
  gap[0] = gap[n] = 0;
  const rk_knot_data knots = {n, columns, gap, new_random_array(t, n, 0.5, 2),
                              new_random_array(t, (size_t)n * columns, -1, 1)};
  fit fits[RK_MAX_LANES] = {{0}};
  for (int lane = 0; lane < lanes; lane++) {
    q[lane] = exp(draw_uniform(t, -4, 4));
    fits[lane] = fit_reference(t, &knots, 1 / q[lane]);
  }
  const size_t triangle = (size_t)columns * (columns + 1) / 2 * lanes;
  rk_filter_sums sums = {.penalised = new_filled_array(t, triangle, NAN),
                         .residual = new_filled_array(t, triangle, NAN)};
  t->simd->filter(&knots, q, new_filled_array(t, rk_filter_workspace_size(&knots), NAN), &sums);
  for (int lane = 0; lane < lanes; lane++) check_sums(t, fits + lane, &sums, lane);

  visitor_context v = {t, fits, 0};
  t->simd->smooth(&knots, q, new_filled_array(t, rk_smoother_workspace_size(&knots), NAN),
                  check_outputs, &v);
  expect_near(t, "smooth's count", v.visited, n, 0);
  if (columns == 1) {
    check_smooth_single(t, fits);
    check_variances(t, fits);
  }
  release_arrays(t, "the spline");
}

void check_spline(fixture *t) {
  check_knots(t, 3, 1);
  check_knots(t, 4, 1);
  check_knots(t, 17, 4);
  check_knots(t, RK_SMOOTHER_BLOCK, 2);
  check_knots(t, RK_SMOOTHER_BLOCK + 1, 1);
  check_knots(t, 2 * RK_SMOOTHER_BLOCK + 5, 3);
}
