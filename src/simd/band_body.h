/* The sums of band.h, from the L D L' factorization of s I + S / lambda at s = 1. The trace and the
 * squared norm are the derivatives in s of the log determinant and of minus the quadratic form, so
 * forward differentiation gives all four in one pass that stores only a window of the matrix. */
#include "simd/band.h"
#include "simd/vector.h"

typedef struct {
  vec value, derivative;
} dual_number;

/* The Schur complement on the next RK_BANDWIDTH + 1 rows: its lower triangle, packed by rows, and
 * the right-hand side. Rows outside the matrix are those of the identity, and add to no sum. */
enum { WINDOW_LAST_ROW = RK_BANDWIDTH * (RK_BANDWIDTH + 1) / 2 };
typedef struct {
  dual_number lower[WINDOW_LAST_ROW + RK_BANDWIDTH + 1], z[RK_BANDWIDTH + 1];
} __attribute__((aligned(sizeof(vec)))) band_window;

/* c - a b */
RK_INLINE dual_number subtract_dual_product(dual_number c, dual_number a, dual_number b) {
  return (dual_number){c.value - a.value * b.value,
                       c.derivative - a.derivative * b.value - a.value * b.derivative};
}

/* a / b, given 1 / b.value. */
RK_INLINE dual_number divide_dual(dual_number a, dual_number b, vec inverse) {
  const vec quotient = a.value * inverse;
  return (dual_number){quotient, (a.derivative - quotient * b.derivative) * inverse};
}

RK_INLINE void load_band_row(const rk_band_job *job, int row, vec scale, band_window *window) {
  const bool is_inside = row < job->n;
  dual_number *last = window->lower + WINDOW_LAST_ROW + RK_BANDWIDTH;
  for (int k = 0; k <= RK_BANDWIDTH; k++) {
    const double entry =
        is_inside && k <= row ? job->entries[k + (size_t)(row - k) * (RK_BANDWIDTH + 1)] : 0;
    last[-k] = (dual_number){entry * scale, vec_all(0)};
  }
  *last = (dual_number){last->value + 1, vec_all(is_inside)};
  window->z[RK_BANDWIDTH] = (dual_number){vec_all(is_inside ? job->z[row] : 0), vec_all(0)};
}

/* Eliminate the window's first row, whose pivot has this inverse, and move the others up. */
RK_INLINE void eliminate_band_row(band_window *window, vec inverse) {
  const dual_number pivot = window->lower[0], z = window->z[0];
  dual_number column[RK_BANDWIDTH] __attribute__((aligned(sizeof(vec))));
  dual_number *target = window->lower;
  for (int i = 0; i < RK_BANDWIDTH; target += ++i) {
    const dual_number *source = target + i + 1;
    column[i] = source[0];
    const dual_number multiplier = divide_dual(source[0], pivot, inverse);
    for (int j = 0; j <= i; j++)
      target[j] = subtract_dual_product(source[j + 1], multiplier, column[j]);
    window->z[i] = subtract_dual_product(window->z[i + 1], multiplier, z);
  }
}

static RK_TARGET void sum_band(const rk_band_job *job) {
  band_window window = {0};
  for (int i = 0; i < RK_BANDWIDTH; i++) window.lower[i * (i + 3) / 2].value = vec_all(1);
  vec scale = {0}, trace = {0}, log_determinant = {0};
  for (int lane = 0; lane < job->count; lane++) scale[lane] = 1 / job->lambdas[lane];
  dual_number minus_form = {0};
  vec_bits is_definite = ~(vec_bits){0};
  for (int row = 0; row < job->n + RK_BANDWIDTH; row++) {
    load_band_row(job, row, scale, &window);
    const dual_number pivot = window.lower[0], z = window.z[0];
    const vec inverse = 1 / pivot.value;
    is_definite &= (vec_bits)(pivot.value > 0);
    trace += pivot.derivative * inverse;
    log_determinant += vec_log(pivot.value);
    minus_form = subtract_dual_product(minus_form, divide_dual(z, pivot, inverse), z);
    eliminate_band_row(&window, inverse);
  }
  for (int lane = 0; lane < job->count; lane++)
    job->out[lane] = (rk_band_sums){trace[lane], log_determinant[lane], -minus_form.value[lane],
                                    minus_form.derivative[lane], is_definite[lane] != 0};
}
