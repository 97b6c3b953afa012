#include "runtime/runtime.h"

#include <R_ext/Utils.h>
#ifdef _OPENMP
#include <omp.h>
#endif

/* Waking a thread takes about as long as this many vectorised operations. */
static const double WORK_PER_THREAD = 2e6;

int rk_choose_thread_count(int threads, double work) {
#ifdef _OPENMP
  const int max_threads = rk_min(threads, omp_get_thread_limit());
#else
  const int max_threads = rk_min(threads, 1);
#endif
  const double useful_threads = work / WORK_PER_THREAD;
  return rk_max(1, useful_threads < max_threads ? (int)useful_threads : max_threads);
}

int rk_get_thread_index(void) {
#ifdef _OPENMP
  return omp_get_thread_num();
#else
  return 0;
#endif
}

void rk_poll_interrupt(void) {
  R_CheckUserInterrupt();
}
