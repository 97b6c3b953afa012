/* Evaluates a region of the kernel matrix in patches. A patch has up to PATCH_ROWS x TILE_COLS
 * entries, and stays in the L1 cache while the metric, the profile and the product with v are
 * applied to it. The metric is accumulated in registers, on tiles of two vectors of rows by `cols`
 * columns, held as sum[2 * column + half]. `cols` is a constant wherever those functions are
 * inlined, so all loops over a tile unroll. */
#include "simd/column_body.h"
#include "simd/tile.h"

enum {
  TILE_ROWS = 2 * RK_LANES,
  TILE_COLS = RK_LANES > 4 ? 8 : 4, /* AVX-512 has twice the registers */
  PATCH_ROWS = 128,
  PATCH_VECTORS = PATCH_ROWS * TILE_COLS / RK_LANES,
  CACHED_COORDINATES = 2048 /* of row points, kept in the L1 cache across all columns */
};

/* A patch's position in the job's region. `stride` is `rows` rounded up to a multiple of TILE_ROWS,
 * and `vectors` is the size of its buffer in vectors. */
typedef struct {
  int row, rows, col, cols, stride, vectors;
} patch;

typedef struct {
  vec values[PATCH_VECTORS];
} __attribute__((aligned(sizeof(vec)))) patch_buffer;

/* The patch at (i, j), which ends before row `end`. Its columns lie in one block of points. */
RK_INLINE patch get_patch(const rk_tile_job *job, int i, int end, int j) {
  const int rows = rk_min(PATCH_ROWS, end - i), stride = rk_ceil_div(rows, TILE_ROWS) * TILE_ROWS;
  const int cols = rk_min(TILE_COLS - (job->region.col + j) % TILE_COLS, job->region.cols - j);
  return (patch){i, rows, j, cols, stride, stride / RK_LANES * cols};
}

/* Differences are taken before they are scaled, so that a large common shift cancels exactly. */
RK_INLINE void add_distances(const rk_base_kernel *base_kernel, const double *x, const double *z,
                             int cols, vec *sum) {
  int d = 0;
  for (; base_kernel->prescaled && d < base_kernel->numeric_count;
       d++, x += RK_POINT_BLOCK, z += RK_POINT_BLOCK) {
    RK_UNROLL
    for (int k = 0; k < 2 * cols; k++) {
      const vec difference = vec_load(x + k % 2 * RK_LANES) - z[k / 2];
      sum[k] += difference * difference;
    }
  }
  for (; d < base_kernel->numeric_count; d++, x += RK_POINT_BLOCK, z += RK_POINT_BLOCK) {
    RK_UNROLL
    for (int k = 0; k < 2 * cols; k++) {
      const vec difference = (vec_load(x + k % 2 * RK_LANES) - z[k / 2]) * base_kernel->scale[d];
      sum[k] += difference * difference;
    }
  }
  for (; d < base_kernel->numeric_count + base_kernel->factor_count;
       d++, x += RK_POINT_BLOCK, z += RK_POINT_BLOCK) {
    const vec squared_scale = vec_all(base_kernel->scale[d] * base_kernel->scale[d]);
    RK_UNROLL
    for (int k = 0; k < 2 * cols; k++)
      sum[k] += vec_where((vec_bits)(vec_load(x + k % 2 * RK_LANES) != z[k / 2]), squared_scale);
  }
}

RK_INLINE void add_inner_products(const rk_base_kernel *base_kernel, const double *x,
                                  const double *z, int cols, vec *sum) {
  for (int d = 0; d < base_kernel->numeric_count; d++, x += RK_POINT_BLOCK, z += RK_POINT_BLOCK) {
    RK_UNROLL
    for (int k = 0; k < 2 * cols; k++) sum[k] += vec_load(x + k % 2 * RK_LANES) * z[k / 2];
  }
}

