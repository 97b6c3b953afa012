/* The spline's weighted ridge solve at one lambda. */
#include "ridge/spline.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* A sum below this fraction of the magnitude of its terms has lost half its digits. */
static const double CANCELLATION_TOLERANCE = 1e-8;

typedef struct {
  const rk_spline *spline;
  const double *coefficients; /* of the rotated covariates */
  double lambda;
  rk_solution *out;
  double norm_magnitude; /* the magnitude of the terms of norm_squared */
} solution_writer;

/* The smoother's callback. A tied row's alpha = w (y - f) / lambda is its weight's fraction of the
 * knot's alpha, plus w deviation / lambda. That last term is in the kernel of K, and is omitted at
 * lambda = 0. */
static void write_knots(void *context, int first, int count, const double *outputs) {
  solution_writer *writer = context;
  const rk_spline *spline = writer->spline;
  rk_solution *out = writer->out;
  const size_t lanes = rk_simd_get_current()->lanes;
  const double alpha_scale = spline->mean_weight / fmax(writer->lambda, spline->ridge.lambda_min);
  const double inverse_lambda = writer->lambda > 0 ? 1 / writer->lambda : 0,
               slope_scale = 1 / spline->range;
  for (int knot = first; knot < first + count;
       knot++, outputs += rk_count_smoother_fields(1) * lanes) {
    const double *column = outputs + RK_KNOT_FIELDS * lanes;
    const double value = column[RK_VALUE * lanes],
                 alpha = column[RK_WEIGHTED_RESIDUAL * lanes] * alpha_scale;
    out->expansion[knot] = value;
    out->expansion[(size_t)spline->knot_data.n + knot] = column[RK_SLOPE * lanes] * slope_scale;
    out->df += spline->knot_data.weight[knot] * outputs[RK_VARIANCE * lanes];
    out->norm_squared += alpha * value;
    writer->norm_magnitude += alpha_scale * spline->knot_data.weight[knot] *
                              outputs[RK_ONE_MINUS_LEVERAGE * lanes] * value * value;
    const int begin = rk_get_knot_start(spline, knot), end = rk_get_knot_start(spline, knot + 1);
    for (int position = begin; position < end; position++) {
      const int row = rk_get_sorted_row(spline, position);
      out->fitted[row] = value;
      out->alpha[row] = alpha;
      if (end - begin == 1) continue;
      double deviation = rk_get_deviation(spline, position, spline->covariate_count);
      for (int j = 0; j < spline->covariate_count; j++)
        deviation -= writer->coefficients[j] * rk_get_deviation(spline, position, j);
      const double alpha_per_weight =
          alpha / (spline->knot_data.weight[knot] * spline->mean_weight);
      out->alpha[row] =
          spline->ridge.null.weights[row] * (alpha_per_weight + deviation * inverse_lambda);
    }
  }
}

/* Near interpolation, close knots have very large alphas and alpha'f cancels. The filter's
 * `penalised` and `residual` sums differ by lambda times the same norm, with less cancellation. */
static void refine_norm(const solution_writer *writer, const rk_knot_data *knot_data,
                        const double *q) {
  const rk_spline *spline = writer->spline;
  double penalised[RK_MAX_LANES], residual[RK_MAX_LANES];
  rk_filter_sums sums = {.penalised = penalised, .residual = residual};
  rk_simd_get_current()->filter(knot_data, q, NULL, &sums);
  const double norm_scale = spline->mean_weight * q[0] / spline->lambda_scale;
  if (norm_scale * penalised[0] < writer->norm_magnitude)
    writer->out->norm_squared = norm_scale * (penalised[0] - residual[0]);
}

/* If covariate j is determined mostly by its variation within knots, the residual deviations are of
 * order lambda and are lost to rounding. Recover them from N'alpha = 0. */
