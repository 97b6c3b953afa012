#include "simd/simd.h"

#ifdef RK_HAS_WIDE_VECTORS
#include "simd/unaligned.h"

#define RK_TARGET __attribute__((target("avx2,fma")))
#define RK_SMOOTH_SINGLE rk_smooth_single_fma
#include "simd/smoother_body.h"
#endif
