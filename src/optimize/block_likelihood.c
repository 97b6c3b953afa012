/* For one block, let J = W^1/2 K W^1/2 / lambda, P = I - Q Q' and A = I + P J P. The residual maker
 * is M = P A^-1 P, and the weighted residuals of a response z are r = M z. Over all blocks,
 *
 *     value = log(sum z'r / c) + sum log det A / c,
 *
 * for c contrasts. Its differential is the sum of the products of the entries of dJ and of
 * G = M / c - r r' / sum z'r. So one pass factorises the blocks, and a second forms G. */
#include "optimize/block_likelihood.h"
#include "dense/dense.h"

#include <math.h>
#include <string.h>

/* A block with its part of the workspace. */
typedef struct {
  const rk_block *block;
  rk_tile_job job;    /* over its kernel matrix */
  rk_matrix bordered; /* [A Z; Z' 0], then the result of rk_dense_sweep(), then G */
  double *points, *projected, *sums, *sweep_workspace;
  double log_determinant;
} block_state;

static size_t count_gradient_sums(const rk_block_problem *problem) {
  return RK_MAX_LANES * ((size_t)problem->blocks->x.cols + problem->kernel.n_terms);
}

/* Point the arrays of `state` into `workspace`, if that is not NULL. Returns their total size. */
static size_t assign_workspace(const rk_block_problem *problem, double *workspace,
                               block_state *state) {
  const rk_block *block = state->block;
  const int size = block->x.rows + block->response.cols;
  const size_t stride = rk_dense_choose_stride(rk_pad_to_block(size));
  const size_t sizes[] = {stride * size, stride * block->x.cols, stride * block->basis.cols,
                          count_gradient_sums(problem), rk_dense_count_sweep_workspace(size)};
  state->bordered = (rk_matrix){NULL, size, size, (int)stride};
  double **arrays[] = {&state->bordered.data, &state->points, &state->projected, &state->sums,
                       &state->sweep_workspace};
  size_t total = 0;
  for (size_t k = 0; k < sizeof sizes / sizeof *sizes; total += sizes[k++])
    *arrays[k] = workspace ? workspace + total : NULL;
  return total;
}

size_t rk_count_block_workspace(const rk_block_problem *problem) {
  size_t total = RK_MAX_LANES; /* for alignment */
  for (int b = 0; b < problem->block_count; b++)
    total += assign_workspace(problem, NULL, &(block_state){.block = problem->blocks + b});
  return total;
}

/* Pack x with its numeric coordinates scaled. A distance takes the first point as the origin. */
static void pack_scaled_points(const rk_kernel *kernel, rk_matrix x, double *packed) {
  for (int k = 0; k < kernel->n_base_kernels; k++) {
    const rk_base_kernel *base_kernel = kernel->base_kernels + k;
    for (int d = 0; d < base_kernel->numeric_count + base_kernel->factor_count; d++) {
      const double *source = rk_get_column(x, base_kernel->first + d);
      const double origin = base_kernel->profile->metric == RK_DISTANCE ? source[0] : 0;
      const double scale = d < base_kernel->numeric_count ? base_kernel->scale[d] : 1;
      double *target = packed + (size_t)(base_kernel->first + d) * RK_POINT_BLOCK;
      for (int first = 0; first < x.rows; first += RK_POINT_BLOCK) {
        const int count = rk_min(RK_POINT_BLOCK, x.rows - first);
        double *lanes = target + (size_t)first * x.cols;
        RK_OPENMP(omp simd)
        for (int i = 0; i < count; i++) lanes[i] = (source[first + i] - origin) * scale;
        for (int i = count; i < RK_POINT_BLOCK; i++) lanes[i] = 0;
      }
    }
  }
}

/* Multiply the lower triangle of the first n rows and columns by W^1/2 on both sides. */
static void apply_weights(const double *sqrt_weights, int n, double factor, rk_matrix a) {
  for (int j = 0; j < n; j++) {
    double *column = rk_get_column(a, j);
    const double multiplier = factor * sqrt_weights[j];
    RK_OPENMP(omp simd)
    for (int i = j; i < n; i++) column[i] *= multiplier * sqrt_weights[i];
  }
}

