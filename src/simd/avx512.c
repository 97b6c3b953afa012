#include "simd/simd.h"

#ifdef RK_HAS_WIDE_VECTORS
#include "simd/unaligned.h"

#include <immintrin.h>

#define RK_LANES 8
#define RK_TARGET __attribute__((target("avx512f,avx2,fma")))
#define RK_SQRT(x) _mm512_sqrt_pd(x)
#define RK_MAX(x, y) _mm512_max_pd(x, y)
#define RK_LOOKUP(table, n)                                                                        \
  _mm512_permutex2var_pd(vec_load(table), (__m512i)(n), vec_load((table) + 8))

#define RK_TABLE rk_simd_avx512
#define RK_TABLE_NAME "AVX-512"
#define RK_SMOOTH_SINGLE rk_smooth_single_fma
#include "simd/table_body.h"
#endif
