/* The .Call entries, and the conversions between R's values and the engine's structs.
 * R has checked the user's input. The checks here only keep a damaged object from crashing R. */
#ifndef RK_BRIDGE_H
#define RK_BRIDGE_H

#define R_NO_REMAP
#define STRICT_R_HEADERS
#include <Rinternals.h>

#include "additive/model_matrix.h"
#include "kernel/conditionals.h"
#include "optimize/path.h"
#include "ridge/direct.h"

SEXP ffi_compute_kernel_matrix(SEXP spec, SEXP x, SEXP z, SEXP threads);
SEXP ffi_apply_kernel(SEXP spec, SEXP x, SEXP z, SEXP v, SEXP threads);
SEXP ffi_apply_batch(SEXP job, SEXP shared, SEXP count, SEXP v, SEXP threads);
SEXP ffi_evaluate_hermite(SEXP knots, SEXP expansion, SEXP x, SEXP order, SEXP threads);
SEXP ffi_find_spline_knots(SEXP x, SEXP order);
SEXP ffi_fit_squared(SEXP problem, SEXP y, SEXP tuning);
SEXP ffi_fit_moments(SEXP moments, SEXP tuning);
SEXP ffi_compute_landmark_moments(SEXP problem, SEXP weights, SEXP vectors);
SEXP ffi_draw_pivots(SEXP sample, SEXP count);
SEXP ffi_factorize_semidefinite(SEXP gram, SEXP tolerance, SEXP threads);
SEXP ffi_invert_upper(SEXP upper, SEXP threads);
SEXP ffi_evaluate_block_likelihood(SEXP problem, SEXP multipliers, SEXP needs_gradient,
                                   SEXP workspace);
SEXP ffi_compute_leverages(SEXP problem, SEXP lambda);
SEXP ffi_evaluate_path(SEXP problem, SEXP spec, SEXP solve_options);
SEXP ffi_fit_path(SEXP problem, SEXP spec, SEXP solve_options);
SEXP ffi_evaluate_loss(SEXP spec, SEXP f);
SEXP ffi_compute_loss_curvature(SEXP spec, SEXP f, SEXP v);
SEXP ffi_estimate_baseline_hazard(SEXP list, SEXP link, SEXP weights);
SEXP ffi_factorize_shifted(SEXP sample, SEXP roots, SEXP shifts, SEXP lambda);
SEXP ffi_solve_iteratively(SEXP problem, SEXP weights, SEXP lambda, SEXP y);
SEXP ffi_compute_spline_variances(SEXP observed, SEXP functionals, SEXP linked);
SEXP ffi_solve_lower(SEXP lower, SEXP x, SEXP threads);
SEXP ffi_compute_symmetric_crossprod(SEXP left, SEXP right, SEXP threads);
SEXP ffi_apply_cholesky(SEXP covariance, SEXP jitter, SEXP x, SEXP threads);
SEXP ffi_compute_spline_chain(SEXP observed, SEXP functionals);
SEXP ffi_draw_spline_chain(SEXP list, SEXP normals);
SEXP ffi_compute_kernel_diagonal(SEXP spec, SEXP x, SEXP z);
SEXP ffi_factorize_kernel(SEXP sample, SEXP max_rank);
SEXP ffi_compute_eigenvalues(SEXP matrix);
SEXP ffi_estimate_eigenpair_bytes(SEXP n, SEXP count);
SEXP ffi_find_leading_eigenpairs(SEXP sample, SEXP job);
SEXP ffi_compute_mmd(SEXP sample, SEXP members);
SEXP ffi_compute_hsic(SEXP first, SEXP second, SEXP means, SEXP orders);
SEXP ffi_compute_low_rank_hsic(SEXP first, SEXP second, SEXP orders, SEXP threads);
SEXP ffi_evaluate_callback_path(SEXP method, SEXP solve_options);
SEXP ffi_order_maximin(SEXP points);
SEXP ffi_find_neighbors(SEXP points, SEXP queries, SEXP searches, SEXP threads);
SEXP ffi_compute_conditionals(SEXP job);
SEXP ffi_evaluate_vecchia_likelihood(SEXP problem, SEXP multipliers, SEXP needs_gradient);
SEXP ffi_factorize_sites(SEXP problem, SEXP weights, SEXP lambda, SEXP b);
SEXP ffi_apply_sparse_root(SEXP precision, SEXP x, SEXP operation);
SEXP ffi_compute_neighbor_covariances(SEXP spec, SEXP x, SEXP z, SEXP neighbors);
SEXP ffi_gather_neighbors(SEXP vectors, SEXP x);
SEXP ffi_scatter_neighbors(SEXP vectors, SEXP x, SEXP point_count);
SEXP ffi_compute_sparse_forms(SEXP precision, SEXP vectors, SEXP threads);
SEXP ffi_hash_rows(SEXP columns);
SEXP ffi_index_sites(SEXP matrices, SEXP inverse_resolution);
SEXP ffi_pool_sites(SEXP y, SEXP weights, SEXP sites, SEXP site_count);
SEXP ffi_summarise_columns(SEXP x);
SEXP ffi_count_exponents(SEXP x, SEXP center);
SEXP ffi_find_inlier_bounds(SEXP list, SEXP is_sample);
SEXP ffi_order(SEXP x);
SEXP ffi_has_non_finite(SEXP list);
SEXP ffi_copy_columns(SEXP x);
SEXP ffi_find_invalid_field(SEXP value, SEXP schema);
SEXP ffi_compute_phases(SEXP x, SEXP periods);
SEXP ffi_transform_columns(SEXP x, SEXP index, SEXP transform, SEXP shape, SEXP is_derivative);
SEXP ffi_apply_model_matrix(SEXP x, SEXP coefficients);
SEXP ffi_compute_model_moments(SEXP x, SEXP weights, SEXP vectors);
SEXP ffi_compute_row_variances(SEXP x, SEXP covariance);
SEXP ffi_factorize_bordered(SEXP information, SEXP penalty, SEXP threads);
SEXP ffi_solve_bordered(SEXP factor, SEXP vectors, SEXP threads);
SEXP ffi_invert_bordered(SEXP factor, SEXP information, SEXP threads);
SEXP ffi_multiply_matrices(SEXP a, SEXP b, SEXP threads);
SEXP ffi_summarise_bins(SEXP values, SEXP bins, SEXP weights, SEXP vector);
SEXP ffi_build_null_matrix(SEXP values, SEXP space, SEXP user, SEXP columns);
SEXP ffi_find_column_ranges(SEXP values);
SEXP ffi_list_instruction_sets(void);
SEXP ffi_use_instruction_set(SEXP name);

