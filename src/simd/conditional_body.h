/* The routines of conditional.h. A triangle is packed by rows, and includes the diagonal. */
#include "simd/conditional.h"
#include "simd/vector.h"

enum { CHOLESKY_ROWS = 4 }; /* rows that share each load of the pivot row */

/* The triangles of the workspace. CHOLESKY holds the factor of S, with reciprocal pivots. */
enum { CHOLESKY, TERM_VALUES, BASE_VALUES, BASE_DERIVATIVES, PAIR_ADJOINTS };

RK_INLINE vec *get_triangle(const rk_conditional_job *job, int index) {
  return (vec *)job->workspace + index * rk_count_triangle_vectors(job->size);
}

RK_INLINE vec *get_packed_row(vec *triangle, int row) {
  return triangle + (size_t)row * (row + 1) / 2;
}

/* The part of the squared distance between two points that comes from coordinate d. */
RK_INLINE vec square_difference(const rk_base_kernel *base_kernel, int d, vec x, vec z) {
  const double scale = base_kernel->scale[d];
  if (d >= base_kernel->numeric_count) return vec_where((vec_bits)(x != z), vec_all(scale * scale));
  const vec difference = (x - z) * scale;
  return difference * difference;
}

static RK_TARGET void compute_set_metric(const rk_conditional_job *job,
                                         const rk_base_kernel *base_kernel, vec *out) {
  const rk_base_kernel base = *base_kernel; /* a copy, which no store can alter */
  const size_t width = job->width;
  memset(out, 0, rk_count_triangle_vectors(job->size) * sizeof(vec));
  for (int d = 0; d < base.numeric_count + base.factor_count; d++) {
    const vec *x = (const vec *)job->x + base.first + d;
    for (int a = 0; a <= job->size; a++) {
      vec *row = get_packed_row(out, a);
      const vec x_a = x[a * width];
      if (base.profile->metric == RK_DOT_PRODUCT)
        for (int b = 0; b <= a; b++) row[b] += x_a * x[b * width];
      else
        for (int b = 0; b <= a; b++) row[b] += square_difference(&base, d, x_a, x[b * width]);
    }
  }
}

RK_INLINE void apply_set_profile(const rk_conditional_job *job, const rk_base_kernel *base_kernel,
                                 rk_profile_function *function, vec *triangle) {
  const size_t count = rk_count_triangle_vectors(job->size);
  for (size_t k = 0; k < count; k += VEC_GROUP) function(base_kernel, triangle + k);
}

/* out *= the values of a term's base kernels from index `first` on, but for that at `omitted`. */
static RK_TARGET void multiply_base_values(const rk_conditional_job *job, const rk_term *term,
                                           int first, int omitted, vec *out) {
  const size_t count = rk_count_triangle_vectors(job->size);
  vec *values = get_triangle(job, BASE_VALUES);
  for (int index = first; index < term->count; index++) {
    if (index == omitted) continue;
    const rk_base_kernel *base_kernel = job->base_kernels + term->base_kernels[index];
    compute_set_metric(job, base_kernel, values);
    apply_set_profile(job, base_kernel, base_kernel->profile->value, values);
    for (size_t k = 0; k < count; k++) out[k] *= values[k];
  }
}

RK_INLINE void fill_set_covariance(const rk_conditional_job *job, vec *covariance) {
  const size_t count = rk_count_triangle_vectors(job->size);
  for (int t = 0; t < job->n_terms; t++) {
    const rk_term *term = job->terms + t;
    const double weight = term->weight;
    vec *values = t == 0 ? covariance : get_triangle(job, TERM_VALUES);
    if (term->count == 0) {
      for (size_t k = 0; k < count; k++) values[k] = vec_all(1);
    } else {
      const rk_base_kernel *base_kernel = job->base_kernels + term->base_kernels[0];
      compute_set_metric(job, base_kernel, values);
      apply_set_profile(job, base_kernel, base_kernel->profile->value, values);
      multiply_base_values(job, term, 1, term->count, values);
    }
    for (size_t k = 0; t == 0 && weight != 1 && k < count; k++) covariance[k] *= weight;
    for (size_t k = 0; t > 0 && k < count; k++) covariance[k] += weight * values[k];
  }
  const vec *nuggets = (const vec *)job->nuggets;
  for (int a = 0; a <= job->size; a++) get_packed_row(covariance, a)[a] += nuggets[a];
  if (job->cross)
    memcpy(get_packed_row(covariance, job->size), job->cross, job->size * sizeof(vec));
}

/* Column j of the Cholesky factor, in `count` rows from `first`. `count` is a constant wherever
 * this is inlined. */
RK_INLINE void eliminate_rows(vec *l, int j, int first, int count) {
  const vec *pivot_row = get_packed_row(l, j);
  vec *rows[CHOLESKY_ROWS], sums[CHOLESKY_ROWS];
  RK_UNROLL
  for (int r = 0; r < count; r++) {
    rows[r] = get_packed_row(l, first + r);
    sums[r] = rows[r][j];
  }
  for (int k = 0; k < j; k++) {
    RK_UNROLL
    for (int r = 0; r < count; r++) sums[r] -= rows[r][k] * pivot_row[k];
  }
  RK_UNROLL
  for (int r = 0; r < count; r++) rows[r][j] = sums[r] * pivot_row[j];
}

