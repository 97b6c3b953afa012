/* Scores and leverages of the spline. Each task filters one SIMD vector of lambdas. */
#include "dense/dense.h"
#include "ridge/spline.h"

#include <math.h>

/* Vector operations that the filter or the smoother spends on each column at a knot, roughly. */
enum { KNOT_WORK = 800 };

void rk_spline_fill_lanes(const rk_spline *spline, int count, const double *lambdas,
                          double q[RK_MAX_LANES]) {
  for (int lane = 0; lane < RK_MAX_LANES; lane++)
    q[lane] =
        spline->lambda_scale / fmax(lambdas[rk_min(lane, count - 1)], spline->ridge.lambda_min);
}

static int choose_thread_count(const rk_spline *spline, int task_count) {
  const double work =
      (double)KNOT_WORK * spline->knot_data.n * spline->knot_data.columns * task_count;
  return rk_min(task_count, rk_choose_thread_count(spline->design.threads, work));
}

/* One lane of a packed triangle, plus the scatter within knots, as a full matrix. */
static void unpack_lane(const rk_spline *spline, const double *packed, int lanes, rk_matrix full) {
  for (int j = 0; j < full.cols; j++)
    for (int k = 0; k <= j; k++, packed += lanes)
      rk_get_column(full, j)[k] = rk_get_column(full, k)[j] =
          *packed + rk_get_column(spline->scatter, j)[k];
}

/* a - b, or NaN after catastrophic cancellation, as when the covariates explain nearly all of a. */
static double subtract_checked(double a, double b) {
  const double min_fraction = 1e-8;
  return a - b >= min_fraction * a ? a - b : NAN;
}

/* z'A z for z = (-coefficients, 1): the sum of squares after fitting the covariates. */
static double evaluate_quadratic_form(rk_matrix a, const double *coefficients) {
  const int last = a.cols - 1;
  double explained = 0;
  for (int j = 0; j < last; j++) {
    double row = 2 * rk_get_column(a, j)[last];
    for (int k = 0; k < last; k++) row -= rk_get_column(a, j)[k] * coefficients[k];
    explained += row * coefficients[j];
  }
  return subtract_checked(rk_get_column(a, last)[last], explained);
}

/* Generalised least squares for the covariates in one lane. `storage` holds two matrices of the
 * size of `scatter`, side by side; `fit` points into the first. */
static rk_status eliminate_covariates(const rk_spline *spline, const rk_filter_sums *sums, int lane,
                                      rk_matrix storage, rk_score *score, rk_covariate_fit *fit) {
  const int count = spline->covariate_count, size = count + 1, lanes = rk_simd_get_current()->lanes;
  const rk_matrix penalised = rk_get_block(storage, 0, 0, size, size);
  const rk_matrix residual = rk_get_block(storage, 0, size, size, size);
  unpack_lane(spline, sums->penalised + lane, lanes, penalised);
  unpack_lane(spline, sums->residual + lane, lanes, residual);
  *fit = (rk_covariate_fit){rk_get_block(penalised, 0, 0, count, count),
                            rk_get_column(penalised, count)};
  if (rk_dense_cholesky(fit->factor, 1) != RK_OK) return RK_SINGULAR;
  rk_triangular_solve(fit->factor, RK_NO_TRANSPOSE, fit->coefficients);
  const double explained = rk_dot(count, fit->coefficients, fit->coefficients);
  rk_triangular_solve(fit->factor, RK_TRANSPOSE, fit->coefficients);

  *score = (rk_score){
      .df = sums->df[lane],
      .residual_df = sums->residual_df[lane] + (spline->ridge.null.n - spline->knot_data.n),
      .rss = spline->mean_weight * evaluate_quadratic_form(residual, fit->coefficients),
      .penalised_rss = spline->mean_weight * subtract_checked(fit->coefficients[count], explained),
      .log_determinant = sums->log_determinant[lane] - spline->base_log_determinant};
  for (int j = 0; j < count; j++) {
    rk_dense_solve(fit->factor, rk_get_column(residual, j));
    score->df += rk_get_column(residual, j)[j];
    score->residual_df -= rk_get_column(residual, j)[j];
    score->log_determinant += 2 * log(rk_get_column(fit->factor, j)[j]);
  }
  return RK_OK;
}

