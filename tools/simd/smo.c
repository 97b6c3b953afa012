/* The vector loops of SMO, against scalar searches. */
#include "check.h"

#include <math.h>

/* The loops embed an index in the low 16 of a value's 52 mantissa bits. */
static const double ARGMAX_TOLERANCE = 0x1p-35;
static const double MIN_CURVATURE = 0.05;

static double compute_pair_gain(const rk_smo_state *smo, int up, int down, const double *column) {
  const double violation =
      smo->residual[up] + smo->up_offset[up] - smo->residual[down] - smo->down_offset[down];
  const double curvature = smo->diagonal[up] + smo->diagonal[down] - 2 * column[down];
  return violation > 0 ? violation * violation / fmax(curvature, MIN_CURVATURE) : 0;
}

/* A third of the variables cannot increase, and a third cannot decrease. `expected_up` has the
 * largest right derivative. */
static void check_selection(fixture *t, int n, int expected_up) {
  const rk_smo_state smo = {n, new_random_array(t, n, -1, 1), new_random_array(t, n, -1, 0),
                            new_random_array(t, n, 0, 1), new_random_array(t, n, 0.5, 1)};
  for (int i = 0; i + 2 < n; i += 3) {
    smo.up_offset[i] = -RK_HUGE;
    smo.down_offset[i + 1] = RK_HUGE;
  }
  smo.up_offset[expected_up] = 5;
  const double step = draw_uniform(t, 0, 1), *k_up = new_random_array(t, n, 0, 1),
               *k_down = new_random_array(t, n, 0, 1);
  double *residual = copy_array(t, n, smo.residual), min_gradient = INFINITY, max_gain = 0;
  for (int i = 0; i < n; i++) {
    residual[i] -= step * (k_up[i] - k_down[i]);
    min_gradient = fmin(min_gradient, residual[i] + smo.down_offset[i]);
  }
  const rk_violating_pair pair = t->simd->update_residuals(&smo, step, k_up, k_down);
  expect_all_near(t, "update_residuals: residual", n, smo.residual, residual, 1e-15);
  expect_near(t, "update_residuals: up", pair.up, expected_up, 0);
  expect_near(t, "update_residuals: down", residual[pair.down] + smo.down_offset[pair.down],
              min_gradient, ARGMAX_TOLERANCE);

  for (int i = 0; i < n; i++)
    max_gain = fmax(max_gain, compute_pair_gain(&smo, expected_up, i, k_up));
  const int selected = t->simd->select_second_order(&smo, expected_up, k_up, MIN_CURVATURE);
  expect_near(t, "select_second_order", compute_pair_gain(&smo, expected_up, selected, k_up),
              max_gain, ARGMAX_TOLERANCE);
  release_arrays(t, "update_residuals");
}

void check_smo(fixture *t) {
  for (int k = 0; k < RK_POINT_BLOCK; k++) {
    const int n = RK_POINT_BLOCK * (1 + k % 5);
    check_selection(t, n, n - 1 - k);
  }
  check_selection(t, RK_MAX_SMO_VARIABLES, RK_MAX_SMO_VARIABLES - 1);
}
