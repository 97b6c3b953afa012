/* Cox's partial likelihood, with strata and late entry. */
#ifndef RK_COX_H
#define RK_COX_H

#include "optimize/range_sums.h"
#include "optimize/smooth.h"

/* `risk_sets` has a leaf for each event time of each stratum, and for each row the range of those
 * at which it is at risk. Each range lies in one `segment`, whose ids run from 1 to at most
 * `leaf_count`. `status` is nonzero if the row has an event, at the last time of its range. Reads
 * `n`, `scale` and `offset` from `data`. */
rk_loss *rk_new_cox_loss(rk_loss data, rk_ranges risk_sets, const double *status);

/* Efron's estimate of the baseline hazard at `link`, which has n values and includes any offset.
 *   log_hazard        `leaf_count`; overwritten with the log of the increment for a link of 0
 *   expected_events   n; overwritten with each row's cumulative hazard, whatever its weight */
void rk_estimate_baseline_hazard(rk_ranges risk_sets, const double *status, const double *link,
                                 const double *weights, double *log_hazard,
                                 double *expected_events);

#endif
