/* The table of back ends. `problem` comes from build_backend() in R, and names one of its rows. */
#include "additive/weighted_additive.h"
#include "bridge/bridge.h"
#include "ridge/vecchia.h"

#include <string.h>

rk_spline_design as_spline_design(SEXP x, SEXP order) {
  const int n = Rf_length(order);
  require(n > 0, "order");
  return (rk_spline_design){.x = as_doubles(x, n), .order = as_indices(order, n, n)};
}

rk_direct_design as_direct_design(SEXP problem) {
  const rk_matrix x = as_matrix(get_element(problem, "x"));
  const int structure = as_count(get_element(problem, "structure"));
  const int threads = as_count(get_element(problem, "threads"));
  require(structure <= RK_UNCHECKED, "kernel structure");
  return (rk_direct_design){.kernel = as_kernel(get_element(problem, "kernel"), x.cols, threads),
                            .x = x,
                            .structure = (rk_kernel_structure)structure,
                            .min_rank = as_count(get_element(problem, "min_rank")),
                            .max_bytes = as_number(get_element(problem, "max_memory"))};
}

static rk_ridge *as_direct_ridge(SEXP problem, rk_null_space null) {
  return &rk_new_direct(as_direct_design(problem), null)->ridge;
}

static rk_ridge *as_spline_ridge(SEXP problem, rk_null_space null) {
  rk_spline_design design =
      as_spline_design(get_element(problem, "x"), get_element(problem, "order"));
  design.weight = as_number(get_element(problem, "kernel_weight"));
  design.threads = as_count(get_element(problem, "threads"));
  require(null.rank >= 2, "null space");
  return rk_new_spline_ridge(design, null);
}

static rk_ridge *as_landmark_ridge(SEXP problem, rk_null_space null) {
  const rk_landmark_limits limits = {as_number(get_element(problem, "tolerance")),
                                     as_number(get_element(problem, "max_memory"))};
  return rk_new_landmark_ridge(as_features(problem), limits, null);
}

rk_ridge *as_iterative_ridge(SEXP problem, rk_null_space null) {
  const rk_iterative_design design = {
      .direct = as_direct_design(problem),
      .order = as_indices(get_element(problem, "shuffle"), null.n, null.n),
      .first_rank = as_count(get_element(problem, "first_rank")),
      .max_rank = as_count(get_element(problem, "max_rank")),
      .max_steps = as_count(get_element(problem, "max_steps")),
      .spare_bytes = as_number(get_element(problem, "spare_bytes")),
      .tolerance = as_number(get_element(problem, "tolerance")),
      .searches_globally = as_count(get_element(problem, "searches_globally")),
      .progress = as_progress(problem)};
  return rk_new_iterative_ridge(design, null);
}

static rk_ridge *as_additive_ridge(SEXP problem, rk_null_space null) {
  SEXP matrix = get_element(problem, "matrix");
  const double *bounds = as_doubles(get_element(problem, "spectrum_bounds"), 3);
  const rk_additive_design design = {.x = as_model_matrix(matrix),
                                     .dense_size = as_count(get_element(matrix, "dense_size")),
                                     .bandwidth = as_count(get_element(matrix, "bandwidth")),
                                     .penalty = as_matrix(get_element(problem, "penalty")),
                                     .log_determinant =
                                         as_number(get_element(problem, "log_determinant")),
                                     .spectrum_bounds = {bounds[0], bounds[1], bounds[2]}};
  require(design.x.rows == null.n && design.penalty.cols == design.x.cols &&
              design.dense_size <= design.x.cols,
          "basis");
  check_bordered_shape(&design.x,
                       (rk_bordered){.border = {.rows = design.dense_size, .cols = design.x.cols}});
  return rk_new_additive_ridge(design, null);
}

static const backend_entry BACKENDS[] = {
    {"additive", as_additive_ridge, rk_new_additive_solver, NULL},
    {"direct", as_direct_ridge, rk_new_direct_solver, as_direct_design},
    {"spline", as_spline_ridge, rk_new_spline_solver, NULL},
    {"landmark", as_landmark_ridge, rk_new_landmark_solver, NULL},
    {"iterative", as_iterative_ridge, rk_new_iterative_solver, NULL},
    {"vecchia", as_vecchia_ridge, rk_new_vecchia_solver, NULL},
};

const backend_entry *find_backend(SEXP problem) {
  const char *name = CHAR(Rf_asChar(get_element(problem, "backend")));
  for (size_t k = 0; k < sizeof BACKENDS / sizeof *BACKENDS; k++)
    if (strcmp(BACKENDS[k].name, name) == 0) return BACKENDS + k;
  abort_invalid("back end");
}

rk_status as_null_space(SEXP problem, rk_null_space *null) {
  const rk_matrix basis = as_matrix(get_element(problem, "null_basis"));
  const int n = basis.rows;
  require(n >= basis.cols && n > 0, "null space");
  require(Rf_nrows(get_element(problem, "x")) == n, "points");
  return rk_new_null_space(basis, as_doubles(get_element(problem, "weights"), n), null);
}

rk_status as_ridge(SEXP problem, rk_ridge **ridge) {
  rk_null_space null;
  const rk_status status = as_null_space(problem, &null);
  *ridge = find_backend(problem)->as_ridge(problem, null);
  return status;
}
