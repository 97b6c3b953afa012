/* The spectral factorization of B, for a singular K, lambda = 0, or leave-one-out along a path. */
#include "ridge/direct.h"

#include <math.h>
#include <string.h>

enum { ROW_BLOCK = 128 };

/* The number of eigenvalues used at `lambda`. Those beyond an inexact numerical rank are kept for
 * lambda >= lambda_min, because dropping a small nonzero one changes f away from the data. */
static int count_active_eigenvalues(const rk_direct *direct, double lambda) {
  const rk_eigendecomposition *s = &direct->spectrum;
  return s->has_exact_rank || lambda < direct->ridge.lambda_min ? s->numerical_rank
                                                                : s->vectors.cols;
}

/* lambda / (d_j + lambda): the fraction of z's component j that remains in the residual. */
static void compute_shrinkage(const rk_direct *direct, double lambda, double *shrinkages) {
  const rk_eigendecomposition *s = &direct->spectrum;
  const int active_count = count_active_eigenvalues(direct, lambda);
  for (int j = 0; j < s->vectors.cols; j++)
    shrinkages[j] = j < active_count ? lambda / (s->values[j] + lambda) : 1;
}

static int count_omitted_dimensions(const rk_direct *direct) {
  return direct->ridge.null.n - direct->ridge.null.rank - direct->spectrum.vectors.cols;
}

static void load_rhs(rk_direct *direct) {
  const rk_eigendecomposition *s = &direct->spectrum;
  const size_t bytes = direct->ridge.null.n * sizeof(double);
  memset(s->components, 0, s->vectors.cols * sizeof(double));
  rk_add_product(1, s->vectors, RK_TRANSPOSE, direct->z, s->components);
  if (count_omitted_dimensions(direct) <= 0) return;
  rk_direct_rotate(direct);
  rk_direct_rotate_back(direct, memcpy(s->complement, direct->rotated, bytes));
  rk_add_product(-1, s->vectors, RK_NO_TRANSPOSE, s->components, s->complement);
}

static const double *cache_complement_diagonal(rk_direct *direct) {
  rk_eigendecomposition *s = &direct->spectrum;
  const int n = direct->ridge.null.n;
  if (s->complement_diagonal) return s->complement_diagonal;
  s->complement_diagonal = rk_allocate_zeros(n);
  if (count_omitted_dimensions(direct) <= 0) return s->complement_diagonal;
  memcpy(s->complement_diagonal, rk_null_space_cache_leverage(&direct->ridge.null),
         n * sizeof(double));
  for (int j = 0; j < s->vectors.cols; j++) {
    const double *vector = rk_get_column(s->vectors, j);
    for (int i = 0; i < n; i++)
      s->complement_diagonal[i] = fmax(s->complement_diagonal[i] - vector[i] * vector[i], 0);
  }
  return s->complement_diagonal;
}

/* one_minus_leverage = complement_diagonal + U^2 shrinkages, with U squared elementwise, for the
 * rows from `first` on and one column per lambda. */
static void compute_leverage_block(const rk_eigendecomposition *s, int first, rk_matrix shrinkages,
                                   rk_matrix one_minus_leverage) {
  const void *mark = rk_mark_memory();
  const rk_matrix squares = rk_new_matrix(one_minus_leverage.rows, s->vectors.cols);
  for (int j = 0; j < squares.cols; j++) {
    const double *vector = rk_get_column(s->vectors, j) + first;
    for (int i = 0; i < squares.rows; i++) rk_get_column(squares, j)[i] = vector[i] * vector[i];
  }
  rk_multiply(squares, shrinkages, one_minus_leverage);
  for (int k = 0; k < one_minus_leverage.cols; k++)
    for (int i = 0; i < one_minus_leverage.rows; i++)
      rk_get_column(one_minus_leverage, k)[i] += s->complement_diagonal[first + i];
  rk_release_memory(mark);
}

