/* The kernel tile against the kernels' formulas in libm, and its gradient against finite
 * differences. */
#include "check.h"

#include <float.h>
#include <math.h>
#include <string.h>

static const double TOLERANCE = 1e-13;

/* Points have NUMERIC_COUNT numeric coordinates and then FACTOR_COUNT factor codes. */
enum {
  NUMERIC_COUNT = 3,
  FACTOR_COUNT = 2,
  WIDTH = NUMERIC_COUNT + FACTOR_COUNT,
  EXTERNAL_COUNT = 2,
  NO_COORDINATE = -1
};

static const double SCALES[WIDTH] = {0.7, 1.3, 0.4, 0.9, 0.5};

static const struct {
  const char *profile;
  rk_base_kernel base_kernel;
} BASE_KERNELS[] = {
    {"gaussian", {.numeric_count = NUMERIC_COUNT, .factor_count = FACTOR_COUNT}},
    {"laplace", {.first = 1, .numeric_count = 2, .factor_count = 1}},
    {"matern_3_2", {.numeric_count = 2}},
    {"matern_5_2", {.first = 2, .numeric_count = 1, .factor_count = FACTOR_COUNT}},
    {"odd_power", {.numeric_count = 1, .degree = 1}},
    {"log_power", {.numeric_count = 2, .degree = 2}},
    {"polynomial", {.numeric_count = NUMERIC_COUNT, .degree = 3, .offset = 0.5}},
    {"reciprocal", {.numeric_count = NUMERIC_COUNT}},
    {"external", {.external_index = 1}},
    {"gaussian", {.first = 1, .numeric_count = 2, .factor_count = 1, .prescaled = true}}};

/* A sum of products. */
static const int TERM_INDICES[] = {0, 6, 1, 2, 8, 3, 4, 5};
static const rk_term SUM[] = {{0.3, 2, TERM_INDICES},
                              {1.5, 3, TERM_INDICES + 2},
                              {0.8, 1, TERM_INDICES + 5},
                              {0.1, 2, TERM_INDICES + 6}};

static double get_coordinate(rk_points points, int i, int d) {
  return points.packed[rk_get_point_offset(i, points.width) + (size_t)d * RK_POINT_BLOCK];
}

static double evaluate_profile(const rk_base_kernel *base_kernel, double s) {
  const double r = sqrt(s);
  const char *name = base_kernel->profile->name;
  if (!strcmp(name, "gaussian")) return exp(-s / 2);
  if (!strcmp(name, "laplace")) return exp(-r);
  if (!strcmp(name, "matern_3_2")) return (1 + r) * exp(-r);
  if (!strcmp(name, "matern_5_2")) return (1 + r + s / 3) * exp(-r);
  if (!strcmp(name, "odd_power")) return pow(r, 2 * base_kernel->degree + 1);
  if (!strcmp(name, "log_power")) return s > 0 ? pow(s, base_kernel->degree) * log(s) : 0;
  return s > 0 ? 1 / r : 0;
}

/* The scale of one coordinate, in the base kernels that have a lengthscale, is multiplied by
 * `factor`. */
typedef struct {
  int coordinate;
  double factor;
} perturbation;

static const perturbation UNPERTURBED = {NO_COORDINATE, 1};

static double evaluate_base_kernel(const rk_tile_job *job, const rk_base_kernel *base_kernel, int i,
                                   int j, perturbation change) {
  if (base_kernel->profile->metric == RK_EXTERNAL)
    return job
        ->external[i + j * job->external_stride + base_kernel->external_index * job->external_size];
  double s = 0, inner = 0;
  for (int d = 0; d < base_kernel->numeric_count + base_kernel->factor_count; d++) {
    const double x = get_coordinate(job->x, job->region.row + i, base_kernel->first + d);
    const double z = get_coordinate(job->z, job->region.col + j, base_kernel->first + d);
    double difference = d < base_kernel->numeric_count ? x - z : x != z;
    if (d >= base_kernel->numeric_count || !base_kernel->prescaled)
      difference *= base_kernel->scale[d];
    if (base_kernel->first + d == change.coordinate && base_kernel->profile->derivative)
      difference *= change.factor;
    s += difference * difference;
    inner += x * z;
  }
  if (base_kernel->profile->metric == RK_DOT_PRODUCT)
    return pow(inner + base_kernel->offset, base_kernel->degree);
  return evaluate_profile(base_kernel, s);
}

