/* The landmark back end for one lambda and very large n, with m features. Summing the moments takes
 * O(n m^2). Instead, the moments of a subsample precondition conjugate gradients, as in FALKON, at
 * O(n m) per iteration, and estimate the df and the log determinant. If PCG converges slowly, the
 * subsample was unrepresentative and the caller sums all the moments. PCG starts from the
 * subsample's solution, so its rounding error is relative to a small correction. */
#include "ridge/conjugate_gradients.h"
#include "ridge/landmark.h"

#include <float.h>
#include <math.h>

enum { ROWS_PER_FEATURE = 64, MIN_SAMPLE_STEP = 4 };

/* Summing the moments costs as much as ITERATIONS_PER_FEATURE * m iterations. PCG is tried if that
 * is at least MIN_ITERATIONS, and n m^2 is at least MIN_WORK, which takes a second or two. */
static const double ITERATIONS_PER_FEATURE = 0.035, MIN_ITERATIONS = 14, MIN_WORK = 1e11;

/* The assumed ratio of the largest error in a fitted value to the root mean square error. */
static const double MAX_TO_RMS_ERROR = 3;

typedef struct {
  rk_linear_system linear_system;
  const rk_landmark *landmark;
  rk_matrix null_products; /* F'W N L^-T on all rows, as in rk_primal */
  double lambda;
} normal_equations;

int rk_landmark_choose_sample_step(const rk_features *features) {
  const int rank = features->rank, sample_step = features->n / ROWS_PER_FEATURE / rk_max(rank, 1);
  const bool is_faster = sample_step >= MIN_SAMPLE_STEP &&
                         ITERATIONS_PER_FEATURE * rank >= MIN_ITERATIONS &&
                         (double)features->n * rank * rank >= MIN_WORK;
  return is_faster && !features->stored.data && features->kernel.n_external == 0 ? sample_step : 1;
}

void rk_landmark_take_sample(int sample_step, rk_features *features, rk_null_space *null,
                             const double **y) {
  const rk_null_space full_null = *null;
  const int n = features->n = full_null.n / sample_step;
  int *rows = rk_allocate(n, sizeof(int));
  double *weights = rk_allocate_doubles(n),
         *packed = rk_allocate_doubles((size_t)rk_pad_to_block(n) * features->x.width);
  *null = (rk_null_space){.n = n,
                          .rank = full_null.rank,
                          .basis = rk_new_matrix(n, full_null.rank),
                          .weights = weights};
  double *response = rk_allocate_doubles(n);
  uint64_t state = 0;
  for (int i = 0; i < n; i++) {
    rows[i] = i * sample_step + (int)(sample_step * rk_draw_uniform(&state));
    response[i] = (*y)[rows[i]];
    weights[i] = full_null.weights[rows[i]] * full_null.n / n;
    for (int j = 0; j < full_null.rank; j++)
      rk_get_column(null->basis, j)[i] = rk_get_column(full_null.basis, j)[rows[i]];
  }
  features->x = rk_gather_points(features->x, n, rows, packed);
  *y = response;
}

static void apply_preconditioner(const rk_linear_system *linear_system, rk_matrix residuals,
                                 rk_matrix preconditioned) {
  const normal_equations *normal = (const normal_equations *)linear_system;
  preconditioned.rows = residuals.rows;
  for (int j = 0; j < preconditioned.rows; j++) preconditioned.data[j] = residuals.data[j];
  rk_primal_solve(&normal->landmark->primal, normal->lambda, preconditioned);
}

static void apply_normal_matrix(const rk_linear_system *linear_system, rk_matrix residuals,
                                rk_matrix preconditioned, rk_matrix products) {
  (void)residuals;
  const normal_equations *normal = (const normal_equations *)linear_system;
  const rk_matrix null_products = normal->null_products;
  rk_features_normal_apply(&normal->landmark->features, normal->landmark->ridge.null.weights,
                           rk_wrap_matrix(preconditioned.data, products.rows, 1),
                           preconditioned.data + products.rows, products);
  rk_axpy(products.rows, normal->lambda, preconditioned.data, products.data);
  for (int j = 0; j < null_products.cols; j++) {
    const double *column = rk_get_column(null_products, j);
    rk_axpy(products.rows, -rk_inner_product(products.rows, column, preconditioned.data), column,
            products.data);
  }
}

/* [F'W r, F'W N L^-T], where r is y - values, residualised on N. */
static rk_matrix compute_gradient_products(const rk_landmark *landmark, const double *values) {
  const rk_null_space *null = &landmark->ridge.null;
  const int p = null->rank;
  const rk_matrix out = rk_new_matrix(landmark->features.rank, 1 + p);
  const void *mark = rk_mark_memory();
  const rk_matrix rhs = rk_new_matrix(null->n, 1 + p);
  for (int i = 0; i < null->n; i++) rhs.data[i] = landmark->y[i] - values[i];
  rk_null_space_residualise(null, rhs.data, rk_allocate_zeros(p));
  rk_null_space_orthonormalise(null, rk_get_block(rhs, 0, 1, null->n, p));
  for (int j = 0; j <= p; j++)
    for (int i = 0; i < null->n; i++) rk_get_column(rhs, j)[i] *= null->weights[i];
  rk_features_apply_transpose(&landmark->features, rhs, out);
  rk_release_memory(mark);
  return out;
}

/* The approximate relative rounding error of the PCG solution. Its products sum kernel values
 * before applying T, which amplifies their error. */
static double estimate_relative_error(const rk_landmark *landmark, double lambda) {
  const rk_matrix t = landmark->features.transform;
  const double trace = landmark->primal.rounding_error / DBL_EPSILON;
  double largest = 0;
  for (size_t k = 0; k < (size_t)t.rows * t.cols; k++) largest = fmax(largest, fabs(t.data[k]));
  const rk_null_space *null = &landmark->ridge.null;
  return DBL_EPSILON * largest * sqrt(trace / rk_sum(null->n, null->weights)) *
         sqrt(trace / lambda);
}

bool rk_landmark_refine_pcg(rk_landmark *landmark, double lambda, rk_matrix theta) {
  if (lambda < landmark->ridge.lambda_min ||
      estimate_relative_error(landmark, lambda) > landmark->limits.tolerance)
    return false;
  const rk_matrix values = rk_wrap_matrix(theta.data + theta.rows, landmark->features.n, 1);
  rk_features_apply(&landmark->features, theta, values);
  const rk_matrix rhs = compute_gradient_products(landmark, values.data);
  rk_axpy(theta.rows, -lambda, theta.data, rhs.data);
  const normal_equations normal = {{apply_preconditioner, apply_normal_matrix, NULL,
                                    (int)(ITERATIONS_PER_FEATURE * theta.rows),
                                    landmark->features.progress},
                                   landmark,
                                   rk_get_block(rhs, 0, 1, rhs.rows, rhs.cols - 1),
                                   lambda};
  const double threshold =
      pow(landmark->limits.tolerance / MAX_TO_RMS_ERROR, 2) * landmark->primal.total_ss;
  landmark->ridge.iterations =
      rk_solve_pcg(&normal.linear_system, rk_get_block(rhs, 0, 0, rhs.rows, 1),
                   rk_wrap_matrix(theta.data, theta.rows + values.rows, 1), &threshold, NULL);
  return landmark->ridge.iterations >= 0;
}
