/* What every layer needs from its host: status codes, scratch memory, threads and interrupts. */
#ifndef RK_RUNTIME_H
#define RK_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* C returns a status, and R writes the error message. */
typedef enum {
  RK_OK,
  RK_SINGULAR,       /* a matrix that had to be positive definite was not */
  RK_INDEFINITE,     /* the user's kernel has a negative eigenvalue */
  RK_NOT_FINITE,     /* kernel values overflowed */
  RK_TOO_LARGE,      /* the job needs more memory than it was allowed */
  RK_OUT_OF_RANGE,   /* no lambda gives the requested degrees of freedom */
  RK_LAPACK_FAILURE, /* an eigenvalue or singular value iteration did not converge */
  RK_OUTSIDE_DOMAIN, /* the loss is not finite where the iterations start */
  RK_TOO_MANY_FOLDS, /* the folds' fits need more memory than was allowed */
  RK_NOT_CONVERGED,  /* conjugate gradients or a root search reached its iteration limit */
} rk_status;

/* Scratch memory starts on a cache line and is not cleared. R frees it when the .Call returns, is
 * interrupted or fails, so no routine has a clean-up path. Main thread only. */
void *rk_allocate(size_t count, size_t size);
double *rk_allocate_doubles(size_t count);
double *rk_allocate_zeros(size_t count);
double *rk_copy(const double *source, size_t count);

/* Blocks of 2 MB or more come from `allocate`, which must behave as R_alloc(bytes, 1). It is set
 * once, when the package loads, so that the caller can turn a failure into its own error. */
void rk_set_large_allocator(char *(*allocate)(size_t bytes));

/* rk_release_memory() frees all scratch memory taken since the matching rk_mark_memory(). */
const void *rk_mark_memory(void);
void rk_release_memory(const void *mark);

/* Ask for a large, untouched buffer to be backed by huge pages, where the system has them. */
void rk_prefer_huge_pages(void *buffer, size_t bytes);

/* The number of threads to start for `work` arithmetic operations, at most `threads`. */
int rk_choose_thread_count(int threads, double work);
int rk_get_thread_index(void);

/* RK_PARALLEL_FOR divides the next loop among `team` threads. RK_SIMD_LOOP vectorises it, and
 * RK_VECTOR_SUM makes it a SIMD reduction into `sum`. */
#ifdef _OPENMP
#define RK_OPENMP(text) _Pragma(#text)
#else
#define RK_OPENMP(text)
#endif
#define RK_PARALLEL_FOR(team)                                                                      \
  (void)(team); RK_OPENMP(omp parallel for num_threads(team) schedule(dynamic))
#define RK_SIMD_LOOP RK_OPENMP(omp simd)
#define RK_VECTOR_SUM(sum) RK_OPENMP(omp simd reduction(+ : sum)) // NOLINT(*-macro-parentheses)

/* Does not return if the user has pressed Ctrl-C. Main thread only, outside parallel regions. */
void rk_poll_interrupt(void);

/* The unit of a progress report: a fraction of the rows, a rank, an iteration count, or a lambda.
 * The order matches new_solver_reporter() in R. */
typedef enum { RK_STAGE_MOMENTS, RK_STAGE_PIVOTING, RK_STAGE_ITERATIONS, RK_STAGE_PATH } rk_stage;

/* `report` may be NULL, and may not return. Main thread only. */
typedef struct {
  void (*report)(void *context, rk_stage stage, double amount);
  void *context;
} rk_reporter;

static inline void rk_report_progress(rk_reporter progress, rk_stage stage, double amount) {
  if (progress.report) progress.report(progress.context, stage, amount);
}

static inline int rk_min(int a, int b) {
  return a < b ? a : b;
}

static inline int rk_max(int a, int b) {
  return a > b ? a : b;
}

#define RK_SPLITMIX_INCREMENT UINT64_C(0x9e3779b97f4a7c15)

/* The finaliser of SplitMix64: a bijection in which every output bit depends on every input bit. */
static inline uint64_t rk_mix_bits(uint64_t x) {
  x += RK_SPLITMIX_INCREMENT;
  x = (x ^ (x >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
  x = (x ^ (x >> 27)) * UINT64_C(0x94d049bb133111eb);
  return x ^ (x >> 31);
}

/* count / size, rounded up. */
static inline int rk_ceil_div(int count, int size) {
  return count / size + (count % size != 0);
}

#endif