static const double *compute_one_minus_leverage(rk_direct *direct, double lambda) {
  rk_eigendecomposition *s = &direct->spectrum;
  const int n = direct->ridge.null.n;
  cache_complement_diagonal(direct);
  const rk_matrix shrinkages = rk_new_matrix(s->vectors.cols, 1),
                  one_minus_leverage = rk_new_matrix(n, 1);
  compute_shrinkage(direct, lambda, shrinkages.data);
  for (int first = 0; first < n; first += ROW_BLOCK)
    compute_leverage_block(
        s, first, shrinkages,
        rk_get_block(one_minus_leverage, first, 0, rk_min(ROW_BLOCK, n - first), 1));
  return one_minus_leverage.data;
}

static void add_leave_one_out(const rk_direct *direct, rk_matrix shrinkages, rk_score *out) {
  const rk_eigendecomposition *s = &direct->spectrum;
  const rk_null_space *null = &direct->ridge.null;
  const rk_matrix coefficients = rk_new_matrix(shrinkages.rows, shrinkages.cols);
  const rk_matrix residuals = rk_new_matrix(ROW_BLOCK, shrinkages.cols);
  const rk_matrix one_minus_leverage = rk_new_matrix(ROW_BLOCK, shrinkages.cols);
  for (int k = 0; k < shrinkages.cols; k++)
    for (int j = 0; j < shrinkages.rows; j++)
      rk_get_column(coefficients, k)[j] = rk_get_column(shrinkages, k)[j] * s->components[j];
  for (int first = 0; first < null->n; first += ROW_BLOCK) {
    const int rows = rk_min(ROW_BLOCK, null->n - first);
    rk_multiply(rk_get_block(s->vectors, first, 0, rows, shrinkages.rows), coefficients,
                rk_get_block(residuals, 0, 0, rows, shrinkages.cols));
    compute_leverage_block(s, first, shrinkages,
                           rk_get_block(one_minus_leverage, 0, 0, rows, shrinkages.cols));
    for (int k = 0; k < shrinkages.cols; k++) {
      for (int i = 0; i < rows; i++) {
        const double residual = rk_get_column(residuals, k)[i] + s->complement[first + i];
        out[k].leave_one_out += rk_compute_press_term(null, first + i, residual * residual,
                                                      rk_get_column(one_minus_leverage, k)[i]);
      }
    }
    rk_poll_interrupt();
  }
}

static rk_status score_lambdas(rk_direct *direct, int count, const double *lambdas, rk_score *out) {
  const rk_eigendecomposition *s = &direct->spectrum;
  if (direct->ridge.leave_one_out) cache_complement_diagonal(direct);
  const void *mark = rk_mark_memory();
  const rk_matrix shrinkages = rk_new_matrix(s->vectors.cols, count);
  const double complement_ss = rk_dot(direct->ridge.null.n, s->complement, s->complement);
  for (int k = 0; k < count; k++) {
    double *shrinkage = rk_get_column(shrinkages, k);
    compute_shrinkage(direct, lambdas[k], shrinkage);
    out[k] = (rk_score){.df = direct->ridge.null.rank,
                        .residual_df = count_omitted_dimensions(direct),
                        .rss = complement_ss,
                        .penalised_rss = complement_ss};
    for (int j = 0; j < shrinkages.rows; j++) {
      const double residual = shrinkage[j] * s->components[j];
      out[k].df += 1 - shrinkage[j];
      out[k].residual_df += shrinkage[j];
      out[k].rss += residual * residual;
      out[k].penalised_rss += residual * s->components[j];
      out[k].log_determinant -= log(shrinkage[j]);
    }
  }
  if (direct->ridge.leave_one_out) add_leave_one_out(direct, shrinkages, out);
  rk_release_memory(mark);
  return RK_OK;
}

/* Components with eigenvalue 0 are divided by lambda. At lambda = 0, the minimum-norm solution
 * omits them. */
