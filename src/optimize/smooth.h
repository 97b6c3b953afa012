/* Smooth losses, which the Newton method of newton.h minimises. */
#ifndef RK_SMOOTH_H
#define RK_SMOOTH_H

#include "optimize/method.h"

#include <math.h>

/* The derivatives of a loss in f. Each matrix is n x blocks. */
typedef struct {
  rk_matrix score;           /* minus half the gradient */
  rk_matrix working_weights; /* half the Hessian's diagonal, times `diagonal_scale` */
  bool coupled;              /* the Hessian is not diagonal */
  double diagonal_scale;     /* corrects for the Hessian's terms between blocks; 1 for one block */
} rk_derivatives;

typedef struct rk_loss rk_loss;

/* The loss at f + offset, for f of n x blocks; not finite outside its domain. Overwrites the
 * derivatives in `out`, unless it is NULL. */
typedef double rk_loss_function(rk_loss *loss, const double *weights, rk_matrix f,
                                rk_derivatives *out);

/* The first member of each loss's own struct. */
struct rk_loss {
  rk_loss_function *evaluate;
  /* out = H v / 2, with the Hessian H of the last evaluation that computed derivatives. Called only
   * if it is `coupled`. */
  void (*multiply_hessian)(rk_loss *loss, rk_matrix v, rk_matrix out);
  int n, blocks; /* rows, and functions in one fit */
  const double *y, *offset;
  double scale;         /* a typical |f| */
  bool shift_invariant; /* the loss is unchanged by adding a constant to f */
};

/* log(1 + x) for x >= 0, corrected for the rounding of 1 + x. It is twice as fast as log1p(). */
static inline double rk_log1p(double x) {
  const double sum = 1 + x;
  return log(sum) + (x - (sum - 1)) / sum;
}

/* Each constructor reads `n`, `y`, `scale` and `offset` from `data`. */

/* The loss `name` from the table in pointwise.c. Returns NULL if there is no such loss, or if it
 * needs an offset and `data` has none. */
rk_loss *rk_new_pointwise_loss(const char *name, rk_loss data, double parameter);
/* y is the 0-based class. There is a block for each class, and the blocks sum to 0. */
rk_loss *rk_new_multinomial_loss(rk_loss data, int classes);

/* `weights` has the n weights of the full data, which set the scale of the damping. */
rk_method *rk_new_newton_method(rk_loss *loss, const rk_weighted_solver *solver,
                                const double *weights);

#endif