/* Overwrite x with L^-T x, for the neighbours' block L of the factor. */
RK_INLINE void solve_set_upper(vec *l, int size, vec *x) {
  for (int a = size - 1; a >= 0; a--) {
    const vec *row = get_packed_row(l, a);
    const vec x_a = x[a] *= row[a];
    for (int b = 0; b < a; b++) x[b] -= row[b] * x_a;
  }
}

/* A conditional variance is at least the point's nugget, which bounds the effect of rounding. */
static RK_TARGET void compute_conditional(const rk_conditional_job *job) {
  const int size = job->size;
  const vec *nuggets = (const vec *)job->nuggets;
  vec *l = get_triangle(job, CHOLESKY), *weights = (vec *)job->weights;
  fill_set_covariance(job, l);
  for (int j = 0; j <= size; j++) {
    vec *row = get_packed_row(l, j), variance = row[j];
    for (int k = 0; k < j; k++) variance -= row[k] * row[k];
    weights[size] = RK_MAX(nuggets[j], variance);
    row[j] = 1 / RK_SQRT(weights[size]);
    int i = j + 1;
    for (; i + CHOLESKY_ROWS <= size + 1; i += CHOLESKY_ROWS)
      eliminate_rows(l, j, i, CHOLESKY_ROWS);
    for (; i <= size; i++) eliminate_rows(l, j, i, 1);
  }
  for (int k = 0; k < size; k++) weights[k] = get_packed_row(l, size)[k];
  solve_set_upper(l, size, weights);
}

/* With v = (-weights, 1), the differentials are d(variance) = v'dS v and d(weights) = S_N^-1 times
 * the leading rows of dS v, where S_N is the neighbours' block of S. So the function's differential
 * is w'dS v for one vector w, and `out` gets the coefficient of each entry in the lower triangle of
 * dS. */
RK_INLINE void compute_pair_adjoints(const rk_conditional_job *job, vec *out) {
  const int size = job->size;
  const vec *weights = (const vec *)job->weights;
  vec *l = get_triangle(job, CHOLESKY), *w = (vec *)job->adjoint;
  for (int a = 0; a < size; a++) {
    const vec *row = get_packed_row(l, a);
    vec sum = w[a];
    for (int b = 0; b < a; b++) sum -= row[b] * w[b];
    w[a] = sum * row[a];
  }
  solve_set_upper(l, size, w);
  for (int a = 0; a < size; a++) w[a] -= w[size] * weights[a];
  memset(out, 0, rk_count_triangle_vectors(size) * sizeof(vec));
  for (int a = 0; a <= size; a++) {
    vec *row = get_packed_row(out, a);
    const vec v_a = a < size ? -weights[a] : vec_all(1), w_a = w[a];
    for (int b = 0; b < a; b++) row[b] = v_a * w[b] - w_a * weights[b];
    row[a] = v_a * w_a;
  }
}

/* Add the derivatives of the sum of `cofactors` times the base kernel's values in its log scales,
 * and return that sum. */
RK_INLINE vec add_set_scale_gradient(const rk_conditional_job *job,
                                     const rk_base_kernel *base_kernel, const vec *cofactors) {
  const rk_base_kernel base = *base_kernel;
  const size_t count = rk_count_triangle_vectors(job->size), width = job->width;
  vec *values = get_triangle(job, BASE_VALUES), *slopes = get_triangle(job, BASE_DERIVATIVES);
  vec total = {0};
  compute_set_metric(job, &base, values);
  memcpy(slopes, values, count * sizeof(vec));
  apply_set_profile(job, &base, base.profile->value, values);
  for (size_t k = 0; k < count; k++) total += cofactors[k] * values[k];
  if (!base.profile->derivative) return total;
  apply_set_profile(job, &base, base.profile->derivative, slopes);
  for (size_t k = 0; k < count; k++) slopes[k] *= cofactors[k];
  for (int d = 0; d < base.numeric_count + base.factor_count; d++) {
    const vec *x = (const vec *)job->x + base.first + d;
    for (int a = 1; a <= job->size; a++) {
      const vec *row = get_packed_row(slopes, a), x_a = x[a * width];
      vec sum = {0};
      for (int b = 0; b < a; b++) sum += row[b] * square_difference(&base, d, x_a, x[b * width]);
      ((vec *)job->gradient)[base.first + d] -= sum;
    }
  }
  return total;
}

static RK_TARGET void add_conditional_gradient(const rk_conditional_job *job) {
  const size_t count = rk_count_triangle_vectors(job->size);
  vec *adjoints = get_triangle(job, PAIR_ADJOINTS), *cofactors = get_triangle(job, TERM_VALUES);
  compute_pair_adjoints(job, adjoints);
  for (int t = 0; t < job->n_terms; t++) {
    const rk_term *term = job->terms + t;
    const double weight = term->weight;
    for (int index = 0; index < term->count; index++) {
      for (size_t k = 0; k < count; k++) cofactors[k] = weight * adjoints[k];
      multiply_base_values(job, term, 0, index, cofactors);
      const vec total =
          add_set_scale_gradient(job, job->base_kernels + term->base_kernels[index], cofactors);
      if (index == 0) ((vec *)job->gradient)[job->width + t] += total;
    }
  }
}
