/* Gaussian conditionals of a target point on a set of neighbours, with one set in each lane. */
#ifndef RK_CONDITIONAL_H
#define RK_CONDITIONAL_H

#include "simd/tile.h"

/* A set has `size` neighbours and then its target. Its covariance is S = K + diag(nuggets), and the
 * conditional of the target has the mean weights'(neighbours) and the variance `variance`. Every
 * array holds vectors, so that entry k of lane l is at k * lanes + l. No base kernel is external.
 *
 * add_conditional_gradient() follows compute_conditional() on the same job. It differentiates
 *     adjoint[size] * variance + sum over a < size of adjoint[a] * weights[a]. */
typedef struct {
  const rk_base_kernel *base_kernels;
  const rk_term *terms;
  int n_terms, width, size;
  double *x;         /* (size + 1) * width: the coordinates, point by point */
  double *nuggets;   /* size + 1 */
  double *cross;     /* size, or NULL: replaces the covariances of the target with the neighbours */
  double *weights;   /* output, size + 1: the last is `variance` */
  double *adjoint;   /* size + 1; overwritten */
  double *gradient;  /* incremented: each coordinate's log scale, then each term's log weight */
  double *workspace; /* RK_CONDITIONAL_TRIANGLES * rk_count_triangle_vectors(size) */
} rk_conditional_job;

enum { RK_CONDITIONAL_TRIANGLES = 5 };

/* The vectors in the packed lower triangle of S, padded to whole groups of a profile's argument. */
static inline size_t rk_count_triangle_vectors(int size) {
  const size_t group = 8, count = ((size_t)size + 1) * ((size_t)size + 2) / 2;
  return (count + group - 1) / group * group;
}

#endif