rk_status rk_spline_filter(const rk_spline *spline, int count, const double *lambdas,
                           rk_score *scores, rk_covariate_fit *fits) {
  const rk_simd *simd = rk_simd_get_current();
  const rk_knot_data *knot_data = &spline->knot_data;
  const int lanes = simd->lanes, task_count = rk_ceil_div(count, lanes),
            thread_count = choose_thread_count(spline, task_count);
  const size_t triangle_size =
      (size_t)knot_data->columns * (knot_data->columns + 1) / 2 * RK_MAX_LANES;
  double *workspace = rk_allocate_doubles(thread_count * rk_filter_workspace_size(knot_data));
  rk_filter_sums *sums = rk_allocate(task_count, sizeof(rk_filter_sums));
  for (int task = 0; task < task_count; task++) {
    sums[task].penalised = rk_allocate_doubles(triangle_size);
    sums[task].residual = rk_allocate_doubles(triangle_size);
  }
  RK_PARALLEL_FOR(thread_count)
  for (int task = 0; task < task_count; task++) {
    double q[RK_MAX_LANES];
    rk_spline_fill_lanes(spline, count - task * lanes, lambdas + (size_t)task * lanes, q);
    simd->filter(knot_data, q,
                 workspace + rk_get_thread_index() * rk_filter_workspace_size(knot_data),
                 sums + task);
  }
  rk_poll_interrupt();
  rk_status status = RK_OK;
  const int size = knot_data->columns;
  const rk_matrix storage = rk_new_matrix(size, 2 * size * count);
  for (int k = 0; k < count && status == RK_OK; k++)
    status = eliminate_covariates(spline, sums + k / lanes, k % lanes,
                                  rk_get_block(storage, 0, 2 * size * k, size, 2 * size),
                                  scores + k, fits + k);
  return status;
}

/* The context of the smoother's callback, which computes each row's residual and leverage. */
typedef struct {
  const rk_spline *spline;
  int lanes, active_lanes;
  const rk_covariate_fit *fits;
  double *leverage; /* the first lane's, by row; or NULL to sum leave-one-out terms */
  double sums[RK_MAX_LANES];
  double *covariate_residuals; /* workspace for one row */
} row_visitor;

/* `output` is the smoother's, offset to `lane`. `fraction` is the row's fraction of its knot's
 * weight, and `inverse_weight` is the reciprocal of the knot's weight. */
static void visit_row(row_visitor *visitor, int position, int lane, const double *output,
                      double fraction, double inverse_weight) {
  const rk_spline *spline = visitor->spline;
  const rk_null_space *null = &spline->ridge.null;
  const int row = rk_get_sorted_row(spline, position), count = spline->covariate_count;
  const size_t lanes = visitor->lanes;
  double one_minus_leverage = 1 - fraction + fraction * output[RK_ONE_MINUS_LEVERAGE * lanes],
         residual = 0;
  for (int j = 0; j <= count; j++) {
    const double column_residual =
        rk_get_deviation(spline, position, j) +
        output[(rk_count_smoother_fields(j) + RK_WEIGHTED_RESIDUAL) * lanes] * inverse_weight;
    visitor->covariate_residuals[j] = column_residual;
    residual +=
        j < count ? -visitor->fits[lane].coefficients[j] * column_residual : column_residual;
  }
  if (count > 0)
    one_minus_leverage -= fraction / inverse_weight *
                          rk_whiten(visitor->fits[lane].factor, visitor->covariate_residuals);
  if (visitor->leverage)
    visitor->leverage[row] = 1 - one_minus_leverage;
  else
    visitor->sums[lane] += rk_compute_press_term(
        null, row, null->weights[row] * residual * residual, one_minus_leverage);
}

