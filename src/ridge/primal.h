/* Ridge regression in the primal, on features F (n x rank), from cross products alone.
 *
 * With F and y residualised on N, let C = F'W F (the Schur complement of N'W N) and c = F'W y. The
 * coefficients solve (C + lambda I) theta = c. C is reduced to band form once, after which each
 * lambda is scored in O(rank). It has the nonzero eigenvalues of the matrix B of direct.h. */
#ifndef RK_PRIMAL_H
#define RK_PRIMAL_H

#include "dense/dense.h"
#include "ridge/ridge.h"

/* Lambda is raised to at least this multiple of `rounding_error`. */
static const double RK_MIN_SHIFT_FACTOR = 10;

typedef struct {
  int rank, threads;
  rk_matrix c;             /* C, until `band` overwrites it */
  rk_matrix null_factor;   /* L, from rk_factor_semidefinite() of N'W N */
  rk_matrix null_products; /* F'W N L^-T */
  rk_band band;
  double rounding_error, trace; /* the rounding error in C's eigenvalues, and their sum */
  double *rotated, total_ss;    /* c in the band's coordinates, and sum w y^2 */
} rk_primal;

/* `cross` is the lower triangle of X'W X for X = [N, F]; it is overwritten and becomes the result's
 * storage. Call rk_primal_factor() before loading, scoring or solving. */
rk_status rk_new_primal(rk_matrix cross, int null_rank, int threads, rk_primal *out);
void rk_primal_factor(rk_primal *primal);

/* Set a back end's bounds on the spectrum. */
void rk_primal_set_bounds(const rk_primal *primal, rk_ridge *ridge);

/* Load the right-hand side c, with total_ss = y'W y, for a y that is residualised on N. */
void rk_primal_load(rk_primal *primal, const double *c, double total_ss);

/* As rk_primal_load(), for any y. `products` is X'W y on entry, and (L^-1 N'W y, c) on return. */
void rk_primal_load_products(rk_primal *primal, double *products, double total_ss);

/* Reads only null->n and null->rank. */
rk_score rk_primal_score(const rk_primal *primal, const rk_null_space *null, double lambda);

/* Overwrite each column c with (C + lambda I)^-1 c. */
void rk_primal_solve(const rk_primal *primal, double lambda, rk_matrix c);

/* Whether lambda < lambda_min and C has an eigenvalue indistinguishable from rounding error. */
bool rk_primal_is_ill_conditioned(const rk_primal *primal, double lambda);

#endif
