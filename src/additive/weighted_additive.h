/* The weighted solver of an additive model with fixed ratios of variances. Coefficients c give the
 * values X c and the squared norm c'S c, and solve (X'W X + lambda S) c = X'b. */
#ifndef RK_WEIGHTED_ADDITIVE_H
#define RK_WEIGHTED_ADDITIVE_H

#include "additive/model_matrix.h"
#include "ridge/weighted_solver.h"

typedef struct {
  rk_model_matrix x;         /* without the null space's columns */
  int dense_size, bandwidth; /* the shape of X'X as an rk_bordered */
  rk_matrix penalty;         /* S, positive definite, as in rk_bordered_add_penalty() */
  double log_determinant;    /* of S */
  rk_spectrum_bounds spectrum_bounds;
} rk_additive_design;

/* A back end that has no `methods`, and serves only rk_new_additive_solver(). Its expansion is c.
 */
rk_ridge *rk_new_additive_ridge(rk_additive_design design, rk_null_space null);

rk_status rk_new_additive_solver(rk_ridge *ridge, rk_solver_limits limits,
                                 rk_weighted_solver **out);

#endif
