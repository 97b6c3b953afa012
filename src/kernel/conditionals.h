/* The Gaussian conditionals of many targets, each on its own few neighbours among some points, by
 * the routines of simd/conditional.h. Results do not depend on the number of threads. */
#ifndef RK_CONDITIONALS_H
#define RK_CONDITIONALS_H

#include "kernel/kernel.h"

/* Target i has the neighbours indices[i * size + a], which end at the first -1. */
typedef struct {
  const int *indices;
  int size, count;
} rk_neighbor_sets;

static inline const int *rk_get_neighbors(rk_neighbor_sets sets, int target) {
  return sets.indices + (size_t)target * sets.size;
}

/* The covariance is the kernel, which has no external base kernel, plus independent nuggets. */
typedef struct {
  rk_kernel kernel;
  rk_neighbor_sets sets;
  rk_matrix x, targets;                   /* a point in each row */
  const double *nuggets, *target_nuggets; /* one for each of those rows */
  /* If not NULL, each target's covariances with its neighbours, laid out as sets.indices. The
   * variances are then meaningless. */
  const double *cross;
} rk_conditionals;

/* Receives a target's conditional, on any thread. `values` has the weights of its sets.size
 * neighbours and then its variance, at a `stride`. */
typedef void rk_conditional_visitor(void *context, int target, const double *values, int stride);

void rk_visit_conditionals(const rk_conditionals *conditionals, rk_conditional_visitor *visit,
                           void *context);

/* Store the weights, laid out as sets.indices and 0 where that is -1, and the variances. */
void rk_compute_conditionals(const rk_conditionals *conditionals, double *weights,
                             double *variances);

/* Writes to `adjoints`, on any thread, the derivatives of a function in a target's weights and
 * variance, laid out as the `values` of an rk_conditional_visitor. They are 0 on entry. */
typedef void rk_adjoint_source(void *context, int target, double *adjoints, int stride);

/* That function's derivatives in each coordinate's log scale, then in each term's log weight. */
void rk_differentiate_conditionals(const rk_conditionals *conditionals,
                                   rk_adjoint_source *write_adjoints, void *context,
                                   double *gradient);

#endif
