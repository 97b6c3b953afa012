/* Internal interface of the landmark back end, which solves the problem of primal.h for Nystroem or
 * other features F. */
#ifndef RK_LANDMARK_H
#define RK_LANDMARK_H

#include "ridge/primal.h"
#include "ridge/weighted_solver.h"

typedef struct {
  rk_ridge ridge;
  rk_features features;
  rk_primal primal;
  double *y;        /* the response, residualised on N */
  const double *c;  /* F'W y */
  int sample_step;  /* `primal` is from one row in this many */
  bool has_moments; /* whether `primal` has been computed */
  rk_landmark_limits limits;
  double rss, penalised_rss; /* of the last solve */
} rk_landmark;

/* Set the bounds on the spectrum in `ridge` from the moments of `features`. Frees its workspace. */
rk_status rk_set_feature_bounds(const rk_features *features, rk_ridge *ridge);

/* The subsampling step for a single lambda, or 1 if summing all rows is faster. */
int rk_landmark_choose_sample_step(const rk_features *features);

/* Replace `features`, `null` and `y` by a stratified sample of one row in `sample_step`, with the
 * weights scaled up accordingly. */
void rk_landmark_take_sample(int sample_step, rk_features *features, rk_null_space *null,
                             const double **y);

/* Refine `theta` (rank) from the subsample's solution to that of all rows, by PCG, and write F
 * theta (n) after it in memory. Returns whether it converged. */
bool rk_landmark_refine_pcg(rk_landmark *landmark, double lambda, rk_matrix theta);

/* Given F theta in out->fitted, write out->expansion, then call rk_add_null_space_fit(). */
void rk_write_feature_solution(const rk_features *features, const rk_null_space *null,
                               rk_matrix theta, const double *y, rk_solution *out);

#endif
