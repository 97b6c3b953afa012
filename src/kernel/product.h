/* Matrix products with tall, n-row matrices. They dominate the time of a large fit, and R's
 * reference BLAS is about twenty times slower. Results do not depend on the number of threads. Main
 * thread only. */
#ifndef RK_KERNEL_PRODUCT_H
#define RK_KERNEL_PRODUCT_H

#include "kernel/kernel.h"

/* C += factor * A B. Zeros below B's lower bandwidth are skipped. */
void rk_add_tall_product(double factor, rk_matrix a, rk_matrix b, int threads, rk_matrix c);

/* C += A' diag(weights) B. `weights` may be NULL. */
void rk_add_cross_product(rk_matrix a, const double *weights, rk_matrix b, int threads,
                          rk_matrix c);

/* C += A' diag(weights) A, in the lower triangle of C and only from row `first` on. */
void rk_add_gram(rk_matrix a, const double *weights, int first, int threads, rk_matrix c);

/* out = K(x, x) v, evaluating only one triangle of K. */
void rk_kernel_symmetric_apply(const rk_kernel *kernel, rk_points x, rk_matrix v, rk_matrix out);

/* That triangle, kept from one product to the next. `values` is NULL if it would exceed `max_bytes`
 * or is as quick to evaluate again. Results do not depend on it. */
typedef struct {
  double *values;
  bool is_filled;
} rk_kernel_store;

rk_kernel_store rk_new_kernel_store(const rk_kernel *kernel, rk_points x, double max_bytes);
void rk_kernel_store_apply(const rk_kernel *kernel, rk_points x, rk_kernel_store *store,
                           rk_matrix v, rk_matrix out);

/* out = K(centres, x) diag(weights) K(x, centres) v, for a kernel with no external base kernel.
 * `values` receives K(x, centres) v. */
void rk_kernel_normal_apply(rk_sample centres, rk_points x, const double *weights, const double *v,
                            double *values, double *out);

#endif
