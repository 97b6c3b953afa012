#include "simd/simd.h"

#ifdef RK_HAS_WIDE_VECTORS
#include "simd/unaligned.h"

#include <immintrin.h>

#define RK_LANES 4
#define RK_TARGET __attribute__((target("avx2,fma")))
#define RK_SQRT(x) _mm256_sqrt_pd(x)
#define RK_MAX(x, y) _mm256_max_pd(x, y)

#define RK_TABLE rk_simd_avx2
#define RK_TABLE_NAME "AVX2"
#define RK_SMOOTH_SINGLE rk_smooth_single_fma
#include "simd/table_body.h"
#endif