/* The first coordinate of point i that the base kernel reads. */
RK_INLINE const double *get_coordinates(const rk_base_kernel *base_kernel, const rk_points *points,
                                        int i) {
  return points->packed + rk_get_point_offset(i, points->width) +
         (size_t)base_kernel->first * RK_POINT_BLOCK;
}

/* The base kernel's metric on `cols` columns of a patch, from column `first` on. */
RK_INLINE void compute_metric(const rk_tile_job *job, const rk_base_kernel *base_kernel,
                              const patch *p, int first, int cols, double *out) {
  const double *z = get_coordinates(base_kernel, &job->z, job->region.col + p->col + first);
  const int stride = p->stride;
  for (int i = 0; i < stride; i += TILE_ROWS) {
    const double *x = get_coordinates(base_kernel, &job->x, job->region.row + p->row + i);
    vec sum[2 * TILE_COLS];
    RK_UNROLL
    for (int k = 0; k < 2 * cols; k++) sum[k] = vec_all(0);
    if (base_kernel->profile->metric == RK_DOT_PRODUCT)
      add_inner_products(base_kernel, x, z, cols, sum);
    else
      add_distances(base_kernel, x, z, cols, sum);
    RK_UNROLL
    for (int k = 0; k < 2 * cols; k++)
      vec_store(out + (first + k / 2) * stride + i + k % 2 * RK_LANES, sum[k]);
  }
}

RK_INLINE const double *get_external_values(const rk_tile_job *job,
                                            const rk_base_kernel *base_kernel, const patch *p) {
  return job->external + base_kernel->external_index * job->external_size + p->row +
         p->col * job->external_stride;
}

RK_INLINE void add_shared_metric(const rk_tile_job *job, const rk_base_kernel *base_kernel,
                                 const patch *p, vec *out) {
  const bool squared = base_kernel->profile->metric == RK_DISTANCE;
  const int stride = p->stride;
  for (int j = 0; j < p->cols; j++) {
    const double *column = get_external_values(job, base_kernel, p) + j * job->external_stride;
    for (int i = 0; i < stride; i += RK_LANES, out++) {
      const vec shared = vec_load(column + i);
      if (squared)
        *out += shared * shared;
      else
        *out += shared;
    }
  }
}

/* Computing all TILE_COLS columns takes no longer than computing three singly. */
static RK_TARGET void compute_patch_metric(const rk_tile_job *job,
                                           const rk_base_kernel *base_kernel, const patch *p,
                                           vec *out) {
  if (p->cols > 2 && (job->region.col + p->col) % TILE_COLS == 0)
    compute_metric(job, base_kernel, p, 0, TILE_COLS, (double *)out);
  else
    for (int j = 0; j < p->cols; j++) compute_metric(job, base_kernel, p, j, 1, (double *)out);
  if (base_kernel->has_shared_metric) add_shared_metric(job, base_kernel, p, out);
}

RK_INLINE void apply_profile(const rk_base_kernel *base_kernel, rk_profile_function *function,
                             int vectors, vec *out) {
  for (int k = vectors; k % VEC_GROUP != 0; k++) out[k] = vec_all(0);
  for (int k = 0; k < vectors; k += VEC_GROUP) function(base_kernel, out + k);
}

static RK_TARGET void evaluate_base_kernel(const rk_tile_job *job,
                                           const rk_base_kernel *base_kernel, const patch *p,
                                           vec *out) {
  if (base_kernel->profile->metric != RK_EXTERNAL) {
    compute_patch_metric(job, base_kernel, p, out);
    apply_profile(base_kernel, base_kernel->profile->value, p->vectors, out);
    return;
  }
  for (int j = 0; j < p->cols; j++)
    memcpy((double *)out + j * p->stride,
           get_external_values(job, base_kernel, p) + j * job->external_stride,
           p->stride * sizeof(double));
}

/* out = a term's values, without its base kernel at index `omitted`. Pass `term->count` to omit
 * none. */
