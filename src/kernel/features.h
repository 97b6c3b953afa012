/* A feature matrix F, n x rank, whose coefficients theta have the penalty |theta|^2. F is either
 * stored, or is the Nystroem map K(x, centres) T, computed one block of rows at a time. Main thread
 * only. */
#ifndef RK_FEATURES_H
#define RK_FEATURES_H

#include "kernel/product.h"

typedef struct {
  int n, rank;
  rk_matrix stored; /* data is NULL if F is computed on demand */
  rk_kernel kernel; /* if F is stored, only `threads` is read */
  rk_points x, centres;
  rk_matrix transform; /* T; its data is NULL if there are no centres */
  rk_reporter progress;
} rk_features;

static inline rk_features rk_new_stored_features(rk_matrix stored, int threads) {
  return (rk_features){
      .n = stored.rows, .rank = stored.cols, .stored = stored, .kernel = {.threads = threads}};
}

/* Compute F and keep it in features->stored. */
void rk_features_store(rk_features *features);

/* out = F theta, and out = F'b. */
void rk_features_apply(const rk_features *features, rk_matrix theta, rk_matrix out);
void rk_features_apply_transpose(const rk_features *features, rk_matrix b, rk_matrix out);

/* out = F' diag(weights) F theta, for a single column theta. F must be computed on demand, with no
 * external base kernel. `values` receives F theta. */
void rk_features_normal_apply(const rk_features *features, const double *weights, rk_matrix theta,
                              double *values, rk_matrix out);

/* out = T theta: the coefficients of the centres. */
void rk_features_expand(const rk_features *features, rk_matrix theta, rk_matrix out);

/* The cross products of X = [null, F] to accumulate. */
typedef struct {
  rk_matrix null;
  const double *weights; /* NULL to skip `cross` */
  rk_matrix cross;       /* += X' diag(weights) X, in the lower triangle */
  int previous_rank;     /* if > 0, skip the rows of `cross` for `null` and this many features */
  rk_matrix vectors;     /* may have no columns */
  rk_matrix products;    /* += X' vectors */
} rk_moments;

void rk_features_add_moments(const rk_features *features, rk_moments moments);

/* out[i] = |L^-1 f_i|^2, for each row f_i of F and a lower triangle L. */
void rk_features_compute_row_norms(const rk_features *features, rk_matrix l, double *out);

#endif
