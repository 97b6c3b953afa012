/* The method of Four Russians: the sums over all 16 subsets of four columns are tabulated once.
 * Each of the caller's subsets then takes one addition for those four columns, where a matrix
 * product would take four. */
#include "simd/subsets.h"
#include "simd/vector.h"

enum {
  GROUP_BITS = 4,
  GROUP_SUBSETS = 1 << GROUP_BITS,
  WORD_GROUPS = RK_WORD_BITS / GROUP_BITS,
  STRIP_VECTORS = RK_STRIP_ROWS / RK_LANES
};

RK_INLINE void tabulate_subset_sums(const double *columns, size_t stride,
                                    vec (*table)[STRIP_VECTORS]) {
  RK_UNROLL
  for (int v = 0; v < STRIP_VECTORS; v++) {
    table[0][v] = vec_all(0);
    RK_UNROLL
    for (int bit = 0; bit < GROUP_BITS; bit++) {
      const vec column = vec_load(columns + bit * stride + v * RK_LANES);
      RK_UNROLL
      for (int k = 0; k < 1 << bit; k++) table[(1 << bit) + k][v] = table[k][v] + column;
    }
  }
}

static RK_TARGET void add_subsets(const double *strip, size_t stride, int count,
                                  const uint32_t *words, double *sums) {
  vec tables[WORD_GROUPS][GROUP_SUBSETS][STRIP_VECTORS] __attribute__((aligned(64)));
  for (int g = 0; g < WORD_GROUPS; g++)
    tabulate_subset_sums(strip + g * GROUP_BITS * stride, stride, tables[g]);
  for (int k = 0; k < count; k++, sums += RK_STRIP_ROWS) {
    const uint32_t word = words[k];
    vec sum[STRIP_VECTORS];
    RK_UNROLL
    for (int v = 0; v < STRIP_VECTORS; v++) sum[v] = vec_load(sums + v * RK_LANES);
    RK_UNROLL
    for (int g = 0; g < WORD_GROUPS; g++) {
      const vec *entry = tables[g][(word >> g * GROUP_BITS) % GROUP_SUBSETS];
      RK_UNROLL
      for (int v = 0; v < STRIP_VECTORS; v++) sum[v] += entry[v];
    }
    RK_UNROLL
    for (int v = 0; v < STRIP_VECTORS; v++) vec_store(sums + v * RK_LANES, sum[v]);
  }
}
