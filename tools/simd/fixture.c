/* Random inputs and comparisons. */
#include "check.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { GUARD = 2 * RK_POINT_BLOCK, MAX_PRINTED_FAILURES = 5 };

/* Arithmetic would make this signalling NaN quiet, so even adding to a guard changes its bits. */
static const uint64_t GUARD_BITS = UINT64_C(0x7ff0000000000001);

/* A linear congruential generator, so that every system draws the same numbers. */
double draw_uniform(fixture *t, double low, double high) {
  t->seed = t->seed * UINT64_C(6364136223846793005) + 1;
  return low + (high - low) * ((double)(t->seed >> 11) * 0x1p-53);
}

double *new_filled_array(fixture *t, size_t count, double value) {
  size_t start = t->array_count > 0 ? t->ends[t->array_count - 1] + GUARD : 0;
  if ((uintptr_t)(t->pool + start) % (2 * sizeof(double)) == 0) start++;
  assert(t->array_count < MAX_ARRAYS && start + count + GUARD <= POOL_SIZE);
  t->ends[t->array_count++] = start + count;
  double *array = t->pool + start;
  for (size_t i = 0; i < count; i++) array[i] = value;
  for (int i = 0; i < GUARD; i++) memcpy(array + count + i, &GUARD_BITS, sizeof GUARD_BITS);
  return array;
}

double *new_random_array(fixture *t, size_t count, double low, double high) {
  double *array = new_filled_array(t, count, 0);
  for (size_t i = 0; i < count; i++) array[i] = draw_uniform(t, low, high);
  return array;
}

double *copy_array(fixture *t, size_t count, const double *source) {
  return memcpy(new_filled_array(t, count, 0), source, count * sizeof(double));
}

void release_arrays(fixture *t, const char *label) {
  for (int k = 0; k < t->array_count; k++) {
    uint64_t guard[GUARD];
    memcpy(guard, t->pool + t->ends[k], sizeof guard);
    bool intact = true;
    for (int i = 0; i < GUARD; i++) intact = intact && guard[i] == GUARD_BITS;
    if (!intact && t->failures++ < MAX_PRINTED_FAILURES)
      (void)fprintf(stderr, "%s, %s: wrote beyond array %d\n", t->simd->name, label, k);
  }
  t->array_count = 0;
}

void expect_within(fixture *t, const char *label, double actual, double expected, double error) {
  t->comparisons++;
  if (!(fabs(actual - expected) <= error) && t->failures++ < MAX_PRINTED_FAILURES)
    (void)fprintf(stderr, "%s, %s: got %.17g, expected %.17g\n", t->simd->name, label, actual,
                  expected);
}

void expect_near(fixture *t, const char *label, double actual, double expected, double tolerance) {
  expect_within(t, label, actual, expected, tolerance * (1 + fabs(expected)));
}

void expect_all_near(fixture *t, const char *label, size_t count, const double *actual,
                     const double *expected, double tolerance) {
  for (size_t i = 0; i < count; i++) expect_near(t, label, actual[i], expected[i], tolerance);
}
