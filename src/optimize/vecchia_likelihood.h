/* Vecchia's approximation of the restricted likelihood, with its gradient in the kernel's
 * parameters. The density of the response is the product of each row's conditional on its nearest
 * predecessors, so it is exact if those are all the predecessors. */
#ifndef RK_VECCHIA_LIKELIHOOD_H
#define RK_VECCHIA_LIKELIHOOD_H

#include "kernel/conditionals.h"
#include "optimize/block_likelihood.h"

/* The rows whose conditionals are evaluated. If they are a sample, each stands for several rows. */
typedef struct {
  rk_neighbor_sets sets;
  const int *rows;              /* sets.count, from 1 */
  const double *multiplicities; /* sets.count */
} rk_vecchia_terms;

/* As rk_evaluate_block_likelihood(), for a problem with one block and no external base kernel. The
 * block's outputs are not written. */
double rk_evaluate_vecchia_likelihood(const rk_block_problem *problem, rk_vecchia_terms terms,
                                      double *gradient);

#endif
