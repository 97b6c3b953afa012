/* Block elimination of the null-space columns by their Schur complement, shared by all solvers. */
#include "ridge/weighted_solver.h"

#include <math.h>
#include <string.h>

/* If a null-space column separates the classes, its Schur pivot tends to 0 over the iterations. The
 * log determinant clamps each pivot at this fraction of the largest. */
static const double MIN_RELATIVE_PIVOT = 1e-8;

rk_weighted_system rk_new_weighted_system(const rk_weighted_solver *solver) {
  const int count = solver->null.rank - solver->null_columns_solved;
  return (rk_weighted_system){.solver = solver,
                              .weights = rk_allocate_doubles(solver->null.n),
                              .factorization = solver->methods->new_factorization(solver),
                              .null_residuals = rk_new_matrix((int)solver->size, count),
                              .schur = rk_new_matrix(count, count),
                              .beta = rk_allocate_doubles(count)};
}

/* With r_j the columns of `null_residuals`, the Schur complement is r_j'W r_k + lambda <r_j, r_k>.
 * Unlike the usual difference, this form does not cancel. */
rk_status rk_system_factor(rk_weighted_system *system) {
  const rk_weighted_solver *solver = system->solver;
  const rk_status status = solver->methods->factor(system);
  if (status != RK_OK) return status;
  const int n = solver->null.n, count = system->schur.cols;
  const void *mark = rk_mark_memory();
  double *b = rk_allocate_doubles(count > 0 ? n : 0);
  for (int j = 0; j < count; j++) {
    const double *column = rk_get_column(solver->null.basis, solver->null_columns_solved + j);
    for (int i = 0; i < n; i++) b[i] = -system->weights[i] * column[i];
    if (system->preconditioner_only)
      rk_clear_matrix(rk_get_block(system->null_residuals, 0, j, system->null_residuals.rows, 1));
    else if (solver->methods->solve_null_column)
      solver->methods->solve_null_column(system, solver->null_columns_solved + j, b,
                                         rk_get_column(system->null_residuals, j));
    else
      solver->methods->solve(system, b, rk_get_column(system->null_residuals, j));
    rk_poll_interrupt();
  }
  for (int j = 0; j < count; j++)
    for (int k = j; k < count; k++)
      rk_get_column(system->schur, j)[k] =
          system->lambda * solver->methods->inner_product(solver,
                                                          rk_get_column(system->null_residuals, j),
                                                          rk_get_column(system->null_residuals, k));
  for (int j = count - 1; j >= 0; j--) {
    double *values = rk_get_column(system->null_residuals, j);
    rk_axpy(n, 1, rk_get_column(solver->null.basis, solver->null_columns_solved + j), values);
    for (int k = j; k < count; k++)
      rk_get_column(system->schur, j)[k] +=
          rk_weighted_dot(n, system->weights, values, rk_get_column(system->null_residuals, k));
  }
  system->rank_deficient = rk_factor_semidefinite(system->schur);
  rk_release_memory(mark);
  return RK_OK;
}

void rk_system_solve(const rk_weighted_system *system, const double *b, double *function) {
  const rk_weighted_solver *solver = system->solver;
  const rk_matrix l = system->schur;
  solver->methods->solve(system, b, function);
  double *beta = system->beta;
  for (int j = 0; j < l.cols; j++)
    beta[j] = rk_inner_product(solver->null.n, rk_get_column(system->null_residuals, j), b);
  rk_whiten(l, beta);
  for (int j = l.cols - 1; j >= 0; j--) {
    for (int k = j + 1; k < l.cols; k++) beta[j] -= rk_get_column(l, j)[k] * beta[k];
    beta[j] /= rk_get_column(l, j)[j];
    rk_axpy(solver->size, beta[j], rk_get_column(system->null_residuals, j), function);
  }
}

double rk_system_compute_log_determinant(const rk_weighted_system *system) {
  const rk_matrix l = system->schur;
  double sum = system->solver->methods->compute_log_determinant(system), min_pivot = 0;
  for (int j = 0; j < l.cols; j++)
    if (isfinite(rk_get_column(l, j)[j]))
      min_pivot = fmax(min_pivot, sqrt(MIN_RELATIVE_PIVOT) * rk_get_column(l, j)[j]);
  for (int j = 0; j < l.cols; j++)
    sum += 2 * log(isfinite(rk_get_column(l, j)[j]) ? fmax(rk_get_column(l, j)[j], min_pivot)
                                                    : min_pivot);
  return sum;
}

void rk_system_compute_leverage(const rk_weighted_system *system, double *out) {
  system->solver->methods->compute_leverage(system, out);
  const void *mark = rk_mark_memory();
  double *row = rk_allocate_doubles(system->schur.cols);
  for (int i = 0; i < system->solver->null.n; i++) {
    for (int j = 0; j < system->schur.cols; j++)
      row[j] = rk_get_column(system->null_residuals, j)[i];
    out[i] += system->weights[i] * rk_whiten(system->schur, row);
  }
  rk_release_memory(mark);
}

rk_status rk_solver_compute_leverage(const rk_weighted_solver *solver, double lambda, double *out) {
  rk_weighted_system system = rk_new_weighted_system(solver);
  memcpy(system.weights, solver->null.weights, solver->null.n * sizeof(double));
  system.lambda = lambda;
  const rk_status status = rk_system_factor(&system);
  if (status == RK_OK) rk_system_compute_leverage(&system, out);
  return status;
}

double rk_dual_inner_product(const rk_weighted_solver *solver, const double *a, const double *b) {
  return rk_inner_product(solver->null.n, a + solver->null.n, b);
}

void rk_write_dual_solution(const rk_sample *sample, const rk_null_space *null,
                            const double *function, rk_solution *out) {
  const int n = null->n;
  memcpy(out->expansion, function + n, n * sizeof(double));
  rk_kernel_symmetric_apply(&sample->kernel, sample->x, rk_wrap_matrix(out->expansion, n, 1),
                            rk_wrap_matrix(out->fitted, n, 1));
  rk_add_null_space_fit(null, function, out);
}
