/* The composite restricted likelihood that treats blocks of rows as independent, with its gradient
 * in the kernel's parameters. The blocks run in parallel, and their sums are reduced in a fixed
 * order, so the result does not depend on the thread count. */
#ifndef RK_BLOCK_LIKELIHOOD_H
#define RK_BLOCK_LIKELIHOOD_H

#include "optimize/criterion.h"

/* A block of n rows, with the weights W and the null space N. */
typedef struct {
  rk_matrix x;                /* a point in each row */
  const double *sqrt_weights; /* n */
  rk_matrix basis;            /* Q, orthonormal columns that span W^1/2 N */
  rk_matrix response;         /* Z = (I - Q Q') W^1/2 Y, with a column for each response */
  const double *external;     /* n columns for each external base kernel, padded as a tile's are */
  rk_matrix residuals;        /* output, shaped as Z: the weighted residuals */
  double *one_minus_leverage; /* output, n */
} rk_block;

typedef struct {
  rk_kernel kernel;       /* divided by lambda */
  const rk_block *blocks; /* of equal size */
  int block_count;
  const rk_criterion_adjustment *adjustments; /* by response; they differ only in `prior_rss` */
} rk_block_problem;

/* The number of doubles in the workspace. */
size_t rk_count_block_workspace(const rk_block_problem *problem);

/* The mean over the responses of REML as a log variance, with any prior on the noise fraction. Each
 * response has one noise variance for all blocks.
 *   gradient   the derivatives in each coordinate's log scale, then in each term's log weight;
 *              NULL to skip them
 * Where a block is not positive definite, the value is +Inf and no output is valid. */
double rk_evaluate_block_likelihood(const rk_block_problem *problem, double *workspace,
                                    double *gradient);

#endif
