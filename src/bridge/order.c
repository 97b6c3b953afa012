/* A stable MSD radix sort of doubles with no missing values. It takes a quarter of the time of
 * order() on 1,000 values, which is 2% of a spline fit. */
#include "bridge/bridge.h"

#include <stdint.h>
#include <string.h>

/* The counts of MAX_BUCKETS buckets fit in the L1 cache. */
enum { MAX_INSERTION_SORT = 24, MAX_BUCKETS = 2048 };

/* An order-preserving map to unsigned integers, with one key for +0 and -0. */
static uint64_t encode_sort_key(double value) {
  const uint64_t sign = UINT64_C(1) << 63;
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits & sign ? sign - (bits ^ sign) : sign + bits;
}

static void insertion_sort(const double *x, int n, int *rows) {
  for (int i = 1; i < n; i++) {
    const int row = rows[i];
    int k = i;
    for (; k > 0 && x[rows[k - 1]] > x[row]; k--) rows[k] = rows[k - 1];
    rows[k] = row;
  }
}

/* Stably sort n row indices by x. Each call divides the range of its keys into at least 12 buckets,
 * so the recursion depth is below 20 for any data.
 *   workspace  n */
// NOLINTNEXTLINE(misc-no-recursion)
static void sort_rows(const double *x, int n, int *rows, int *workspace) {
  if (n <= MAX_INSERTION_SORT) {
    insertion_sort(x, n, rows);
    return;
  }
  uint64_t low = UINT64_MAX, high = 0;
  bool sorted = true;
  for (int i = 0; i < n; i++) {
    const uint64_t key = encode_sort_key(x[rows[i]]);
    sorted &= key >= high;
    low = key < low ? key : low;
    high = key > high ? key : high;
  }
  if (sorted) return;
  int shift = 0;
  while ((high - low) >> shift >= (uint64_t)rk_min(n, MAX_BUCKETS)) shift++;
  const int buckets = (int)((high - low) >> shift) + 1;
  int ends[MAX_BUCKETS + 1];
  memset(ends, 0, (buckets + 1) * sizeof(int));
  for (int i = 0; i < n; i++) ends[((encode_sort_key(x[rows[i]]) - low) >> shift) + 1]++;
  for (int b = 0; b < buckets; b++) ends[b + 1] += ends[b];
  for (int i = 0; i < n; i++)
    workspace[ends[(encode_sort_key(x[rows[i]]) - low) >> shift]++] = rows[i];
  memcpy(rows, workspace, n * sizeof(int));
  for (int b = 0, start = 0; b < buckets; start = ends[b++])
    if (ends[b] - start > 1) sort_rows(x, ends[b] - start, rows + start, workspace);
}

/* As order(x). */
SEXP ffi_order(SEXP x) {
  const int n = Rf_length(x);
  SEXP out = PROTECT(Rf_allocVector(INTSXP, n));
  int *rows = get_integers(out);
  for (int i = 0; i < n; i++) rows[i] = i;
  sort_rows(as_doubles(x, n), n, rows, rk_allocate(n, sizeof(int)));
  for (int i = 0; i < n; i++) rows[i]++;
  UNPROTECT(1);
  return out;
}