/* Overwrite J with P J P + rho Q Q' = J - Q C' - C Q', where C = J Q - Q (Q'J Q + rho I) / 2.
 * Returns rho, the size of J's entries, which keeps their rounding error out of the inverse. */
static double project_null_space(rk_matrix q, double *storage, rk_matrix a) {
  const int n = q.rows;
  double rho = 0;
  for (int j = 0; j < n; j++) rho += (fabs(a.data[j]) + fabs(rk_get_column(a, j)[j])) / n;
  const rk_matrix c = rk_wrap_matrix(storage, n, q.cols);
  for (int k = 0; k < q.cols; k++) {
    const double *basis = rk_get_column(q, k);
    double *product = memset(rk_get_column(c, k), 0, n * sizeof(double));
    for (int j = 0; j < n; j++) {
      const double *column = rk_get_column(a, j) + j;
      product[j] += rk_inner_product(n - j, column, basis + j);
      rk_axpy(n - j - 1, basis[j], column + 1, product + j + 1);
    }
    for (int l = 0; l < q.cols; l++)
      rk_axpy(n, -rk_inner_product(n, rk_get_column(q, l), product) / 2, rk_get_column(q, l),
              product);
    rk_axpy(n, -rho / 2, basis, product);
  }
  for (int j = 0; j < n; j++) {
    for (int k = 0; k < q.cols; k++) {
      const double *basis = rk_get_column(q, k) + j, *product = rk_get_column(c, k) + j;
      rk_axpy(n - j, -*product, basis, rk_get_column(a, j) + j);
      rk_axpy(n - j, -*basis, product, rk_get_column(a, j) + j);
    }
  }
  return rho;
}

/* Sweep the block, and write its outputs. */
static void factor_block(const rk_kernel *kernel, block_state *state) {
  const rk_block *block = state->block;
  const rk_matrix a = state->bordered, q = block->basis, z = block->response;
  const int n = z.rows;
  pack_scaled_points(kernel, block->x, state->points);
  rk_simd_get_current()->compute_tile(&state->job);
  apply_weights(block->sqrt_weights, n, 1, a);
  const double rho = project_null_space(q, state->projected, a);
  for (int j = 0; j < a.cols; j++) {
    if (j < n) rk_get_column(a, j)[j] += 1;
    for (int k = 0; k < z.cols; k++)
      rk_get_column(a, j)[n + k] = j < n ? rk_get_column(z, k)[j] : 0;
  }
  state->log_determinant = rk_dense_sweep(a, n, state->sweep_workspace) - q.cols * log1p(rho);
  for (int j = 0; j < n; j++) {
    double *column = rk_get_column(a, j);
    for (int k = 0; k < q.cols; k++)
      rk_axpy(n - j, rk_get_column(q, k)[j] / (1 + rho), rk_get_column(q, k) + j, column + j);
    block->one_minus_leverage[j] = -column[j];
    for (int k = 0; k < z.cols; k++) rk_get_column(block->residuals, k)[j] = column[n + k];
  }
}

/* Overwrite -M with G = M - sum over k of factors[k] r_k r_k', and sum its products with dJ. The
 * tiles on the diagonal are masked, so that those on and below it give half the symmetric sum. */
static void differentiate_block(const block_state *state, const double *factors) {
  const rk_matrix g = state->bordered, r = state->block->residuals;
  for (int j = 0; j < r.rows; j++) {
    double *column = rk_get_column(g, j);
    for (int k = 0; k < r.cols; k++)
      rk_axpy(r.rows - j, factors[k] * rk_get_column(r, k)[j], rk_get_column(r, k) + j, column + j);
    column[j] /= 2;
    memset(column + j - j % RK_POINT_BLOCK, 0, j % RK_POINT_BLOCK * sizeof(double));
  }
  apply_weights(state->block->sqrt_weights, r.rows, -1, g);
  for (int first = 0; first < r.rows; first += RK_POINT_BLOCK) {
    rk_tile_job strip = state->job;
    strip.region =
        (rk_region){first, r.rows - first, first, rk_min(RK_POINT_BLOCK, r.rows - first)};
    strip.v = rk_get_column(g, first) + first;
    strip.v_stride = g.stride;
    strip.out = state->sums;
    if (strip.external) strip.external += first + first * strip.external_stride;
    rk_simd_get_current()->add_tile_gradient(&strip);
  }
}

