/* check-sanitizers.sh includes this in every C file. GCC's sanitizers ignore the pointers of a
 * memcpy(), memmove() or memset() of 0 bytes unless they are null, but R gives an empty vector the
 * address 1, which is as undefined. These wrappers abort on any address in the first page. */
#include <sanitizer/common_interface_defs.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline void *check_pointer(const void *pointer) {
  if ((uintptr_t)pointer >= 4096) return (void *)pointer;
  fprintf(stderr, "Invalid pointer %p passed to memcpy(), memmove() or memset()\n", pointer);
  __sanitizer_print_stack_trace();
  abort();
}

static inline void *copy_checked(void *target, const void *source, size_t bytes) {
  return memcpy(check_pointer(target), check_pointer(source), bytes);
}

static inline void *move_checked(void *target, const void *source, size_t bytes) {
  return memmove(check_pointer(target), check_pointer(source), bytes);
}

static inline void *fill_checked(void *target, int value, size_t bytes) {
  return memset(check_pointer(target), value, bytes);
}

#define memcpy copy_checked
#define memmove move_checked
#define memset fill_checked
