#include "runtime/runtime.h"

#include <R_ext/Memory.h>
#include <stdint.h>
#include <string.h>
#ifdef __linux__
#include <sys/mman.h>
#endif
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

enum { CACHE_LINE = 64, HUGE_PAGE = 1 << 21 };

static size_t get_alignment_offset(const void *address, size_t boundary) {
  return (boundary - (uintptr_t)address % boundary) % boundary;
}

/* Faulting in 4 KB pages costs more than computing the kernel values that fill them. */
void rk_prefer_huge_pages(void *buffer, size_t bytes) {
#ifdef MADV_HUGEPAGE
  if (bytes < 2 * (size_t)HUGE_PAGE) return;
  const size_t offset = get_alignment_offset(buffer, HUGE_PAGE);
  madvise((char *)buffer + offset, (bytes - offset) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#else
  (void)buffer;
  (void)bytes;
#endif
}

#ifdef __SANITIZE_ADDRESS__
/* The padding keeps a buffer out of R's small-object pools, and ASan reports any access to it. */
enum { PADDING = 256 };
static void poison_padding(const char *block, const char *buffer, size_t bytes) {
  ASAN_POISON_MEMORY_REGION(block, bytes + PADDING);
  ASAN_UNPOISON_MEMORY_REGION(buffer, bytes);
}
#else
enum { PADDING = CACHE_LINE };
#define poison_padding(block, buffer, bytes)
#endif

static char *(*allocate_large)(size_t bytes);

void rk_set_large_allocator(char *(*allocate)(size_t bytes)) {
  allocate_large = allocate;
}

void *rk_allocate(size_t count, size_t size) {
  const size_t bytes = count * size + PADDING;
  char *block = bytes < HUGE_PAGE ? R_alloc(bytes, 1) : allocate_large(bytes);
  char *buffer = block + get_alignment_offset(block, CACHE_LINE);
  poison_padding(block, buffer, count * size);
  rk_prefer_huge_pages(buffer, count * size);
  return buffer;
}

double *rk_allocate_doubles(size_t count) {
  return rk_allocate(count, sizeof(double));
}

double *rk_allocate_zeros(size_t count) {
  return memset(rk_allocate_doubles(count), 0, count * sizeof(double));
}

double *rk_copy(const double *source, size_t count) {
  return memcpy(rk_allocate_doubles(count), source, count * sizeof(double));
}

const void *rk_mark_memory(void) {
  return vmaxget();
}

void rk_release_memory(const void *mark) {
  vmaxset(mark);
}
