#include "optimize/criterion.h"

#include <math.h>

/* A uniform prior on the noise fraction has that fraction as its density in log(lambda), which
 * would rule out interpolation. The density is bounded below by this, so that noiseless data can
 * outweigh the prior. */
static const double MIN_NOISE_DENSITY = 0.05;

rk_prior_term rk_evaluate_noise_prior(rk_criterion_adjustment adjustment, double contrasts,
                                      double log_determinant) {
  contrasts -= adjustment.redundant_rows;
  if (!adjustment.has_noise_prior || !(contrasts > 0 && log_determinant > 0))
    return (rk_prior_term){0, 0};
  const double uniform = (1 - MIN_NOISE_DENSITY) * exp(-log_determinant / contrasts);
  const double density = uniform + MIN_NOISE_DENSITY;
  return (rk_prior_term){-2 * log(density) / contrasts,
                         2 * uniform / density / (contrasts * contrasts)};
}

double rk_evaluate_criterion(rk_criterion criterion, rk_criterion_adjustment adjustment, double n,
                             int null_rank, rk_score score) {
  n -= adjustment.redundant_rows;
  double value = INFINITY;
  if (criterion == RK_REML) {
    const double contrasts = n - null_rank, rss = score.penalised_rss + adjustment.prior_rss;
    value = log(rss / contrasts) + score.log_determinant / contrasts;
  } else if (criterion == RK_LOOCV) {
    value = log(score.leave_one_out / n);
  } else {
    const double extra_cost = rk_get_gcv_gamma(criterion) - 1;
    const double effective_residual_df =
        score.residual_df - adjustment.redundant_rows - extra_cost * score.df;
    if (effective_residual_df > 0)
      value = log(n * (score.rss + adjustment.prior_rss)) - 2 * log(effective_residual_df);
  }
  return isfinite(value) ? value : INFINITY;
}
