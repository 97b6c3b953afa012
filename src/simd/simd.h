/* The routines that are compiled once per instruction set, and run-time dispatch among them.
 * All are safe to call from any thread. A file named *_body.h holds definitions, and is included
 * once for each instruction set. */
#ifndef RK_SIMD_H
#define RK_SIMD_H

#include "simd/band.h"
#include "simd/conditional.h"
#include "simd/interior.h"
#include "simd/kalman.h"
#include "simd/product.h"
#include "simd/runs.h"
#include "simd/smo.h"
#include "simd/subsets.h"
#include "simd/tile.h"

/* On Windows, GCC is limited to 128-bit vectors in two cases. Before version 10 (Rtools40) it may
 * describe AVX-512's registers in a way that the assembler rejects (GCC bug 65782). Without
 * optimisation it stops with an internal error on wide vectors of reduced alignment. */
#if defined(__x86_64__) &&                                                                         \
    (!defined(_WIN32) || defined(__clang__) || (__GNUC__ >= 10 && defined(__OPTIMIZE__)))
#define RK_HAS_WIDE_VECTORS
#endif

/* The dispatch table of one instruction set. */
typedef struct {
  const char *name;
  int lanes; /* doubles in a vector */

  /* Kernel values; see tile.h. */
  const rk_profile *profiles; /* terminated by a NULL name */
  void (*compute_tile)(const rk_tile_job *job);
  void (*add_tile_gradient)(const rk_tile_job *job);

  /* Conditionals on sets of neighbours; see conditional.h. */
  void (*compute_conditional)(const rk_conditional_job *job);
  void (*add_conditional_gradient)(const rk_conditional_job *job);

  /* Linear algebra for threads, which must not call BLAS. */
  void (*add_product)(const rk_product_job *job);
  /* out += matrix[, index] v, or its first `count` columns if `index` is NULL. */
  void (*combine_columns)(size_t n, const double *matrix, size_t stride, int count,
                          const int *index, const double *v, double *out);
  double (*dot)(size_t n, const double *x, const double *y);
  /* A Givens rotation: (x, y) = (cosine x + sine y, cosine y - sine x). */
  void (*rotate)(size_t n, double cosine, double sine, double *x, double *y);
  rk_subset_adder *add_subsets;
  void (*sum_band)(const rk_band_job *job);

  /* The cubic spline's Kalman filter and smoother; see kalman.h. q has 1 / lambda for each lane.
   * The smoother passes every knot's output to `visit`, from left to right. */
  void (*filter)(const rk_knot_data *knots, const double *q, double *workspace,
                 rk_filter_sums *sums);
  void (*smooth)(const rk_knot_data *knots, const double *q, double *workspace,
                 rk_knot_visitor *visit, void *context);
  rk_single_smoother *smooth_single;

  /* Sparse rows; see runs.h. The first writes the runs of the B-splines at x. The second sets
   * M += A' diag(weights) B, and the third adds `factor` times the diagonal of A M B' to `out`. */
  void (*evaluate_splines)(rk_spline_basis basis, int rows, const double *x, int *starts,
                           double *values);
  void (*add_run_products)(const rk_run_pair *pair, const double *weights);
  void (*add_run_forms)(const rk_run_pair *pair, double factor, double *out);

  /* SMO; see smo.h. k_up and k_down are columns of K. The first sets
   * residual -= step (k_up - k_down), and returns the new maximal violating pair. The second
   * returns the j that maximises violation(up, j)^2 / max(K_up,up + K_jj - 2 K_up,j,
   * min_curvature). */
  rk_violating_pair (*update_residuals)(const rk_smo_state *smo, double step, const double *k_up,
                                        const double *k_down);
  int (*select_second_order)(const rk_smo_state *smo, int up, const double *k_up,
                             double min_curvature);

  /* The interior point's passes, in the order of a step; see interior_body.h. */
  void (*reduce_system)(rk_breakpoints points, const rk_reduction_job *job);
  rk_step_summary (*recover_steps)(rk_breakpoints points, const double *values, const double *step);
  rk_interior_sums (*apply_steps)(rk_breakpoints points, double length, double max_decrease,
                                  const double *values);
} rk_simd;

enum { RK_MAX_INSTRUCTION_SETS = 3 };

/* Fill `sets` with the instruction sets that this processor supports, narrowest first, and return
 * their count. */
int rk_simd_list_available(const rk_simd *sets[RK_MAX_INSTRUCTION_SETS]);

void rk_simd_use(const rk_simd *set);
void rk_simd_use_widest(void);
const rk_simd *rk_simd_get_current(void);

/* The set's profile of that name, or NULL. */
const rk_profile *rk_find_profile(const rk_simd *set, const char *name);

rk_single_smoother rk_smooth_single_base, rk_smooth_single_fma;
extern const rk_simd rk_simd_base, rk_simd_avx2, rk_simd_avx512;

#endif
