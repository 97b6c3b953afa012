/* The representation of a kernel in C, and the arguments of the routines that evaluate a tile of
 * its matrix. */
#ifndef RK_TILE_H
#define RK_TILE_H

#include "runtime/runtime.h"
#include "simd/matern.h"

/* Doubles in the widest vector. */
enum { RK_MAX_LANES = 8 };

typedef enum {
  RK_DISTANCE, /* the squared Euclidean distance between scaled points */
  RK_DOT_PRODUCT,
  RK_EXTERNAL /* kernel values that the caller supplies */
} rk_metric;

typedef struct rk_base_kernel rk_base_kernel;

/* Overwrites `group`, VEC_GROUP vectors of a metric's values, with a function of them. */
typedef void rk_profile_function(const rk_base_kernel *base_kernel, void *group);

/* A row of the table in profile_body.h. */
typedef struct {
  const char *name;
  rk_metric metric;
  rk_profile_function *value, *derivative; /* the second is -2 d(value) / d(metric), or NULL */
} rk_profile;

/* A profile applied to a metric. From coordinate `first` on, it reads `numeric_count` numeric
 * coordinates and then `factor_count` that hold factor codes. Different codes are at distance 1. */
struct rk_base_kernel {
  const rk_profile *profile;
  int first, numeric_count, factor_count;
  const double *scale; /* for each coordinate, the multiplier of its differences */
  bool prescaled;      /* the numeric coordinates are already multiplied by `scale` */
  int degree;          /* this and `offset` are parameters of the profile */
  double offset;
  rk_matern_table table;  /* for the profile "matern" */
  bool has_shared_metric; /* an external block holds the metric of other coordinates */
  int external_index;     /* of that block; for RK_EXTERNAL, of the block of kernel values */
};

/* weight * (the product of `count` base kernels). A kernel is a sum of terms. */
typedef struct {
  double weight;
  int count;
  const int *base_kernels; /* indices into the kernel's array */
} rk_term;

/* Points are packed in blocks, coordinate by coordinate, so that a vector load reads one coordinate
 * of neighbouring points. The last block is padded. */
enum { RK_POINT_BLOCK = 16 };

typedef struct {
  const double *packed;
  int n, width;
} rk_points;

static inline int rk_pad_to_block(int count) {
  return rk_ceil_div(count, RK_POINT_BLOCK) * RK_POINT_BLOCK;
}

/* The index in `packed` of point i's first coordinate; the rest have stride RK_POINT_BLOCK. */
static inline size_t rk_get_point_offset(int i, int width) {
  return (size_t)(i / RK_POINT_BLOCK) * RK_POINT_BLOCK * width + i % RK_POINT_BLOCK;
}

/* A rectangle of the kernel matrix. `row` is a multiple of RK_POINT_BLOCK. */
typedef struct {
  int row, rows, col, cols;
} rk_region;

/* With i and j counted from the region's corner:
 *   vectors == 0   out[i + j * out_stride] = K[i, j]
 *   vectors > 0    out[i + k * out_stride] += sum over j of K[i, j] v[j + k * v_stride]
 * An RK_EXTERNAL base kernel's K[i, j] is
 *   external[i + j * external_stride + external_index * external_size].
 * add_tile_gradient() differentiates the sum of v[i + j * v_stride] K[i, j], at prescaled points
 * and from a column that is a multiple of RK_POINT_BLOCK. It adds to RK_MAX_LANES partial sums in
 * `out` for each coordinate's log scale, and then for each term's log weight. */
typedef struct {
  const rk_base_kernel *base_kernels;
  const rk_term *terms;
  int n_terms;
  rk_points x, z;
  rk_region region;
  bool lower; /* entries above the diagonal of the whole matrix may be skipped */
  const double *external;
  size_t external_stride, external_size;
  const double *v;
  size_t v_stride;
  int vectors;
  double *out;
  size_t out_stride;
} rk_tile_job;

#endif
