/* With X = W^-1/2 [Q, Z], term i has the innovation e = X_i - weights'X_N and the variance d. The
 * likelihood depends on the kernel through sum m log d and M = sum m e e' / d, where m is the
 * multiplicity. One pass finds those, and a second carries their adjoints back to the kernel. */
#include "optimize/vecchia_likelihood.h"

#include <math.h>
#include <string.h>

typedef struct {
  rk_vecchia_terms terms;
  rk_matrix values;      /* X', with a column for each row */
  rk_matrix innovations; /* e, with a column for each term */
  double *variances;
  rk_matrix slopes; /* C e for each term, where C is the derivative of the value in M */
  double log_determinant_slope;
} likelihood_state;

static void store_innovation(void *context, int term, const double *values, int stride) {
  const likelihood_state *state = context;
  const int *neighbors = rk_get_neighbors(state->terms.sets, term);
  const int size = state->terms.sets.size, width = state->values.rows;
  double *innovation = rk_get_column(state->innovations, term);
  memcpy(innovation, rk_get_column(state->values, state->terms.rows[term] - 1),
         width * sizeof(double));
  for (int a = 0; a < size && neighbors[a] >= 0; a++) {
    const double *row = rk_get_column(state->values, neighbors[a]);
    const double weight = values[(size_t)a * stride];
    for (int j = 0; j < width; j++) innovation[j] -= weight * row[j];
  }
  state->variances[term] = values[(size_t)size * stride];
}

static void write_adjoints(void *context, int term, double *adjoints, int stride) {
  const likelihood_state *state = context;
  const int *neighbors = rk_get_neighbors(state->terms.sets, term);
  const int size = state->terms.sets.size, width = state->values.rows;
  const double *slope = rk_get_column(state->slopes, term), variance = state->variances[term];
  const double factor = state->terms.multiplicities[term] / variance;
  for (int a = 0; a < size && neighbors[a] >= 0; a++) {
    const double *row = rk_get_column(state->values, neighbors[a]);
    double sum = 0;
    for (int j = 0; j < width; j++) sum += slope[j] * row[j];
    adjoints[(size_t)a * stride] = -2 * factor * sum;
  }
  const double form = rk_inner_product(width, slope, rk_get_column(state->innovations, term));
  adjoints[(size_t)size * stride] = factor * (state->log_determinant_slope - form / variance);
}

static rk_matrix unweight_columns(const rk_block *block) {
  const int rank = block->basis.cols;
  const rk_matrix values = rk_new_matrix(rank + block->response.cols, block->x.rows);
  for (int j = 0; j < values.rows; j++) {
    const double *column =
        j < rank ? rk_get_column(block->basis, j) : rk_get_column(block->response, j - rank);
    for (int i = 0; i < values.cols; i++)
      rk_get_column(values, i)[j] = column[i] / block->sqrt_weights[i];
  }
  return values;
}

static rk_conditionals new_conditionals(const rk_block_problem *problem, rk_vecchia_terms terms) {
  const rk_block *block = problem->blocks;
  const rk_matrix targets = rk_new_matrix(terms.sets.count, block->x.cols);
  double *nuggets = rk_allocate_doubles(block->x.rows);
  double *target_nuggets = rk_allocate_doubles(targets.rows);
  for (int i = 0; i < block->x.rows; i++)
    nuggets[i] = 1 / (block->sqrt_weights[i] * block->sqrt_weights[i]);
  for (int t = 0; t < targets.rows; t++) {
    target_nuggets[t] = nuggets[terms.rows[t] - 1];
    for (int d = 0; d < targets.cols; d++)
      rk_get_column(targets, d)[t] = rk_get_column(block->x, d)[terms.rows[t] - 1];
  }
  return (rk_conditionals){problem->kernel, terms.sets,     block->x, targets,
                           nuggets,         target_nuggets, NULL};
}

/* The lower triangle of M. */
static rk_matrix sum_moments(const likelihood_state *state) {
  const int width = state->innovations.rows;
  const rk_matrix moments = rk_new_zero_matrix(width, width);
  for (int t = 0; t < state->innovations.cols; t++) {
    const double *e = rk_get_column(state->innovations, t);
    const double factor = state->terms.multiplicities[t] / state->variances[t];
    for (int j = 0; j < width; j++)
      for (int k = j; k < width; k++) rk_get_column(moments, j)[k] += factor * e[j] * e[k];
  }
  return moments;
}

