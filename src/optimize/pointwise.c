/* The smooth losses that have one block and are a sum over the rows. Each is defined by its
 * functions and its row in LOSSES. A row of weight 0 contributes nothing. */
#include "optimize/smooth.h"

#include <math.h>
#include <string.h>

typedef struct {
  rk_loss loss;
  double parameter;
  double *constants; /* n: a precomputed function of y, or NULL */
} pointwise_loss;

/* r^2 for |r| <= delta, and delta (2 |r| - delta) otherwise, where `parameter` is delta. */
static double evaluate_huber(rk_loss *loss, const double *weights, rk_matrix f,
                             rk_derivatives *out) {
  const double delta = ((const pointwise_loss *)loss)->parameter;
  double sum = 0;
  for (int i = 0; i < loss->n; i++) {
    const double r = loss->y[i] - f.data[i];
    const double clipped = r > delta ? delta : r < -delta ? -delta : r;
    sum += weights[i] * clipped * (2 * r - clipped);
    if (!out) continue;
    out->score.data[i] = weights[i] * clipped;
    out->working_weights.data[i] = clipped == r ? weights[i] : 0;
  }
  return sum;
}

/* The log likelihood of the saturated model. */
static double compute_logistic_constant(double y) {
  return y > 0 && y < 1 ? y * log(y) + (1 - y) * log1p(-y) : 0;
}

/* Half the binomial deviance, where y is the fraction of successes. It is computed from the
 * observed fraction and the probability of the less probable class, which avoids cancellation in 1
 * - p. `sign` selects that class without a branch, which would often be mispredicted. */
static double evaluate_logistic(rk_loss *loss, const double *weights, rk_matrix f,
                                rk_derivatives *out) {
  const double *saturated = ((const pointwise_loss *)loss)->constants;
  double sum = 0;
  for (int i = 0; i < loss->n; i++) {
    const double link = f.data[i] + loss->offset[i], odds = exp(-fabs(link));
    const double sign = copysign(1, link), minority_fraction = (1 + sign) / 2 - sign * loss->y[i];
    const double minority_probability = odds / (1 + odds);
    sum += weights[i] * (rk_log1p(odds) + minority_fraction * fabs(link) + saturated[i]);
    if (!out) continue;
    out->score.data[i] = weights[i] / 2 * sign * (minority_probability - minority_fraction);
    out->working_weights.data[i] =
        weights[i] / 2 * minority_probability * (1 - minority_probability);
  }
  return sum;
}

static double compute_poisson_constant(double y) {
  return y > 0 ? log(y) : 0;
}

/* Half the deviance under the log link: y log(y / mean) - (y - mean). */
static double evaluate_poisson(rk_loss *loss, const double *weights, rk_matrix f,
                               rk_derivatives *out) {
  const double *log_y = ((const pointwise_loss *)loss)->constants;
  double sum = 0;
  for (int i = 0; i < loss->n; i++) {
    const double link = f.data[i] + loss->offset[i], y = loss->y[i];
    const double mean = weights[i] > 0 ? exp(link) : 0; /* exp() may overflow on a held-out row */
    sum += weights[i] * (y * (log_y[i] - link) - (y - mean));
    if (!out) continue;
    out->score.data[i] = weights[i] / 2 * (y - mean);
    out->working_weights.data[i] = weights[i] / 2 * mean;
  }
  return sum;
}

/* log(a / b) for positive a and b, given a - b without cancellation. */
static double compute_log_ratio(double a, double b, double difference) {
  return copysign(rk_log1p(fabs(difference) / (a < b ? a : b)), difference);
}

/* Half the deviance under the log link, where `parameter` is theta:
 *   y log(y (mean + theta) / (mean (y + theta))) - theta log((y + theta) / (mean + theta)).
 * This form is accurate at large y and at large theta. The working weights are the expected
 * information, as in glm(). */
static double evaluate_negative_binomial(rk_loss *loss, const double *weights, rk_matrix f,
                                         rk_derivatives *out) {
  const double theta = ((const pointwise_loss *)loss)->parameter;
  double sum = 0;
  for (int i = 0; i < loss->n; i++) {
    /* exp() may overflow on a held-out row */
    const double y = loss->y[i], mean = weights[i] > 0 ? exp(f.data[i] + loss->offset[i]) : 1;
    const double count_term =
        y > 0 ? y * compute_log_ratio(y * (mean + theta), mean * (y + theta), theta * (y - mean))
              : 0;
    sum += weights[i] * (count_term - theta * compute_log_ratio(y + theta, mean + theta, y - mean));
    if (!out) continue;
    const double factor = weights[i] / 2 * theta / (mean + theta);
    out->score.data[i] = factor * (y - mean);
    out->working_weights.data[i] = factor * mean;
  }
  return sum;
}

/* `name` is the `kind` of the problem that R builds. */
static const struct {
  const char *name;
  rk_loss_function *evaluate;
  double (*compute_constant)(double y);
  bool needs_offset;
} LOSSES[] = {
    {"huber", evaluate_huber, NULL, false},
    {"logistic", evaluate_logistic, compute_logistic_constant, true},
    {"negative_binomial", evaluate_negative_binomial, NULL, true},
    {"poisson", evaluate_poisson, compute_poisson_constant, true},
};

rk_loss *rk_new_pointwise_loss(const char *name, rk_loss data, double parameter) {
  for (size_t k = 0; k < sizeof LOSSES / sizeof *LOSSES; k++) {
    if (strcmp(LOSSES[k].name, name) != 0 || (LOSSES[k].needs_offset && !data.offset)) continue;
    pointwise_loss *pointwise = rk_allocate(1, sizeof(pointwise_loss));
    data.evaluate = LOSSES[k].evaluate;
    *pointwise = (pointwise_loss){data, parameter,
                                  LOSSES[k].compute_constant ? rk_allocate_doubles(data.n) : NULL};
    for (int i = 0; LOSSES[k].compute_constant && i < data.n; i++)
      pointwise->constants[i] = LOSSES[k].compute_constant(data.y[i]);
    return &pointwise->loss;
  }
  return NULL;
}
