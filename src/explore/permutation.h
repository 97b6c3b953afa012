/* Test statistics under many permutations at once. See "Permutation tests" in the Methods vignette.
 * Results do not depend on the number of threads. */
#ifndef RK_PERMUTATION_H
#define RK_PERMUTATION_H

#include "kernel/kernel.h"

/* `count` consecutive lists of `size` distinct 1-based rows: permutations, or their prefixes. */
typedef struct {
  const int *rows;
  int size, count;
} rk_permutations;

static inline const int *rk_get_permutation(rk_permutations permutations, int k) {
  return permutations.rows + (size_t)k * permutations.size;
}

/* The squared maximum mean discrepancy (MMD) between the rows of each list and the other rows; both
 * groups need at least two. `unbiased` receives the U-statistic, and `biased` the V-statistic,
 * which is the squared distance between the mean embeddings. K is not stored. */
void rk_compute_mmd(rk_sample pooled, rk_permutations permutations, double *unbiased,
                    double *biased);

/* The Hilbert-Schmidt independence criterion (HSIC): out[k] = sum K[i, j] L[p_i, p_j] / n^2, where
 * p is permutation k of all n rows. K is the centred matrix of `first`, and is stored. L is the
 * centred matrix of `second`, whose row `means` before centring are given. */
void rk_compute_hsic(rk_sample first, rk_sample second, const double *means,
                     rk_permutations permutations, double *out);

/* The same for K = A A' and L = B B', where A has centred columns. */
void rk_compute_low_rank_hsic(rk_matrix a, rk_matrix b, rk_permutations permutations, int threads,
                              double *out);

#endif