static void restore_orthogonality(const rk_spline *spline, rk_matrix factor, int j, double *alpha) {
  const rk_knot_data *knot_data = &spline->knot_data;
  const double scatter = rk_get_column(spline->scatter, j)[j];
  double total = 0, violation = 0;
  for (int k = 0; k <= j; k++) total += rk_get_column(factor, k)[j] * rk_get_column(factor, k)[j];
  if (scatter < total / 2) return;
  for (int knot = 0; knot < knot_data->n; knot++) {
    const double mean =
        knot_data->b[(size_t)knot * knot_data->columns + j] / knot_data->weight[knot];
    for (int position = rk_get_knot_start(spline, knot);
         position < rk_get_knot_start(spline, knot + 1); position++)
      violation += (mean + rk_get_deviation(spline, position, j)) *
                   alpha[rk_get_sorted_row(spline, position)];
  }
  const double step = violation / (scatter * spline->mean_weight);
  for (int position = 0; position < spline->ridge.null.n; position++) {
    const int row = rk_get_sorted_row(spline, position);
    alpha[row] -= step * spline->ridge.null.weights[row] * rk_get_deviation(spline, position, j);
  }
}

/* The response minus the covariates' fit, as knot data with one column. */
static rk_knot_data subtract_covariates(const rk_spline *spline, const double *coefficients) {
  rk_knot_data knot_data = spline->knot_data;
  if (spline->covariate_count == 0) return knot_data;
  double *b = rk_allocate_doubles(knot_data.n);
  for (int knot = 0; knot < knot_data.n; knot++) {
    const double *columns = knot_data.b + (size_t)knot * knot_data.columns;
    b[knot] = columns[spline->covariate_count];
    for (int j = 0; j < spline->covariate_count; j++) b[knot] -= coefficients[j] * columns[j];
  }
  knot_data.b = b;
  knot_data.columns = 1;
  return knot_data;
}

/* Beyond the data, sum alpha_j |x - x_j|^3 continues as two lines that are each other's negative.
 * So the null space's line is the mean of the curve's two continuations. */
void rk_spline_add_line(const rk_spline *spline, const double *expansion, double *beta) {
  const int knots = spline->knot_data.n;
  const double *values = expansion, *slopes = expansion + knots;
  const double middle = (values[0] + values[knots - 1]) / 2;
  const double left = middle - slopes[knots - 1] * spline->range / 2;
  const double right = middle + slopes[0] * spline->range / 2;
  const rk_matrix basis = spline->ridge.null.basis;
  const int first = rk_get_sorted_row(spline, 0), last = rk_get_sorted_row(spline, basis.rows - 1);
  const double *u = rk_get_column(basis, 0), *v = rk_get_column(basis, 1);
  const double determinant = u[first] * v[last] - v[first] * u[last];
  beta[0] += (left * v[last] - v[first] * right) / determinant;
  beta[1] += (u[first] * right - left * u[last]) / determinant;
}

rk_status rk_spline_solve(rk_ridge *ridge, double lambda, rk_solution *out) {
  const rk_spline *spline = (const rk_spline *)ridge;
  const void *mark = rk_mark_memory();
  rk_score score;
  rk_covariate_fit fit = {.coefficients = NULL};
  if (spline->covariate_count > 0 && rk_spline_filter(spline, 1, &lambda, &score, &fit) != RK_OK)
    return RK_SINGULAR;

  const rk_knot_data knot_data = subtract_covariates(spline, fit.coefficients);
  solution_writer writer = {spline, fit.coefficients, lambda, out, 0};
  double q[RK_MAX_LANES];
  rk_spline_fill_lanes(spline, 1, &lambda, q);
  out->norm_squared = 0;
  out->df = spline->covariate_count == 0 ? 0 : NAN;
  rk_simd_get_current()->smooth(&knot_data, q,
                                rk_allocate_doubles(rk_smoother_workspace_size(&knot_data)),
                                write_knots, &writer);
  if (out->norm_squared < CANCELLATION_TOLERANCE * writer.norm_magnitude)
    refine_norm(&writer, &knot_data, q);
  out->norm_squared = fmax(out->norm_squared, 0);
  for (int j = 0; spline->starts && j < spline->covariate_count; j++)
    restore_orthogonality(spline, fit.factor, j, out->alpha);
  out->ill_conditioned = ridge->min_eigenvalue * DBL_EPSILON < ridge->lambda_min;

  memset(out->trend, 0, ridge->null.rank * sizeof(double));
  if (spline->covariate_count > 0) {
    rk_add_product(1, spline->rotation, RK_TRANSPOSE, fit.coefficients, out->trend + 2);
    rk_null_space_add(&ridge->null, 1, out->trend, out->fitted);
  }
  memcpy(out->beta, out->trend, ridge->null.rank * sizeof(double));
  rk_spline_add_line(spline, out->expansion, out->beta);
  rk_release_memory(mark);
  return RK_OK;
}