static rk_status solve_projected(rk_direct *direct, double lambda, double *u) {
  const rk_eigendecomposition *s = &direct->spectrum;
  const void *mark = rk_mark_memory();
  const int active_count = count_active_eigenvalues(direct, lambda);
  const double inverse_lambda = lambda > 0 ? 1 / lambda : 0;
  double *coefficients = rk_allocate_doubles(s->vectors.cols);
  for (int j = 0; j < s->vectors.cols; j++)
    coefficients[j] = j < active_count ? s->components[j] / (s->values[j] + lambda)
                                       : s->components[j] * inverse_lambda;
  for (int i = 0; i < direct->ridge.null.n; i++) u[i] = s->complement[i] * inverse_lambda;
  rk_add_product(1, s->vectors, RK_NO_TRANSPOSE, coefficients, u);
  rk_release_memory(mark);
  return RK_OK;
}

const rk_direct_methods rk_spectral_methods = {load_rhs, score_lambdas, solve_projected,
                                               compute_one_minus_leverage};

/* Write F theta to out->fitted and, unless `from_alpha`, out->expansion. Without pivots, F is a
 * multiple of x; with them, F = K[, pivots] F[pivots, ]^-T. */
static void expand_factor(const rk_direct *direct, int active_count, double *coefficients,
                          bool from_alpha, rk_solution *out) {
  const rk_eigendecomposition *s = &direct->spectrum;
  const rk_matrix factor = s->source.factor;
  const int *pivots = s->source.pivots, rank = factor.cols;
  double *theta = rk_allocate_zeros(rank);
  for (int j = 0; j < active_count; j++) coefficients[j] *= sqrt(s->values[j]);
  rk_add_product(1, rk_get_block(s->v_transposed, 0, 0, active_count, rank), RK_TRANSPOSE,
                 coefficients, theta);
  memset(out->fitted, 0, factor.rows * sizeof(double));
  rk_add_product(1, factor, RK_NO_TRANSPOSE, theta, out->fitted);
  if (from_alpha) return;
  if (!pivots) {
    for (int j = 0; j < rank; j++)
      out->expansion[j] = theta[j] * sqrt(direct->design.kernel.terms[0].weight);
    return;
  }
  const rk_matrix triangle = rk_new_matrix(rank, rank);
  for (int j = 0; j < rank; j++)
    for (int i = j; i < rank; i++)
      rk_get_column(triangle, j)[i] = rk_get_column(factor, j)[pivots[i]];
  rk_triangular_solve(triangle, RK_TRANSPOSE, theta);
  for (int j = 0; j < rank; j++) out->expansion[pivots[j]] = theta[j];
}

void rk_direct_expand_spectral(const rk_direct *direct, double lambda, rk_solution *out) {
  const rk_eigendecomposition *s = &direct->spectrum;
  const void *mark = rk_mark_memory();
  const int n = direct->ridge.null.n, active_count = count_active_eigenvalues(direct, lambda);
  double *coefficients = rk_allocate_doubles(active_count);
  out->norm_squared = 0;
  for (int j = 0; j < active_count; j++) {
    coefficients[j] = s->components[j] / (s->values[j] + lambda);
    out->norm_squared += s->values[j] * coefficients[j] * coefficients[j];
  }
  /* Where eigenvalues were set to zero, alpha's components along them add only rounding error. */
  const bool from_alpha = !s->has_exact_rank && lambda >= direct->ridge.lambda_min;
  if (from_alpha)
    memcpy(out->expansion, out->alpha, n * sizeof(double));
  else
    memset(out->expansion, 0, direct->ridge.expansion_size * sizeof(double));

  if (s->source.factor.data) {
    expand_factor(direct, active_count, coefficients, from_alpha, out);
  } else {
    if (!from_alpha) {
      rk_add_product(1, rk_get_block(s->vectors, 0, 0, n, active_count), RK_NO_TRANSPOSE,
                     coefficients, out->expansion);
      for (int i = 0; i < n; i++) out->expansion[i] *= direct->sqrt_weights[i];
    }
    rk_kernel_apply(&direct->design.kernel, direct->points, direct->points,
                    rk_wrap_matrix(out->expansion, n, 1), rk_wrap_matrix(out->fitted, n, 1));
  }
  rk_release_memory(mark);
}
