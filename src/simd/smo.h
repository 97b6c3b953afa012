/* The data of the vector loops of SMO. optimize/dual.h states the problem. */
#ifndef RK_SMO_H
#define RK_SMO_H

#include "runtime/runtime.h"

/* The loops find an argmax by storing each variable's index in the low 16 bits of its value. That
 * limits the number of variables, and would turn Inf into NaN, so RK_HUGE is used in its place. */
enum { RK_MAX_SMO_VARIABLES = 1 << 16 };
static const double RK_HUGE = 1e300;

/* The one-sided derivatives of the dual objective in variable i are residual[i] + up_offset[i] and
 * residual[i] + down_offset[i]. An offset of -RK_HUGE or RK_HUGE marks a variable that cannot
 * increase or decrease. */
typedef struct {
  int n; /* the length of each array, padded to a multiple of RK_POINT_BLOCK */
  double *residual, *up_offset, *down_offset;
  double *diagonal; /* of K */
} rk_smo_state;

/* The maximal violating pair: `up` has the largest right derivative, and `down` the smallest left
 * derivative. */
typedef struct {
  int up, down;
} rk_violating_pair;

#endif
