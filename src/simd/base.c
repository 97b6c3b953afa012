/* 128-bit vectors, which every 64-bit x86 and ARM processor has. */
#include "simd/simd.h"

#define RK_LANES 2
#define RK_TARGET
#if defined(__SSE2__)
#include <emmintrin.h>
#define RK_SQRT(x) _mm_sqrt_pd(x)
#define RK_MAX(x, y) _mm_max_pd(x, y)
#elif defined(__aarch64__)
#include <arm_neon.h>
#define RK_SQRT(x) (vec) vsqrtq_f64((float64x2_t)(x))
#define RK_MAX(x, y) (vec) vmaxq_f64((float64x2_t)(x), (float64x2_t)(y))
#else
#include <math.h>
#define RK_SQRT(x) ((vec){sqrt((x)[0]), sqrt((x)[1])})
#define RK_MAX(x, y) ((vec){fmax((x)[0], (y)[0]), fmax((x)[1], (y)[1])})
#endif

#define RK_TABLE rk_simd_base
#define RK_TABLE_NAME "128-bit"
#define RK_SMOOTH_SINGLE rk_smooth_single_base
#include "simd/table_body.h"
