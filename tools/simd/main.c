/* Runs every check on every instruction set, in the main thread and in a worker, at each alignment
 * that the stack can have. Prints a line for each set, and fails if any answer is wrong. */
#include "check.h"

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

/* Calling conventions guarantee a stack alignment of only STACK_STEP bytes. */
enum { THREADS = 2, STACK_STEP = 16, ALIGNMENTS = RK_MAX_LANES * sizeof(double) / STACK_STEP };

/* Returns the index of its stack frame's alignment. */
static __attribute__((noinline)) int run_checks(fixture *t) {
  check_function *const checks[] = {check_columns,    check_subsets,  check_product, check_band,
                                    check_smo,        check_interior, check_spline,  check_tile,
                                    check_elementary, check_by_value};
  for (int k = 0; k < COUNT(checks); k++) checks[k](t);
  return (int)((uintptr_t)__builtin_frame_address(0) / STACK_STEP % ALIGNMENTS);
}

static __attribute__((noinline)) int run_with_stack_padding(fixture *t, size_t bytes) {
  volatile char *padding = __builtin_alloca(bytes);
  *padding = 0;
  return run_checks(t) + *padding;
}

static fixture run_at_each_alignment(const rk_simd *simd, uint64_t seed) {
  fixture t = {.simd = simd, .seed = seed, .pool = malloc(POOL_SIZE * sizeof(double))};
  if (!t.pool) abort();
  int alignment_mask = 0;
  for (size_t k = 1; k <= ALIGNMENTS; k++)
    alignment_mask |= 1 << run_with_stack_padding(&t, k * STACK_STEP);
  expect_near(&t, "the stack's alignments, as bits", alignment_mask, (1 << ALIGNMENTS) - 1, 0);
  free(t.pool);
  return t;
}

int main(void) {
  const rk_simd *sets[RK_MAX_INSTRUCTION_SETS];
  const int count = rk_simd_list_available(sets);
  bool passed = true;
  for (int k = 0; k < count; k++) {
    int threads = 0, comparisons = 0, failures = 0;
#pragma omp parallel num_threads(THREADS) reduction(+ : threads, comparisons, failures)
    {
      const fixture t = run_at_each_alignment(sets[k], 1 + omp_get_thread_num());
      threads++;
      comparisons += t.comparisons;
      failures += t.failures;
    }
    printf("%s: %d wrong of %d, on %d threads\n", sets[k]->name, failures, comparisons, threads);
    passed = passed && failures == 0 && threads == THREADS;
  }
  return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
