#include "simd/simd.h"

#define RK_TARGET
#define RK_SMOOTH_SINGLE rk_smooth_single_base
#include "simd/smoother_body.h"