static RK_TARGET void evaluate_term(const rk_tile_job *job, const rk_term *term, int omitted,
                                    const patch *p, vec *out) {
  const int vectors = p->vectors, first = omitted == 0;
  const double weight = term->weight;
  if (first >= term->count) {
    for (int k = 0; k < vectors; k++) out[k] = vec_all(weight);
    return;
  }
  evaluate_base_kernel(job, job->base_kernels + term->base_kernels[first], p, out);
  for (int k = 0; weight != 1 && k < vectors; k++) out[k] *= weight;
  for (int a = first + 1; a < term->count; a++) {
    if (a == omitted) continue;
    patch_buffer factor;
    evaluate_base_kernel(job, job->base_kernels + term->base_kernels[a], p, factor.values);
    for (int k = 0; k < vectors; k++) out[k] *= factor.values[k];
  }
}

/* Store a patch, or add its product with v. Its columns are `stride` apart in `values`. */
static RK_TARGET void write_patch(const rk_tile_job *job, const patch *p, const double *values,
                                  size_t stride) {
  const int rows = p->rows, cols = p->cols;
  const double *columns[TILE_COLS];
  RK_UNROLL
  for (int j = 0; j < TILE_COLS; j++) columns[j] = values + rk_min(j, cols - 1) * stride;
  for (int j = 0; job->vectors == 0 && j < cols; j++) {
    double *out = job->out + p->row + (p->col + j) * job->out_stride;
    const double *column = values + j * stride;
    int i = 0;
    for (; i + RK_LANES <= rows; i += RK_LANES) vec_store(out + i, vec_load(column + i));
    for (; i < rows; i++) out[i] = column[i];
  }
  for (int k = 0; k < job->vectors; k++) {
    const double *v = job->v + p->col + k * job->v_stride;
    double *out = job->out + p->row + k * job->out_stride;
    if (cols == TILE_COLS) {
      double factors[TILE_COLS]; /* a copy, which the compiler knows that no store can alter */
      RK_UNROLL
      for (int j = 0; j < TILE_COLS; j++) factors[j] = v[j];
      add_columns(rows, TILE_COLS, columns, factors, out);
    } else {
      for (int j = 0; j < cols; j++)
        add_columns(rows, 1, &(const double *){values + j * stride}, &(double){v[j]}, out);
    }
  }
}

RK_INLINE void compute_patch(const rk_tile_job *job, const patch *p) {
  const rk_term *term = job->terms;
  const bool is_single_base_kernel = job->n_terms == 1 && term->count == 1 && term->weight == 1;
  if (is_single_base_kernel &&
      job->base_kernels[term->base_kernels[0]].profile->metric == RK_EXTERNAL) {
    write_patch(job, p, get_external_values(job, job->base_kernels + term->base_kernels[0], p),
                job->external_stride);
    return;
  }
  patch_buffer total, term_values;
  evaluate_term(job, term, term->count, p, total.values);
  while (++term < job->terms + job->n_terms) {
    evaluate_term(job, term, term->count, p, term_values.values);
    for (int k = 0, vectors = p->vectors; k < vectors; k++)
      total.values[k] += term_values.values[k];
  }
  write_patch(job, p, (const double *)total.values, p->stride);
}

static RK_TARGET void compute_tile(const rk_tile_job *job) {
  const rk_region region = job->region;
  const int blocks = CACHED_COORDINATES / RK_POINT_BLOCK / rk_max(job->x.width, 1);
  const int height = rk_max(blocks, 1) * RK_POINT_BLOCK;
  for (int begin = 0; begin < region.rows; begin += height) {
    const int end = begin + rk_min(height, region.rows - begin);
    patch p = {0};
    for (int j = 0; j < region.cols; j += p.cols) {
      for (int i = begin; i < end; i += p.rows) {
        p = get_patch(job, i, end, j);
        if (!job->lower || region.row + i + p.rows > region.col + j) compute_patch(job, &p);
      }
    }
  }
}
