/* Selects the outer method for a loss, and the weighted solver that it calls.
 *
 * A smooth loss gets Newton's method. A piecewise-linear loss gets the interior point method, at a
 * cost of order n rank^2, unless the dual solver, at a cost of order n^2, applies and is cheaper.
 */
#include "optimize/path.h"
#include "ridge/direct.h"

#include <math.h>

/* The dual solver makes no factorisation that would reveal an indefinite kernel, so a user's kernel
 * is first factorised on this many rows. */
enum { CHECKED_ROWS = 1500 };

/* A pivoted Cholesky factorisation up to this rank has negligible cost. */
static const double SMALL_RANK = 40;

static rk_status check_semidefinite(rk_direct_design design, rk_null_space null) {
  const void *mark = rk_mark_memory();
  design.x.rows = null.n = null.basis.rows = rk_min(null.n, CHECKED_ROWS);
  design.max_bytes = INFINITY;
  rk_weighted_solver *unused = NULL;
  const rk_status status = rk_new_direct_solver(&rk_new_direct(design, null)->ridge,
                                                (rk_solver_limits){.allows_dense = true}, &unused);
  rk_release_memory(mark);
  return status;
}

static rk_status select_dual_method(rk_method_request request, double mean_weight, rk_path *path) {
  rk_direct_design design = *request.dual_design;
  if (design.structure == RK_UNCHECKED) {
    request.ridge->bytes_needed = (double)path->n * path->n * sizeof(double);
    design.max_bytes -= request.ridge->bytes_needed;
    const rk_status status =
        design.max_bytes < 0 ? RK_TOO_LARGE : check_semidefinite(design, request.ridge->null);
    if (status != RK_OK) return status;
  }
  int max_rows = 0;
  for (int k = 0; k < path->subproblem_count; k++)
    max_rows = rk_max(max_rows, path->subproblems[k].n);
  path->method = rk_new_dual_method(request.piecewise, design, max_rows, request.searches_lambda);
  path->method->curvature = mean_weight / request.piecewise.scale;
  return isfinite(path->method->spectrum_bounds.trace) ? RK_OK : RK_NOT_FINITE;
}

rk_status rk_select_method(rk_method_request request, rk_path *path) {
  rk_ridge *ridge = request.ridge;
  double weight = 0, rows = 0;
  for (int k = 0; k < path->subproblem_count; k++) {
    weight += rk_sum(path->subproblems[k].n, path->subproblems[k].weights);
    rows += path->subproblems[k].n;
  }
  /* The dual solver's null space is at most an intercept. */
  const bool allows_dual = !request.smooth && request.dual_design &&
                           ridge->null.rank == (request.piecewise.intercept != 0);
  const double break_even_rank =
      fmin(sqrt(rows), SMALL_RANK + sqrt(rows) / 3) / path->subproblem_count;
  const rk_solver_limits limits = {.max_rank = allows_dual ? (int)break_even_rank : path->n,
                                   .allows_dense = !allows_dual,
                                   .system_count = request.smooth ? request.smooth->blocks : 1};
  rk_weighted_solver *solver = rk_new_null_space_solver(ridge->null);
  const rk_status status = request.null_only ? RK_OK : request.new_solver(ridge, limits, &solver);
  if (status == RK_TOO_LARGE && allows_dual)
    return select_dual_method(request, weight / rows, path);
  if (status != RK_OK) return status;
  if (request.smooth) {
    path->method = rk_new_newton_method(request.smooth, solver, path->subproblems->weights);
    return path->method->curvature > 0 ? RK_OK : RK_OUTSIDE_DOMAIN;
  }
  path->method = rk_new_interior_method(request.piecewise, solver);
  path->method->curvature = weight / rows / request.piecewise.scale;
  return RK_OK;
}
