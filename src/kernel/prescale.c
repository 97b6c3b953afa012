#include "kernel/kernel.h"

#include <math.h>
#include <string.h>

/* In lengthscales from the first point. Larger coordinates lose too many digits in differences. */
static const double MAX_SCALED_DISTANCE = 300;

static double *get_coordinate(rk_points points, int i, int d) {
  return (double *)points.packed + rk_get_point_offset(i, points.width) +
         (size_t)d * RK_POINT_BLOCK;
}

/* Whether all `points` are within MAX_SCALED_DISTANCE of `origin`, which has points.width
 * coordinates. The loops follow the packed layout. */
static bool is_near_origin(const rk_base_kernel *base_kernel, const double *origin,
                           rk_points points) {
  bool near = true;
  for (int first = 0; first < points.n; first += RK_POINT_BLOCK) {
    const int count = rk_min(RK_POINT_BLOCK, points.n - first);
    for (int d = base_kernel->first; d < base_kernel->first + base_kernel->numeric_count; d++) {
      const double *x = get_coordinate(points, first, d),
                   scale = base_kernel->scale[d - base_kernel->first];
      for (int i = 0; i < count; i++)
        near &= fabs((x[i] - origin[d]) * scale) < MAX_SCALED_DISTANCE;
    }
  }
  return near;
}

static void scale_points(const rk_base_kernel *base_kernel, const double *origin,
                         rk_points points) {
  for (int first = 0; first < points.n; first += RK_POINT_BLOCK) {
    const int count = rk_min(RK_POINT_BLOCK, points.n - first);
    for (int d = base_kernel->first; d < base_kernel->first + base_kernel->numeric_count; d++) {
      const double centre = origin[d], scale = base_kernel->scale[d - base_kernel->first];
      double *x = get_coordinate(points, first, d);
      for (int i = 0; i < count; i++) x[i] = (x[i] - centre) * scale;
    }
  }
}

void rk_prescale_points(rk_sample *sample, rk_points others) {
  rk_kernel *kernel = &sample->kernel;
  const size_t bytes = kernel->n_base_kernels * sizeof(rk_base_kernel);
  rk_base_kernel *base_kernels = memcpy(rk_allocate(bytes, 1), kernel->base_kernels, bytes);
  double *origin = rk_allocate_doubles(sample->x.width);
  kernel->base_kernels = base_kernels;
  if (sample->x.n == 0) return;
  for (int d = 0; d < sample->x.width; d++) origin[d] = *get_coordinate(sample->x, 0, d);
  for (rk_base_kernel *base_kernel = base_kernels;
       base_kernel < base_kernels + kernel->n_base_kernels; base_kernel++) {
    base_kernel->prescaled = base_kernel->profile->derivative &&
                             is_near_origin(base_kernel, origin, sample->x) &&
                             is_near_origin(base_kernel, origin, others);
    if (!base_kernel->prescaled) continue;
    scale_points(base_kernel, origin, sample->x);
    scale_points(base_kernel, origin, others);
  }
}
