/* The data of the interior point's vector loops. optimize/interior.h states the method. */
#ifndef RK_SIMD_INTERIOR_H
#define RK_SIMD_INTERIOR_H

#include "simd/kalman.h"

typedef double rk_lanes[RK_MAX_LANES];

/* One breakpoint of each of RK_MAX_LANES consecutive rows. Those of weight 0 never change. */
typedef struct {
  rk_lanes weight, target, lower;    /* the slope s lies in [lower, lower + 1] */
  rk_lanes lower_slack, upper_slack; /* s - lower and lower + 1 - s */
  rk_lanes p, q;                     /* the positive and negative parts of the residual */
  rk_lanes scaling;                  /* D in interior_body.h */
  rk_lanes dp, dq, ds; /* the steps; or intermediate terms, from reduce_system() until recovered */
} rk_breakpoint_block;

typedef struct {
  int n, sides;                /* rows, and breakpoints per row */
  rk_breakpoint_block *blocks; /* by group of rows, then by side */
} rk_breakpoints;

/* The arguments of reduce_system(). Each array has an entry for each row. */
typedef struct {
  const double *values, *alphas; /* of the current function */
  double *b;                     /* the right-hand side on return */
  double *weights;               /* for the predictor, W on return; NULL for the corrector */
  double lambda;
  double min_inverse_weight, proximal_weight; /* added to 1 / D and to D; predictor only */
  double mu, corrector_weight;                /* corrector only */
} rk_reduction_job;

typedef struct {
  double inverse_max_length; /* 1 / the longest step that keeps p, q and the slacks positive */
  double second_order_gap;   /* the coefficient of length^2 in the gap after a step */
  double loss;               /* after a step of length 1 */
} rk_step_summary;

typedef struct {
  double gap; /* the complementarity gap: the sum of weight (p upper_slack + q lower_slack) */
  double loss;
} rk_interior_sums;

#endif
