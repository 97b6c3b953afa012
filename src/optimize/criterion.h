/* The criteria by which lambda is chosen, as functions of a back end's rk_score. */
#ifndef RK_CRITERION_H
#define RK_CRITERION_H

#include "ridge/ridge.h"

/* The order matches `criteria` in R. */
typedef enum { RK_REML, RK_GCV, RK_MODIFIED_GCV, RK_LOOCV, RK_CV, RK_CRITERION_COUNT } rk_criterion;

/* The gamma in GCV = n rss / (n - gamma df)^2. */
static inline double rk_get_gcv_gamma(rk_criterion criterion) {
  return criterion == RK_MODIFIED_GCV ? 1.4 : 1;
}

/* How the default criterion differs from the textbook formula, which has all fields zero. */
typedef struct {
  double redundant_rows; /* subtracted from the row count, since tied rows are not independent */
  double prior_rss;      /* pure error, added to the residual sums of squares */
  bool has_noise_prior;  /* whether REML has a prior on the noise fraction */
  bool allows_overdispersion; /* whether a known dispersion is only a lower bound */
} rk_criterion_adjustment;

/* What the prior on the noise fraction adds to REML's value, and the derivative of that in the log
 * determinant. The fraction is the geometric mean of lambda / (lambda + d_j). */
typedef struct {
  double value, derivative;
} rk_prior_term;

/* `contrasts` is the number of rows less the rank of the null space. */
rk_prior_term rk_evaluate_noise_prior(rk_criterion_adjustment adjustment, double contrasts,
                                      double log_determinant);

/* The value of any criterion but RK_CV for n rows, without the prior on the noise fraction.
 * A value is the logarithm of a variance, so a change of units only shifts it. It is +Inf where
 * the criterion is undefined. */
double rk_evaluate_criterion(rk_criterion criterion, rk_criterion_adjustment adjustment, double n,
                             int null_rank, rk_score score);

#endif
