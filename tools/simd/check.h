/* A check of src/simd/ against scalar definitions. It needs no R, so it runs on any processor or
 * system that can be emulated; tools/check-ports.sh builds it. */
#ifndef CHECK_H
#define CHECK_H

#include "simd/simd.h"

#include <stdint.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

enum { POOL_SIZE = 1 << 19, MAX_ARRAYS = 64, MAX_BASE_KERNELS = 16 };

/* The state of one thread's run of the checks on one instruction set. */
typedef struct {
  const rk_simd *simd;
  uint64_t seed;
  int comparisons, failures;
  double *pool;            /* POOL_SIZE doubles, from which the arrays come */
  size_t ends[MAX_ARRAYS]; /* where each array ends and its guard starts */
  int array_count;
  rk_base_kernel base_kernels[MAX_BASE_KERNELS]; /* those of the tile's job */
} fixture;

double draw_uniform(fixture *t, double low, double high);

/* These allocate from the pool, misaligned for every vector width. A guard of NaNs follows each
 * array, so that a read past its end gives NaN, and release_arrays() reports a write to it. */
double *new_filled_array(fixture *t, size_t count, double value);
double *new_random_array(fixture *t, size_t count, double low, double high);
double *copy_array(fixture *t, size_t count, const double *source);
void release_arrays(fixture *t, const char *label);

/* Count a failure unless `actual` is within `error` of `expected`. */
void expect_within(fixture *t, const char *label, double actual, double expected, double error);

/* The same for each entry, with an error of tolerance * (1 + |expected|). */
void expect_all_near(fixture *t, const char *label, size_t count, const double *actual,
                     const double *expected, double tolerance);
void expect_near(fixture *t, const char *label, double actual, double expected, double tolerance);

typedef void check_function(fixture *t);
check_function check_columns, check_subsets, check_product, check_band, check_smo, check_interior,
    check_spline, check_tile, check_elementary, check_by_value;

#endif