static double evaluate_term(const rk_tile_job *job, rk_term term, int i, int j,
                            perturbation change) {
  double value = term.weight;
  for (int a = 0; a < term.count; a++)
    value *= evaluate_base_kernel(job, job->base_kernels + term.base_kernels[a], i, j, change);
  return value;
}

static double evaluate_kernel(const rk_tile_job *job, int i, int j, perturbation change) {
  double value = 0;
  for (int k = 0; k < job->n_terms; k++) value += evaluate_term(job, job->terms[k], i, j, change);
  return value;
}

static rk_points draw_points(fixture *t, int n, int width) {
  double *packed = new_random_array(t, (size_t)rk_pad_to_block(n) * width, -1, 1);
  for (int i = 0; i < n; i++)
    for (int d = NUMERIC_COUNT; d < WIDTH; d++)
      packed[rk_get_point_offset(i, width) + (size_t)d * RK_POINT_BLOCK] =
          floor(draw_uniform(t, 0, 3));
  return (rk_points){packed, n, width};
}

/* Rows and columns are the same points, so that some distances are 0. */
static rk_tile_job draw_job(fixture *t, rk_region region, int width, int count,
                            const rk_term *terms) {
  rk_base_kernel *base_kernels = t->base_kernels;
  for (int a = 0; a < COUNT(BASE_KERNELS); a++) {
    base_kernels[a] = BASE_KERNELS[a].base_kernel;
    base_kernels[a].profile = rk_find_profile(t->simd, BASE_KERNELS[a].profile);
    base_kernels[a].scale = SCALES;
  }
  rk_tile_job job = {
      .base_kernels = base_kernels, .terms = terms, .n_terms = count, .region = region};
  job.x = job.z = draw_points(t, rk_max(region.row + region.rows, region.col + region.cols), width);
  job.external_stride = rk_pad_to_block(region.rows);
  job.external_size = job.external_stride * region.cols;
  job.external = new_random_array(t, EXTERNAL_COUNT * job.external_size, -1, 1);
  return job;
}

/* K itself if there are no vectors, and K v otherwise. */
static void check_values(fixture *t, rk_tile_job job, int vectors) {
  const rk_region region = job.region;
  job.vectors = vectors;
  job.v_stride = (size_t)region.cols + 2;
  job.v = new_random_array(t, job.v_stride * vectors, -1, 1);
  job.out_stride = (size_t)region.rows + 1;
  const size_t size = job.out_stride * (vectors > 0 ? vectors : region.cols);
  job.out = new_random_array(t, size, -1, 1);
  double *expected = copy_array(t, size, job.out);
  for (int j = 0; j < region.cols; j++) {
    for (int i = 0; i < region.rows; i++) {
      const double value = evaluate_kernel(&job, i, j, UNPERTURBED);
      if (vectors == 0) expected[i + j * job.out_stride] = value;
      for (int k = 0; k < vectors; k++)
        expected[i + k * job.out_stride] += value * job.v[j + k * job.v_stride];
    }
  }
  t->simd->compute_tile(&job);
  expect_all_near(t, vectors > 0 ? "tile's product" : "tile", size, job.out, expected, TOLERANCE);
  release_arrays(t, "tile");
}

/* The derivative of K[i, j] in the log of a scale or, after those, of a term's weight. */
static double compute_derivative(const rk_tile_job *job, int i, int j, int parameter) {
  const double difference = 1e-5;
  if (parameter >= WIDTH)
    return evaluate_term(job, job->terms[parameter - WIDTH], i, j, UNPERTURBED);
  return (evaluate_kernel(job, i, j, (perturbation){parameter, exp(difference)}) -
          evaluate_kernel(job, i, j, (perturbation){parameter, exp(-difference)})) /
         (2 * difference);
}

