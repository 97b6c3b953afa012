/* The nearest-neighbour (Vecchia) back end. The kernel matrix of the distinct points, or sites, is
 * replaced by the inverse of a sparse precision matrix Q, which depends on neither the weights nor
 * lambda. Conjugate gradients solve with W + lambda Q, preconditioned by its incomplete Cholesky
 * factor, which also gives the log determinant and the hat values. The expansion is g at the sites.
 */
#ifndef RK_VECCHIA_H
#define RK_VECCHIA_H

#include "ridge/sparse_precision.h"
#include "ridge/weighted_solver.h"

typedef struct {
  rk_sparse_precision precision;
  const int *sites;     /* each row's site, from 1 */
  double mean_variance; /* the mean of the kernel's diagonal */
  int max_steps;        /* of conjugate gradients */
  double lambda_guess;  /* where a search starts; 0 if there is none */
  bool accepts_guess;   /* whether the guess already minimises the criterion */
} rk_vecchia_design;

rk_ridge *rk_new_vecchia_ridge(rk_vecchia_design design, rk_null_space null);
rk_status rk_new_vecchia_solver(rk_ridge *ridge, rk_solver_limits limits, rk_weighted_solver **out);

/* The system (W + lambda Q) g = b on the sites. */
typedef struct {
  const rk_vecchia_design *design;
  double *weights, lambda;    /* each site's total weight */
  rk_sparse_precision factor; /* of the preconditioner */
} rk_site_system;

/* Sum the `weights` of `row_count` rows by site, and factorise into the arrays of `system`. */
void rk_factor_site_system(rk_site_system *system, int row_count, const double *weights);

/* Sum `b` of `row_count` rows by site, and solve. Returns the iteration count, or -1 at
 * `max_steps`. */
int rk_solve_site_system(const rk_site_system *system, int row_count, const double *b, double *g);

#endif