/* The generalised least-squares fit of the responses on the null space. */
typedef struct {
  rk_matrix root;     /* L, the Cholesky factor of the null space's block of M */
  rk_matrix loadings; /* L^-1 times that block's products with each response */
  double *rss;        /* for each response, with the prior's */
} gls_fit;

static gls_fit fit_null_space(const rk_block_problem *problem, rk_matrix moments) {
  const int rank = problem->blocks->basis.cols, count = moments.cols - rank;
  const gls_fit fit = {rk_get_block(moments, 0, 0, rank, rank), rk_new_matrix(rank, count),
                       rk_allocate_doubles(count)};
  rk_factor_semidefinite(fit.root); /* a sample of terms may miss a column altogether */
  for (int k = 0; k < count; k++) {
    double *loadings = rk_get_column(fit.loadings, k);
    for (int j = 0; j < rank; j++) loadings[j] = rk_get_column(moments, j)[rank + k];
    fit.rss[k] = rk_get_column(moments, rank + k)[rank + k] - rk_whiten(fit.root, loadings) +
                 problem->adjustments[k].prior_rss;
  }
  return fit;
}

/* Overwrite an innovation e with C e. */
static void apply_moment_slope(const gls_fit *fit, double log_determinant_slope, double *e) {
  const int rank = fit->root.cols, count = fit->loadings.cols;
  rk_whiten(fit->root, e);
  for (int k = 0; k < count; k++)
    e[rank + k] = (e[rank + k] - rk_inner_product(rank, rk_get_column(fit->loadings, k), e)) /
                  (count * fit->rss[k]);
  for (int j = rank - 1; j >= 0; j--) {
    const double *column = rk_get_column(fit->root, j);
    e[j] *= log_determinant_slope;
    for (int k = 0; k < count; k++) e[j] -= rk_get_column(fit->loadings, k)[j] * e[rank + k];
    for (int k = j + 1; k < rank; k++) e[j] -= column[k] * e[k];
    e[j] /= column[j];
  }
}

double rk_evaluate_vecchia_likelihood(const rk_block_problem *problem, rk_vecchia_terms terms,
                                      double *gradient) {
  const rk_block *block = problem->blocks;
  const int count = terms.sets.count, rank = block->basis.cols, responses = block->response.cols;
  const rk_conditionals conditionals = new_conditionals(problem, terms);
  likelihood_state state = {.terms = terms,
                            .values = unweight_columns(block),
                            .innovations = rk_new_matrix(rank + responses, count),
                            .variances = rk_allocate_doubles(count)};
  rk_visit_conditionals(&conditionals, store_innovation, &state);
  const gls_fit fit = fit_null_space(problem, sum_moments(&state));

  rk_score score = {0};
  for (int t = 0; t < count; t++)
    score.log_determinant +=
        terms.multiplicities[t] * log(state.variances[t] / conditionals.target_nuggets[t]);
  for (int j = 0; j < rank; j++)
    if (isfinite(rk_get_column(fit.root, j)[j]))
      score.log_determinant += 2 * log(rk_get_column(fit.root, j)[j]);
  const double rows = rk_sum(count, terms.multiplicities);
  const rk_prior_term prior =
      rk_evaluate_noise_prior(*problem->adjustments, rows - rank, score.log_determinant);
  const double contrasts = rows - rank - problem->adjustments->redundant_rows;
  double value = prior.value + score.log_determinant / contrasts;
  for (int k = 0; k < responses; k++) value += log(fit.rss[k] / contrasts) / responses;
  if (!isfinite(value)) return INFINITY;
  if (!gradient) return value;

  state.log_determinant_slope = 1 / contrasts + prior.derivative;
  state.slopes = rk_new_matrix(rank + responses, count);
  rk_copy_matrix(state.innovations, state.slopes);
  for (int t = 0; t < count; t++)
    apply_moment_slope(&fit, state.log_determinant_slope, rk_get_column(state.slopes, t));
  rk_differentiate_conditionals(&conditionals, write_adjoints, &state, gradient);
  return value;
}
