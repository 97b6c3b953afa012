/* The gradient of sum G[i, j] K[i, j] in a kernel's log scales and log term weights. It uses the
 * patches of tile_body.h, which must be included first. */

typedef enum { SQUARED_DIFFERENCE, CODE_MISMATCH } coordinate_term;

RK_INLINE void add_to_sum(const rk_tile_job *job, int index, vec x) {
  double *sum = job->out + (size_t)index * RK_MAX_LANES;
  vec_store(sum, vec_load(sum) + x);
}

/* For each numeric coordinate, or each of factor codes, add the sum of its part of the squared
 * distance times the patch of `weights`. A tile of those stays in registers. `term` is a constant
 * wherever this is inlined. */
RK_INLINE void add_coordinate_sums(const rk_tile_job *job, const rk_base_kernel *base_kernel,
                                   coordinate_term term, const patch *p, const double *weights) {
  const int begin = term == CODE_MISMATCH ? base_kernel->numeric_count : 0;
  const int end = base_kernel->numeric_count + (term == CODE_MISMATCH) * base_kernel->factor_count;
  const double *z = get_coordinates(base_kernel, &job->z, job->region.col + p->col);
  for (int i = 0; begin < end && i < p->stride; i += TILE_ROWS) {
    const double *x = get_coordinates(base_kernel, &job->x, job->region.row + p->row + i);
    vec tile[2 * TILE_COLS];
    RK_UNROLL
    for (int k = 0; k < 2 * TILE_COLS; k++)
      tile[k] = k / 2 < p->cols ? vec_load(weights + k / 2 * p->stride + i + k % 2 * RK_LANES)
                                : vec_all(0);
    for (int d = begin; d < end; d++) {
      const double *x_d = x + (size_t)d * RK_POINT_BLOCK, *z_d = z + (size_t)d * RK_POINT_BLOCK;
      vec sums[4] = {{0}};
      RK_UNROLL
      for (int k = 0; k < 2 * TILE_COLS; k++) {
        const vec difference = vec_load(x_d + k % 2 * RK_LANES) - z_d[k / 2];
        if (term == SQUARED_DIFFERENCE) sums[k % 4] += tile[k] * difference * difference;
        if (term == CODE_MISMATCH) sums[k % 4] += vec_where((vec_bits)(difference != 0), tile[k]);
      }
      vec sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
      if (term == CODE_MISMATCH) sum *= base_kernel->scale[d] * base_kernel->scale[d];
      add_to_sum(job, base_kernel->first + d, sum);
    }
  }
}

/* Add the derivatives in a base kernel's log scales, if it has a lengthscale. Returns
 * the sum of its values times `weights`, which is overwritten. */
RK_INLINE vec add_base_kernel_gradient(const rk_tile_job *job, const rk_base_kernel *base_kernel,
                                       const patch *p, vec *weights) {
  const rk_profile *profile = base_kernel->profile;
  const int vectors = p->vectors;
  patch_buffer values, derivatives;
  vec total = {0};
  if (profile->derivative) {
    compute_patch_metric(job, base_kernel, p, derivatives.values);
    for (int k = 0; k < vectors; k++) values.values[k] = derivatives.values[k];
    apply_profile(base_kernel, profile->value, vectors, values.values);
    apply_profile(base_kernel, profile->derivative, vectors, derivatives.values);
  } else {
    evaluate_base_kernel(job, base_kernel, p, values.values);
  }
  for (int k = 0; k < vectors; k++) total += weights[k] * values.values[k];
  if (!profile->derivative) return total;
  for (int k = 0; k < vectors; k++) weights[k] *= -derivatives.values[k];
  add_coordinate_sums(job, base_kernel, SQUARED_DIFFERENCE, p, (const double *)weights);
  add_coordinate_sums(job, base_kernel, CODE_MISMATCH, p, (const double *)weights);
  return total;
}

/* By the product rule, each base kernel's weights are `g`, the patch of G, times its cofactor. */
RK_INLINE void add_term_gradient(const rk_tile_job *job, int t, const patch *p, const vec *g) {
  const rk_term *term = job->terms + t;
  for (int index = 0; index < term->count; index++) {
    patch_buffer weights;
    evaluate_term(job, term, index, p, weights.values);
    for (int k = 0, vectors = p->vectors; k < vectors; k++) weights.values[k] *= g[k];
    const vec total = add_base_kernel_gradient(job, job->base_kernels + term->base_kernels[index],
                                               p, weights.values);
    if (index == 0) add_to_sum(job, job->x.width + t, total);
  }
}

static RK_TARGET void add_tile_gradient(const rk_tile_job *job) {
  for (int i = 0; i < job->region.rows; i += PATCH_ROWS) {
    for (int j = 0; j < job->region.cols;) {
      const patch p = get_patch(job, i, job->region.rows, j);
      patch_buffer g;
      for (vec *next = g.values; j < p.col + p.cols; j++)
        for (int row = 0; row < p.stride; row += RK_LANES)
          *next++ = vec_load_some(job->v + j * job->v_stride + i + row, p.rows - row);
      for (int t = 0; t < job->n_terms; t++) add_term_gradient(job, t, &p, g.values);
    }
  }
}