static void check_gradient(fixture *t, rk_region region) {
  rk_tile_job job = draw_job(t, region, WIDTH, COUNT(SUM), SUM);
  const int parameters = WIDTH + job.n_terms;
  job.v_stride = region.rows;
  job.v = new_random_array(t, job.v_stride * region.cols, -1, 1);
  job.out = new_filled_array(t, (size_t)parameters * RK_MAX_LANES, 1);
  for (int a = 0; a < COUNT(BASE_KERNELS); a++) t->base_kernels[a].prescaled = true;
  t->simd->add_tile_gradient(&job);
  for (int p = 0; p < parameters; p++) {
    double expected = RK_MAX_LANES, actual = 0;
    for (int lane = 0; lane < RK_MAX_LANES; lane++) actual += job.out[p * RK_MAX_LANES + lane];
    for (int j = 0; j < region.cols; j++)
      for (int i = 0; i < region.rows; i++)
        expected += job.v[i + j * job.v_stride] * compute_derivative(&job, i, j, p);
    expect_near(t, "tile_gradient", actual, expected, p < WIDTH ? 1e-8 : TOLERANCE);
  }
  release_arrays(t, "tile_gradient");
}

void check_tile(fixture *t) {
  static const rk_region regions[] = {{0, 1, 0, 1},    {0, 16, 0, 4},  {0, 7, 3, 10},
                                      {16, 19, 14, 7}, {32, 45, 0, 5}, {0, 139, 5, 13}};
  for (int k = 0; k < COUNT(regions); k++) {
    for (int a = 0; a < COUNT(BASE_KERNELS); a++)
      check_values(t, draw_job(t, regions[k], WIDTH, 1, &(rk_term){1, 1, &a}), 0);
    for (int vectors = 0; vectors <= 3; vectors++)
      check_values(t, draw_job(t, regions[k], WIDTH, COUNT(SUM), SUM), vectors);
    if (regions[k].col % RK_POINT_BLOCK == 0) check_gradient(t, regions[k]);
  }
  check_gradient(t, (rk_region){16, 133, 16, 11});
  /* Points so wide that the rows are taken a block at a time. */
  check_values(t, draw_job(t, (rk_region){0, 37, 0, 6}, 150, COUNT(SUM), SUM), 2);
}

/* The profile at the distances `x`, to a few units in the last place. */
static void check_profile(fixture *t, const char *label, const char *name, int n, const double *x) {
  const rk_base_kernel base_kernel = {rk_find_profile(t->simd, name), 0, 1, 0,
                                      .scale = &(double){1}};
  const rk_term term = {1, 1, &(int){0}};
  rk_tile_job job = {&base_kernel, &term, 1, .region = {0, n, 0, 1},
                     .out = new_filled_array(t, n, NAN)};
  job.x = (rk_points){x, n, 1};
  job.z = (rk_points){new_filled_array(t, RK_POINT_BLOCK, 0), 1, 1};
  t->simd->compute_tile(&job);
  for (int i = 0; i < n; i++) {
    const double expected = evaluate_profile(&base_kernel, x[i] * x[i]);
    expect_within(t, label, job.out[i], expected, 4 * DBL_EPSILON * fabs(expected) + 2 * DBL_MIN);
  }
}

void check_elementary(fixture *t) {
  enum { N = 64 * RK_POINT_BLOCK };
  double *wide_range = new_random_array(t, N, -300, 300);
  for (int i = 0; i < N; i++) wide_range[i] = exp(wide_range[i]);
  check_profile(t, "exp", "laplace", N, new_random_array(t, N, 0, 750));
  check_profile(t, "exp", "gaussian", N, new_random_array(t, N, 0, 39));
  check_profile(t, "exp", "gaussian", N, wide_range);
  check_profile(t, "log", "log_power", N, new_random_array(t, N, 0.5, 1.5));
  check_profile(t, "log", "log_power", N, wide_range);
  check_profile(t, "sqrt", "reciprocal", N, wide_range);
  release_arrays(t, "the elementary functions");
}
