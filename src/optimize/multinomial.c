/* The multinomial loss, -sum_i w_i log p_i[y_i] with p_i = softmax(f[i, ]), which has a block for
 * each class. The Hessian of row i is w_i (diag(p_i) - p_i p_i'). */
#include "optimize/smooth.h"

#include <math.h>

typedef struct {
  rk_loss loss;
  const double *weights;     /* of the last evaluation with derivatives */
  rk_matrix probabilities;   /* classes x n, from that evaluation */
  double *row_probabilities; /* workspace, one for each class */
} multinomial_loss;

/* Write row i's class probabilities to p, and return -log p[y_i]. */
static double compute_softmax(const rk_loss *loss, rk_matrix f, int i, double *p) {
  int argmax = 0;
  for (int k = 1; k < loss->blocks; k++)
    if (rk_get_column(f, k)[i] > rk_get_column(f, argmax)[i]) argmax = k;
  double other_odds = 0;
  for (int k = 0; k < loss->blocks; k++) {
    p[k] = exp(rk_get_column(f, k)[i] - rk_get_column(f, argmax)[i]);
    if (k != argmax) other_odds += p[k];
  }
  for (int k = 0; k < loss->blocks; k++) p[k] /= 1 + other_odds;
  return rk_log1p(other_odds) +
         (rk_get_column(f, argmax)[i] - rk_get_column(f, (int)loss->y[i])[i]);
}

/* 1 - p[k], without the cancellation. */
static double compute_complement(int classes, const double *p, int k) {
  if (p[k] < 0.5) return 1 - p[k];
  double sum = 0;
  for (int other = 0; other < classes; other++) sum += other == k ? 0 : p[other];
  return sum;
}

/* `diagonal_scale` is the ratio of the Hessian's squared Frobenius norm to that of its diagonal. It
 * is 2 for two classes. */
static double evaluate_multinomial(rk_loss *loss, const double *weights, rk_matrix f,
                                   rk_derivatives *out) {
  multinomial_loss *multinomial = (multinomial_loss *)loss;
  double sum = 0, diagonal_squares = 0, off_diagonal_squares = 0;
  for (int i = 0; i < loss->n; i++) {
    double *p = out ? rk_get_column(multinomial->probabilities, i) : multinomial->row_probabilities,
           preceding_squares = 0;
    sum += weights[i] * compute_softmax(loss, f, i, p);
    for (int k = 0; out && k < loss->blocks; k++) {
      const double complement = compute_complement(loss->blocks, p, k),
                   half_weight = weights[i] / 2;
      rk_get_column(out->score, k)[i] = half_weight * (k == (int)loss->y[i] ? complement : -p[k]);
      rk_get_column(out->working_weights, k)[i] = half_weight * p[k] * complement;
      diagonal_squares += weights[i] * (p[k] * complement) * (p[k] * complement);
      off_diagonal_squares += 2 * weights[i] * p[k] * p[k] * preceding_squares;
      preceding_squares += p[k] * p[k];
    }
  }
  if (!out) return sum;
  multinomial->weights = weights;
  out->coupled = true;
  out->diagonal_scale = diagonal_squares > 0 ? 1 + off_diagonal_squares / diagonal_squares : 2;
  for (int k = 0; k < loss->blocks; k++)
    for (int i = 0; i < loss->n; i++)
      rk_get_column(out->working_weights, k)[i] *= out->diagonal_scale;
  return sum;
}

/* Each row of v is taken relative to its most probable class, which avoids cancellation. */
static void multiply_hessian(rk_loss *loss, rk_matrix v, rk_matrix out) {
  const multinomial_loss *multinomial = (const multinomial_loss *)loss;
  for (int i = 0; i < loss->n; i++) {
    const double *p = rk_get_column(multinomial->probabilities, i);
    int argmax = 0;
    for (int k = 1; k < loss->blocks; k++)
      if (p[k] > p[argmax]) argmax = k;
    const double origin = rk_get_column(v, argmax)[i];
    double mean = 0;
    for (int k = 0; k < loss->blocks; k++) mean += p[k] * (rk_get_column(v, k)[i] - origin);
    for (int k = 0; k < loss->blocks; k++)
      rk_get_column(out, k)[i] =
          multinomial->weights[i] / 2 * p[k] * ((rk_get_column(v, k)[i] - origin) - mean);
  }
}

rk_loss *rk_new_multinomial_loss(rk_loss data, int classes) {
  multinomial_loss *multinomial = rk_allocate(1, sizeof(multinomial_loss));
  data.evaluate = evaluate_multinomial;
  data.multiply_hessian = multiply_hessian;
  data.blocks = classes;
  *multinomial =
      (multinomial_loss){data, NULL, rk_new_matrix(classes, data.n), rk_allocate_doubles(classes)};
  return &multinomial->loss;
}
