/* Evaluates the criterion at given lambdas, and records the trials. */
#include "optimize/lambda.h"

#include <math.h>

/* The criteria have limits at lambda = 0 but are 0 / 0 there, so lambda_min is scored instead. */
static void evaluate_batch(rk_lambda_search *search, int count, const double *lambdas) {
  rk_ridge *ridge = search->ridge;
  double finite[RK_LAMBDA_BATCH];
  rk_score scores[RK_LAMBDA_BATCH] = {0};
  const double n = ridge->null.n;
  int finite_count = 0;
  for (int k = 0; k < count; k++)
    if (isfinite(lambdas[k]))
      finite[finite_count++] = fmax(lambdas[k], search->is_unclamped ? 0 : ridge->lambda_min);
  if (finite_count > 0 && search->status == RK_OK)
    search->status = ridge->methods->score(ridge, finite_count, finite, scores);
  for (int k = 0, next = 0; k < count; k++) {
    const rk_score score = isfinite(lambdas[k]) ? scores[next++] : search->null_score;
    const double value = search->status == RK_OK
                             ? rk_evaluate_criterion(search->criterion, search->adjustment, n,
                                                     ridge->null.rank, score)
                             : INFINITY;
    const double prior =
        rk_evaluate_noise_prior(search->adjustment, n - ridge->null.rank, score.log_determinant)
            .value;
    search->trials[search->trial_count++] = (rk_trial){lambdas[k], score.df, value + prior, prior};
  }
}

const rk_trial *rk_evaluate_lambdas(rk_lambda_search *search, int count, const double *lambdas) {
  const rk_trial *first = search->trials + search->trial_count;
  for (int k = 0; k < count; k += RK_LAMBDA_BATCH)
    evaluate_batch(search, rk_min(RK_LAMBDA_BATCH, count - k), lambdas + k);
  return first;
}
