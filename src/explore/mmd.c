/* With a the indicator vector of a permuted group, the MMD needs only a'K a, K's row sums and its
 * diagonal. One pass over the blocks of K's lower triangle gives them for every permutation. */
#include "explore/permutation.h"
#include "simd/simd.h"

#include <string.h>

enum {
  BLOCK_SIZE = 512, /* rows and columns of a block of K that fits in the CPU cache */
  BLOCK_STRIPS = BLOCK_SIZE / RK_STRIP_ROWS,
  BLOCK_STRIDE = BLOCK_SIZE + RK_STRIP_ROWS /* padding against cache-set conflicts */
};

typedef struct {
  int count, threads;
  const uint32_t *words; /* word w of bitset k is words[k + w * count] */
  rk_matrix block;
  rk_matrix sums;                      /* per thread: the sums of a strip's rows over each group */
  rk_matrix strip_sums;                /* per strip: its contribution to each a'K a */
  double *within;                      /* a'K a without the diagonal */
  double *row_sums, *diagonal_entries; /* K's row sums without the diagonal, and the diagonal */
} mmd_accumulator;

static const uint32_t *build_indicator_bitsets(int n, rk_permutations permutations) {
  const size_t size = (size_t)rk_ceil_div(n, RK_WORD_BITS) * permutations.count;
  uint32_t *words = memset(rk_allocate(size, sizeof(uint32_t)), 0, size * sizeof(uint32_t));
  for (int k = 0; k < permutations.count; k++) {
    for (int i = 0; i < permutations.size; i++) {
      const unsigned row = rk_get_permutation(permutations, k)[i] - 1;
      words[k + (size_t)(row / RK_WORD_BITS) * permutations.count] |= 1U << row % RK_WORD_BITS;
    }
  }
  return words;
}

static const uint32_t *get_bitset_words(const mmd_accumulator *state, int row) {
  return state->words + (size_t)(row / RK_WORD_BITS) * state->count;
}

static void accumulate_strip(const mmd_accumulator *state, rk_region region, int strip) {
  const int first = strip * RK_STRIP_ROWS, row = region.row + first;
  double *sums = rk_get_column(state->sums, rk_get_thread_index());
  memset(sums, 0, state->sums.rows * sizeof(double));
  for (int j = 0; j < region.cols; j += RK_WORD_BITS)
    rk_simd_get_current()->add_subsets(rk_get_column(state->block, j) + first, BLOCK_STRIDE,
                                       state->count, get_bitset_words(state, region.col + j), sums);
  for (int k = 0; k < state->count; k++, sums += RK_STRIP_ROWS) {
    double sum = 0;
    uint32_t members =
        (get_bitset_words(state, row)[k] >> row % RK_WORD_BITS) % (1U << RK_STRIP_ROWS);
    for (; members; members &= members - 1) sum += sums[__builtin_ctz(members)];
    rk_get_column(state->strip_sums, strip)[k] = sum;
  }
}

/* A block below the diagonal also counts for its transpose. */
static void accumulate_block(const mmd_accumulator *state, rk_region region) {
  const bool on_diagonal = region.row == region.col;
  for (int j = 0; j < region.cols; j++) {
    double *column = rk_get_column(state->block, j);
    if (on_diagonal) {
      state->diagonal_entries[region.col + j] = column[j];
      column[j] = 0;
    } else {
      state->row_sums[region.col + j] += rk_sum(region.rows, column);
    }
    rk_axpy(region.rows, 1, column, state->row_sums + region.row);
  }
  const int strip_count = rk_ceil_div(region.rows, RK_STRIP_ROWS);
  const int thread_count =
      rk_choose_thread_count(state->threads, (double)region.rows * region.cols * state->count);
  RK_PARALLEL_FOR(thread_count)
  for (int strip = 0; strip < strip_count; strip++) accumulate_strip(state, region, strip);
  for (int strip = 0; strip < strip_count; strip++)
    rk_axpy(state->count, on_diagonal ? 1 : 2, rk_get_column(state->strip_sums, strip),
            state->within);
}

static double sum_over_group(rk_permutations permutations, int k, const double *values) {
  double sum = 0;
  for (int i = 0; i < permutations.size; i++)
    sum += values[rk_get_permutation(permutations, k)[i] - 1];
  return sum;
}

void rk_compute_mmd(rk_sample pooled, rk_permutations permutations, double *unbiased,
                    double *biased) {
  const rk_kernel *kernel = &pooled.kernel;
  const rk_points x = pooled.x;
  const int threads = rk_min(kernel->threads, BLOCK_STRIPS);
  const mmd_accumulator state = {.count = permutations.count,
                                 .threads = threads,
                                 .words = build_indicator_bitsets(x.n, permutations),
                                 .block = rk_new_zero_matrix(BLOCK_STRIDE, BLOCK_SIZE),
                                 .sums = rk_new_matrix(RK_STRIP_ROWS * permutations.count, threads),
                                 .strip_sums = rk_new_matrix(permutations.count, BLOCK_STRIPS),
                                 .within = rk_allocate_zeros(permutations.count),
                                 .row_sums = rk_allocate_zeros(x.n),
                                 .diagonal_entries = rk_allocate_doubles(x.n)};
  for (int row = 0; row < x.n; row += BLOCK_SIZE) {
    for (int col = 0; col <= row; col += BLOCK_SIZE) {
      const rk_region region = {row, rk_min(BLOCK_SIZE, x.n - row), col,
                                rk_min(BLOCK_SIZE, x.n - col)};
      rk_kernel_fill_block(kernel, x, x, row, col,
                           rk_get_block(state.block, 0, 0, region.rows, region.cols));
      accumulate_block(&state, region);
    }
  }
  const double m = permutations.size, n = x.n - m;
  const double total = rk_sum(x.n, state.row_sums), trace = rk_sum(x.n, state.diagonal_entries);
  for (int k = 0; k < permutations.count; k++) {
    const double within_group = state.within[k],
                 between_groups = sum_over_group(permutations, k, state.row_sums) - within_group;
    const double within_complement = total - within_group - 2 * between_groups,
                 group_trace = sum_over_group(permutations, k, state.diagonal_entries);
    unbiased[k] = within_group / (m * (m - 1)) + within_complement / (n * (n - 1)) -
                  2 * between_groups / (m * n);
    biased[k] = (within_group + group_trace) / (m * m) +
                (within_complement + trace - group_trace) / (n * n) - 2 * between_groups / (m * n);
  }
}