/* Signals an R error that names `what` as invalid. */
NORET void abort_invalid(const char *what);

static inline void require(bool condition, const char *what) {
  if (!condition) abort_invalid(what);
}

/* As R_alloc(bytes, 1), but a failure is the package's classed error. */
char *allocate_large_block(size_t bytes);

/* The named element of a list, or R_NilValue. */
SEXP get_element(SEXP list, const char *name);

/* The writable data of a vector. From R 4.5, REAL() and INTEGER() of an empty vector return an
 * invalid pointer, which is undefined even in a memcpy() of 0 bytes. These, and every conversion
 * below, return a valid one. Call REAL() and INTEGER() only to index an element. */
double *get_doubles(SEXP vector);
int *get_integers(SEXP vector);

int as_count(SEXP value);
double as_number(SEXP value);
double *as_doubles(SEXP values, R_xlen_t length);

/* Integers from 1 to `max_index`. */
const int *as_indices(SEXP values, int length, int max_index);

/* A vector is one column. */
rk_matrix as_matrix(SEXP values);

SEXP new_vector(size_t length, const double *values);
SEXP new_matrix(int rows, int cols);

/* Put a new numeric vector in a protected list. */
double *add_vector(SEXP list, int index, R_xlen_t length);

/* `spec` comes from new_kernel_spec() in R; `width` is the number of coordinates of a point. */
rk_kernel as_kernel(SEXP spec, int width, int threads);

/* `sample` comes from new_kernel_operator() in R. */
rk_sample as_sample(SEXP sample);

/* `x` comes from new_sparse_matrix() in R. The second checks that each of its blocks lies in the
 * dense part of `a`, or is its band. */
rk_model_matrix as_model_matrix(SEXP x);
void check_bordered_shape(const rk_model_matrix *x, rk_bordered a);

/* `neighbors` comes from ffi_find_neighbors(), and indexes `point_count` points. */
rk_neighbor_sets as_neighbor_sets(SEXP neighbors, int point_count);

/* A row of the table in backend.c. */
typedef struct {
  const char *name;                                        /* as in `problem$backend` */
  rk_ridge *(*as_ridge)(SEXP problem, rk_null_space null); /* for squared loss */
  rk_solver_constructor new_solver;                 /* for every other loss, from that ridge */
  rk_direct_design (*as_dual_design)(SEXP problem); /* NULL if the dual solver may not replace it */
} backend_entry;

/* `problem` comes from build_backend() in R. */
const backend_entry *find_backend(SEXP problem);
rk_status as_null_space(SEXP problem, rk_null_space *null);
rk_direct_design as_direct_design(SEXP problem);
rk_ridge *as_iterative_ridge(SEXP problem, rk_null_space null);
rk_ridge *as_vecchia_ridge(SEXP problem, rk_null_space null);
rk_reporter as_progress(SEXP problem);
rk_features as_features(SEXP problem);
rk_status as_ridge(SEXP problem, rk_ridge **ridge);

/* `order` sorts the vector `x`. */
rk_spline_design as_spline_design(SEXP x, SEXP order);

/* `adjustment` comes from new_criterion_adjustment() in R, or is NULL for none. */
rk_criterion_adjustment as_adjustment(SEXP adjustment, int response);

/* The list that R gets for one function, with the arrays of `solution` pointing into it. */
SEXP new_result(int n, int rank, size_t expansion_size, rk_solution *solution);

/* The list from which check_solver_status() in R writes an error message. */
SEXP new_failure(rk_status status, const rk_ridge *ridge, double max_df);

/* Of a loss on n rows. Folds and rows come back counted from 0. */
bool is_piecewise(SEXP spec);
rk_piecewise as_piecewise(SEXP spec);
rk_loss *as_loss(SEXP spec, int n);
const rk_subproblem *as_subproblems(SEXP spec, int n, int *count);
const int *as_folds(SEXP folds, int n, int *count);

/* `solve_options` comes from new_solve_options() in R. as_path_options() gives a path with its
 * criterion and options. evaluate_options() evaluates its lambdas, or searches if it has none. */
rk_path as_path_options(SEXP solve_options, SEXP spec);
void evaluate_options(SEXP solve_options, rk_path *path);

/* A list of columns, with a row for each path point. */
SEXP new_path_table(const rk_path_point *points, int count);

#endif
