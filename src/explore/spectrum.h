/* The leading eigenpairs of A = C D K D C, where D is diagonal and C is the centring matrix or the
 * identity. See "Eigenvalues" in the Methods vignette. */
#ifndef RK_SPECTRUM_H
#define RK_SPECTRUM_H

#include "kernel/kernel.h"

typedef struct {
  rk_kernel kernel;
  rk_points x;
  const double *sqrt_weights; /* the diagonal of D; all equal if `centred` */
  bool centred;
  double noise;     /* rounding error in A v, for a unit vector v */
  rk_matrix stored; /* K, or no data if each product computes it again */
} rk_operator;

/* The caller provides the arrays, with a column for each pair. Values come largest first. */
typedef struct {
  double *values;
  rk_matrix vectors;    /* orthonormal */
  rk_matrix images;     /* K D times the vectors */
  double removed_trace; /* trace(D K D) - trace(A) */
  int passes;           /* block products with K in the iteration */
  bool converged;
} rk_eigenpairs;

typedef struct {
  int max_passes;
  double max_bytes;
} rk_eigen_limits;

/* The minimum memory for `count` eigenpairs. */
double rk_count_eigenpair_bytes(int n, int count);

rk_status rk_find_leading_eigenpairs(rk_operator a, rk_eigen_limits limits, rk_eigenpairs *out);

/* Internal to spectrum.c and lanczos.c -------------------------------------------------------- */

/* images = K D v. */
void rk_operator_compute_images(const rk_operator *a, rk_matrix v, rk_matrix images);

/* Overwrite x with C x. */
void rk_operator_centre(const rk_operator *a, double *x);

/* out = C D image, which is A v if image = K D v and v = C v. */
void rk_operator_complete_product(const rk_operator *a, const double *image, double *out);

/* The maximum number of basis vectors, and the workspace in doubles, for `count` eigenpairs. */
int rk_lanczos_get_capacity(int count);
double rk_lanczos_workspace_size(int n, int count);

rk_status rk_lanczos_solve(const rk_operator *a, int max_passes, rk_eigenpairs *out);

#endif
