/* K v for many kernel matrices whose points differ in only a few coordinates. The metric of the
 * other coordinates, which is most of the work, is computed once for them all. */
#ifndef RK_BATCH_H
#define RK_BATCH_H

#include "kernel/kernel.h"

typedef struct {
  rk_points x, z;
} rk_point_sets;

/* Term t of `shared`, evaluated on the `common` points, is the partial metric to which a base
 * kernel of `kernel` with slot t adds its own coordinates. Matrix k of `count` evaluates `kernel`
 * on the points own[k]. No base kernel is external. */
typedef struct {
  rk_kernel shared, kernel;
  rk_point_sets common;
  const rk_point_sets *own;
  int count;
} rk_batch;

/* out = [K_1 v, K_2 v, ...]. v is z.n x k and out is x.n x (k count). */
void rk_batch_apply(const rk_batch *batch, rk_matrix v, rk_matrix out);

#endif