static void visit_knots(void *context, int first, int count, const double *outputs) {
  row_visitor *visitor = context;
  const rk_spline *spline = visitor->spline;
  const size_t size = rk_count_smoother_fields(spline->knot_data.columns) * visitor->lanes;
  for (int knot = first; knot < first + count; knot++, outputs += size) {
    const int begin = rk_get_knot_start(spline, knot), end = rk_get_knot_start(spline, knot + 1);
    const double inverse_weight = 1 / spline->knot_data.weight[knot];
    for (int position = begin; position < end; position++) {
      const double weight = spline->ridge.null.weights[rk_get_sorted_row(spline, position)];
      const double fraction = end - begin == 1 ? 1 : weight / spline->mean_weight * inverse_weight;
      for (int lane = 0; lane < visitor->active_lanes; lane++)
        visit_row(visitor, position, lane, outputs + lane, fraction, inverse_weight);
    }
  }
}

/* Run the smoother, for the `leverage` at the first lambda or, if that is NULL, for the
 * leave-one-out sum at each. */
static void visit_rows(const rk_spline *spline, int count, const double *lambdas,
                       const rk_covariate_fit *fits, double *leverage, rk_score *scores) {
  const rk_simd *simd = rk_simd_get_current();
  const int lanes = simd->lanes, task_count = rk_ceil_div(count, lanes),
            thread_count = choose_thread_count(spline, task_count);
  const size_t smoother_size = rk_smoother_workspace_size(&spline->knot_data);
  const size_t stride = smoother_size + rk_filter_workspace_size(&spline->knot_data);
  double *workspace = rk_allocate_doubles(thread_count * stride);
  RK_PARALLEL_FOR(thread_count)
  for (int task = 0; task < task_count; task++) {
    const int first = task * lanes;
    double q[RK_MAX_LANES], *thread_workspace = workspace + rk_get_thread_index() * stride;
    row_visitor visitor = {.spline = spline,
                           .lanes = lanes,
                           .active_lanes = rk_min(lanes, count - first),
                           .fits = fits + first,
                           .covariate_residuals = thread_workspace + smoother_size};
    visitor.leverage = leverage;
    rk_spline_fill_lanes(spline, visitor.active_lanes, lambdas + first, q);
    simd->smooth(&spline->knot_data, q, thread_workspace, visit_knots, &visitor);
    for (int lane = 0; lane < visitor.active_lanes; lane++)
      scores[first + lane].leave_one_out = visitor.sums[lane];
  }
}

rk_status rk_spline_score(rk_ridge *ridge, int count, const double *lambdas, rk_score *out) {
  const rk_spline *spline = (const rk_spline *)ridge;
  const void *mark = rk_mark_memory();
  rk_covariate_fit *fits = rk_allocate(count, sizeof(rk_covariate_fit));
  const rk_status status = rk_spline_filter(spline, count, lambdas, out, fits);
  if (status == RK_OK && ridge->leave_one_out) visit_rows(spline, count, lambdas, fits, NULL, out);
  rk_release_memory(mark);
  return status;
}

rk_status rk_spline_compute_leverage(rk_ridge *ridge, double lambda, double *out) {
  const rk_spline *spline = (const rk_spline *)ridge;
  const void *mark = rk_mark_memory();
  rk_score score;
  rk_covariate_fit fit = {.coefficients = NULL};
  const rk_status status =
      spline->covariate_count > 0 ? rk_spline_filter(spline, 1, &lambda, &score, &fit) : RK_OK;
  if (status == RK_OK) visit_rows(spline, 1, &lambda, &fit, out, &score);
  rk_release_memory(mark);
  return status;
}
