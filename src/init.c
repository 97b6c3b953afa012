#include "bridge/bridge.h"
#include "simd/simd.h"

#include <R_ext/Rdynload.h>
#include <R_ext/Visibility.h>

/* Going by way of void (*)(void) tells the compiler that the change of type is meant. */
#define ENTRY(name, arguments)                                                                     \
  { #name, (DL_FUNC)(void (*)(void))(name), arguments }

static const R_CallMethodDef entries[] = {
    ENTRY(ffi_apply_batch, 5),
    ENTRY(ffi_summarise_columns, 1),
    ENTRY(ffi_count_exponents, 2),
    ENTRY(ffi_find_inlier_bounds, 2),
    ENTRY(ffi_copy_columns, 1),
    ENTRY(ffi_evaluate_block_likelihood, 4),
    ENTRY(ffi_evaluate_hermite, 5),
    ENTRY(ffi_draw_pivots, 2),
    ENTRY(ffi_estimate_eigenpair_bytes, 2),
    ENTRY(ffi_compute_eigenvalues, 1),
    ENTRY(ffi_find_invalid_field, 2),
    ENTRY(ffi_fit_moments, 2),
    ENTRY(ffi_fit_path, 3),
    ENTRY(ffi_fit_squared, 3),
    ENTRY(ffi_evaluate_callback_path, 2),
    ENTRY(ffi_has_non_finite, 1),
    ENTRY(ffi_compute_hsic, 4),
    ENTRY(ffi_compute_low_rank_hsic, 4),
    ENTRY(ffi_index_sites, 2),
    ENTRY(ffi_list_instruction_sets, 0),
    ENTRY(ffi_solve_iteratively, 4),
    ENTRY(ffi_apply_kernel, 5),
    ENTRY(ffi_compute_kernel_diagonal, 3),
    ENTRY(ffi_factorize_kernel, 2),
    ENTRY(ffi_compute_kernel_matrix, 4),
    ENTRY(ffi_compute_landmark_moments, 3),
    ENTRY(ffi_compute_leverages, 2),
    ENTRY(ffi_compute_loss_curvature, 3),
    ENTRY(ffi_estimate_baseline_hazard, 3),
    ENTRY(ffi_evaluate_loss, 2),
    ENTRY(ffi_compute_mmd, 2),
    ENTRY(ffi_order, 1),
    ENTRY(ffi_compute_phases, 2),
    ENTRY(ffi_pool_sites, 4),
    ENTRY(ffi_order_maximin, 1),
    ENTRY(ffi_find_neighbors, 4),
    ENTRY(ffi_compute_conditionals, 1),
    ENTRY(ffi_evaluate_vecchia_likelihood, 3),
    ENTRY(ffi_factorize_sites, 4),
    ENTRY(ffi_apply_sparse_root, 3),
    ENTRY(ffi_compute_neighbor_covariances, 4),
    ENTRY(ffi_gather_neighbors, 2),
    ENTRY(ffi_scatter_neighbors, 3),
    ENTRY(ffi_compute_sparse_forms, 3),
    ENTRY(ffi_hash_rows, 1),
    ENTRY(ffi_evaluate_path, 3),
    ENTRY(ffi_factorize_semidefinite, 3),
    ENTRY(ffi_invert_upper, 2),
    ENTRY(ffi_factorize_shifted, 4),
    ENTRY(ffi_find_spline_knots, 2),
    ENTRY(ffi_compute_spline_variances, 3),
    ENTRY(ffi_solve_lower, 3),
    ENTRY(ffi_compute_symmetric_crossprod, 3),
    ENTRY(ffi_apply_cholesky, 4),
    ENTRY(ffi_compute_spline_chain, 2),
    ENTRY(ffi_draw_spline_chain, 2),
    ENTRY(ffi_find_leading_eigenpairs, 2),
    ENTRY(ffi_transform_columns, 5),
    ENTRY(ffi_use_instruction_set, 1),
    ENTRY(ffi_apply_model_matrix, 2),
    ENTRY(ffi_compute_model_moments, 3),
    ENTRY(ffi_compute_row_variances, 2),
    ENTRY(ffi_factorize_bordered, 3),
    ENTRY(ffi_solve_bordered, 3),
    ENTRY(ffi_invert_bordered, 3),
    ENTRY(ffi_multiply_matrices, 3),
    ENTRY(ffi_summarise_bins, 4),
    ENTRY(ffi_build_null_matrix, 4),
    ENTRY(ffi_find_column_ranges, 1),
    {NULL, NULL, 0},
};

attribute_visible void R_init_representer(DllInfo *dll);

void R_init_representer(DllInfo *dll) {
  R_registerRoutines(dll, NULL, entries, NULL, NULL);
  R_useDynamicSymbols(dll, FALSE);
  R_forceSymbols(dll, TRUE);
  rk_set_large_allocator(allocate_large_block);
  rk_simd_use_widest();
}
