#include "simd/simd.h"

#include <string.h>

static const rk_simd *current = &rk_simd_base;

int rk_simd_list_available(const rk_simd *sets[RK_MAX_INSTRUCTION_SETS]) {
  int count = 0;
  sets[count++] = &rk_simd_base;
#ifdef RK_HAS_WIDE_VECTORS
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    sets[count++] = &rk_simd_avx2;
    if (__builtin_cpu_supports("avx512f")) sets[count++] = &rk_simd_avx512;
  }
#endif
  return count;
}

void rk_simd_use(const rk_simd *set) {
  current = set;
}

void rk_simd_use_widest(void) {
  const rk_simd *sets[RK_MAX_INSTRUCTION_SETS];
  const int count = rk_simd_list_available(sets);
  rk_simd_use(sets[count - 1]);
}

const rk_simd *rk_simd_get_current(void) {
  return current;
}

const rk_profile *rk_find_profile(const rk_simd *set, const char *name) {
  for (const rk_profile *profile = set->profiles; profile->name; profile++)
    if (strcmp(profile->name, name) == 0) return profile;
  return NULL;
}