static block_state *new_block_states(const rk_block_problem *problem, double *workspace) {
  const rk_kernel *kernel = &problem->kernel;
  const size_t bytes = kernel->n_base_kernels * sizeof(rk_base_kernel);
  rk_base_kernel *base_kernels = memcpy(rk_allocate(bytes, 1), kernel->base_kernels, bytes);
  for (int k = 0; k < kernel->n_base_kernels; k++) base_kernels[k].prescaled = true;
  block_state *states = rk_allocate(problem->block_count, sizeof(block_state));
  workspace += -((uintptr_t)workspace / sizeof(double)) % RK_MAX_LANES;
  for (int b = 0; b < problem->block_count; b++) {
    block_state *state = states + b;
    state->block = problem->blocks + b;
    workspace += assign_workspace(problem, workspace, state);
    memset(state->sums, 0, count_gradient_sums(problem) * sizeof(double));
    const int n = state->block->x.rows;
    const rk_points points = {state->points, n, state->block->x.cols};
    state->job = (rk_tile_job){.base_kernels = base_kernels,
                               .terms = kernel->terms,
                               .n_terms = kernel->n_terms,
                               .x = points,
                               .z = points,
                               .region = {0, n, 0, n},
                               .lower = true,
                               .external = state->block->external,
                               .external_stride = rk_pad_to_block(n),
                               .external_size = (size_t)rk_pad_to_block(n) * n,
                               .out = state->bordered.data,
                               .out_stride = state->bordered.stride};
  }
  return states;
}

/* The value, from the swept blocks. Its differential is `*slope` times that of the G which
 * differentiate_block() forms from `factors`. */
static double sum_blocks(const rk_block_problem *problem, const block_state *states, double *slope,
                         double *factors) {
  const int n = problem->blocks->x.rows, response_count = problem->blocks->response.cols;
  double contrasts = 0, value = 0;
  rk_score score = {0};
  for (int b = 0; b < problem->block_count; b++) {
    contrasts += n - states[b].block->basis.cols;
    score.log_determinant += states[b].log_determinant;
  }
  const rk_prior_term prior =
      rk_evaluate_noise_prior(*problem->adjustments, contrasts, score.log_determinant);
  *slope = 1 / (contrasts - problem->adjustments->redundant_rows) + prior.derivative;
  for (int k = 0; k < response_count; k++) {
    const rk_criterion_adjustment adjustment = problem->adjustments[k];
    score.penalised_rss = 0;
    for (int b = 0; b < problem->block_count; b++)
      score.penalised_rss -= rk_get_column(states[b].bordered, n + k)[n + k];
    value += rk_evaluate_criterion(RK_REML, adjustment, contrasts, 0, score);
    factors[k] = 1 / ((score.penalised_rss + adjustment.prior_rss) * response_count * *slope);
  }
  return value / response_count + prior.value;
}

double rk_evaluate_block_likelihood(const rk_block_problem *problem, double *workspace,
                                    double *gradient) {
  block_state *states = new_block_states(problem, workspace);
  const double n = problem->blocks->x.rows;
  const double entry_work = n + rk_estimate_entry_work(&problem->kernel, states->job.x);
  const int thread_count =
      rk_choose_thread_count(rk_min(problem->kernel.threads, problem->block_count),
                             problem->block_count * n * n * entry_work);
  RK_PARALLEL_FOR(thread_count)
  for (int b = 0; b < problem->block_count; b++) factor_block(&problem->kernel, states + b);
  rk_poll_interrupt();

  double slope = 0, *factors = rk_allocate_doubles(problem->blocks->response.cols);
  const double value = sum_blocks(problem, states, &slope, factors);
  if (!isfinite(value)) return INFINITY;
  if (!gradient) return value;
  RK_PARALLEL_FOR(thread_count)
  for (int b = 0; b < problem->block_count; b++) differentiate_block(states + b, factors);
  for (size_t k = 0; k < count_gradient_sums(problem) / RK_MAX_LANES; k++) {
    gradient[k] = 0;
    for (int b = 0; b < problem->block_count; b++)
      gradient[k] += 2 * slope * rk_sum(RK_MAX_LANES, states[b].sums + k * RK_MAX_LANES);
  }
  return value;
}
