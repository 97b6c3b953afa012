/* A wide vector passed by value, which on Windows faults without simd/unaligned.h. It shows that
 * the workaround works, and that the stack's alignments in main.c would expose its absence. */
#include "check.h"

#ifdef RK_HAS_WIDE_VECTORS
#include "simd/unaligned.h"

typedef double wide_vector __attribute__((vector_size(4 * sizeof(double))));

static __attribute__((target("avx2"), noipa)) wide_vector square_lanes(wide_vector x) {
  return x * x;
}

static __attribute__((target("avx2"), noipa)) double square_last_lane(double x) {
  return square_lanes((wide_vector){0, 0, 0, x})[3];
}
#endif

void check_by_value(fixture *t) {
  if (t->simd == &rk_simd_base) return;
#ifdef RK_HAS_WIDE_VECTORS
  expect_near(t, "a vector passed by value", square_last_lane(3), 9, 0);
#endif
}
