/* Compiles every routine for one instruction set, and defines its dispatch table. The including
 * file defines the macros of vector.h, and RK_TABLE, RK_TABLE_NAME and RK_SMOOTH_SINGLE. */
#include "simd/band_body.h"
#include "simd/column_body.h"
#include "simd/conditional_body.h"
#include "simd/interior_body.h"
#include "simd/kalman_body.h"
#include "simd/product_body.h"
#include "simd/profile_body.h"
#include "simd/runs_body.h"
#include "simd/smo_body.h"
#include "simd/subsets_body.h"
#include "simd/tile_body.h"
#include "simd/tile_gradient_body.h"

const rk_simd RK_TABLE = {
    .name = RK_TABLE_NAME,
    .lanes = RK_LANES,
    .profiles = PROFILES,
    .compute_tile = compute_tile,
    .add_tile_gradient = add_tile_gradient,
    .compute_conditional = compute_conditional,
    .add_conditional_gradient = add_conditional_gradient,
    .add_product = add_product,
    .combine_columns = combine_columns,
    .dot = dot,
    .rotate = rotate,
    .add_subsets = add_subsets,
    .sum_band = sum_band,
    .filter = filter,
    .smooth = smooth,
    .smooth_single = RK_SMOOTH_SINGLE,
    .evaluate_splines = evaluate_splines,
    .add_run_products = add_run_products,
    .add_run_forms = add_run_forms,
    .update_residuals = update_residuals,
    .select_second_order = select_second_order,
    .reduce_system = reduce_system,
    .recover_steps = recover_steps,
    .apply_steps = apply_steps,
};
