/* Sites: the sets of rows that have equal inputs. */
#include "bridge/bridge.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

/* Adding and subtracting this rounds a double of magnitude below 2^51 to a whole number. */
static const double ROUNDING_SHIFT = 0x1.8p52;

/* The columns of several matrices with one number of rows. Each is compared after it is multiplied
 * by its `inverse_resolution` and rounded, or exactly where that is 0. */
typedef struct {
  int count;
  const double **values;
  const double *inverse_resolution;
} key_columns;

static double get_key(key_columns keys, int column, int row) {
  const double value = keys.values[column][row], factor = keys.inverse_resolution[column];
  return factor == 0 ? value + 0.0 : value * factor + ROUNDING_SHIFT;
}

static bool are_rows_equal(key_columns keys, int first, int second) {
  for (int j = 0; j < keys.count; j++)
    if (get_key(keys, j, first) != get_key(keys, j, second)) return false;
  return true;
}

static void hash_rows(key_columns keys, int n, uint32_t *hashes) {
  memset(hashes, 0, n * sizeof(uint32_t));
  for (int j = 0; j < keys.count; j++) {
    for (int i = 0; i < n; i++) {
      const double key = get_key(keys, j, i);
      uint64_t bits = 0;
      memcpy(&bits, &key, sizeof bits);
      hashes[i] = (uint32_t)(rk_mix_bits(bits + hashes[i]) >> 32);
    }
    rk_poll_interrupt();
  }
}

static key_columns as_key_columns(SEXP matrices, SEXP inverse_resolution, int n) {
  key_columns keys = {.values = rk_allocate(Rf_length(inverse_resolution), sizeof(double *))};
  for (int k = 0; k < Rf_length(matrices); k++) {
    const rk_matrix matrix = as_matrix(VECTOR_ELT(matrices, k));
    require(matrix.rows == n && matrix.cols <= Rf_length(inverse_resolution) - keys.count, "keys");
    for (int j = 0; j < matrix.cols; j++) keys.values[keys.count++] = rk_get_column(matrix, j);
  }
  keys.inverse_resolution = as_doubles(inverse_resolution, keys.count);
  return keys;
}

/* In rows. The table exceeds the cache from about 100,000 rows. */
enum { PREFETCH_DISTANCE = 16 };

static size_t get_slot(uint32_t hash, size_t slot_count) {
  return (size_t)((uint64_t)hash * slot_count >> 32);
}

/* Each row's site, numbered from 1 in order of first appearance, by linear probing.
 *   matrices             a list of numeric matrices with no missing values
 *   inverse_resolution   one number for each of their columns; see key_columns */
SEXP ffi_index_sites(SEXP matrices, SEXP inverse_resolution) {
  require(TYPEOF(matrices) == VECSXP && Rf_length(matrices) > 0, "keys");
  const int n = Rf_nrows(VECTOR_ELT(matrices, 0));
  const key_columns keys = as_key_columns(matrices, inverse_resolution, n);
  const size_t slot_count = 2 * (size_t)n + 1;
  int *slots = memset(rk_allocate(slot_count, sizeof(int)), 0, slot_count * sizeof(int));
  uint32_t *hashes = rk_allocate(n, sizeof(uint32_t));
  hash_rows(keys, n, hashes);
  SEXP out = Rf_allocVector(INTSXP, n);
  int *sites = get_integers(out), site_count = 0;
  for (int i = 0; i < n; i++) {
    if (i + PREFETCH_DISTANCE < n)
      __builtin_prefetch(slots + get_slot(hashes[i + PREFETCH_DISTANCE], slot_count));
    size_t slot = get_slot(hashes[i], slot_count);
    while (slots[slot] != 0 &&
           (hashes[slots[slot] - 1] != hashes[i] || !are_rows_equal(keys, slots[slot] - 1, i)))
      slot = slot + 1 < slot_count ? slot + 1 : 0;
    if (slots[slot] == 0) slots[slot] = i + 1;
    sites[i] = slots[slot] == i + 1 ? ++site_count : sites[slots[slot] - 1];
  }
  return out;
}

/* Welford's running mean, under which equal values have a sum of squares of exactly zero. */
typedef struct {
  double weight, mean, sum_squares;
  int row_count;
} site_moments;

static void add_row(site_moments *site, double value, double weight) {
  const double deviation = value - site->mean;
  site->weight += weight;
  site->mean += deviation * (weight / site->weight);
  site->sum_squares += weight * deviation * (value - site->mean);
  site->row_count++;
}

/* For each column of y: its weighted site `means` by row, the weighted sum of squares
 * `within` sites, and the `replicate_df` of that sum over the sites where y varies. */
SEXP ffi_pool_sites(SEXP y, SEXP weights, SEXP sites, SEXP site_count) {
  const rk_matrix responses = as_matrix(y);
  const int n = responses.rows, count = as_count(site_count), *site = as_indices(sites, n, count);
  const double *weight = as_doubles(weights, n);
  SEXP out = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"means", "within", "replicate_df", ""}));
  const rk_matrix means = as_matrix(SET_VECTOR_ELT(out, 0, new_matrix(n, responses.cols)));
  double *within = add_vector(out, 1, responses.cols), *df = add_vector(out, 2, responses.cols);
  site_moments *moments = rk_allocate(count, sizeof(site_moments));
  for (int j = 0; j < responses.cols; j++) {
    for (int k = 0; k < count; k++) moments[k] = (site_moments){0};
    for (int i = 0; i < n; i++)
      add_row(moments + site[i] - 1, rk_get_column(responses, j)[i], weight[i]);
    for (int i = 0; i < n; i++) rk_get_column(means, j)[i] = moments[site[i] - 1].mean;
    within[j] = df[j] = 0;
    for (const site_moments *own = moments; own < moments + count; own++) {
      within[j] += own->sum_squares;
      if (own->sum_squares > 0) df[j] += own->row_count - 1;
    }
  }
  UNPROTECT(1);
  return out;
}
