/* The weighted ridge problem, which is the interface between losses and kernels.
 *
 * Given a positive diagonal W (n x n), lambda >= 0 and b (n), a back end finds alpha (n), beta (p)
 * and f = K alpha + N beta with
 *
 *     (W K + lambda I) alpha + W N beta = b,    N'alpha = 0,
 *
 * where K is the n x n kernel matrix and N the n x p basis of the null space. For y = b / w, that f
 * minimises sum w (y - f)^2 + lambda alpha'K alpha. No input is overwritten. Back ends keep state
 * in scratch memory, so do not call rk_release_memory() on a mark taken before a call to one. */
#ifndef RK_RIDGE_H
#define RK_RIDGE_H

#include "kernel/features.h"
#include "ridge/null_space.h"

/* The calls that will follow, so that the back end can choose the cheapest factorization. */
typedef enum { RK_ONE_LAMBDA, RK_PATH, RK_LEAVE_ONE_OUT_PATH } rk_workload;

/* The inputs of the tuning criteria at one lambda. H is the hat matrix, and d_j are the eigenvalues
 * of W^1/2 K W^1/2 with the null space projected out. A sum that is dominated by rounding error is
 * NaN. */
typedef struct {
  double df;              /* trace of H */
  double residual_df;     /* n - df, without the cancellation */
  double rss;             /* sum w (y - f)^2 */
  double penalised_rss;   /* rss + lambda alpha'K alpha */
  double log_determinant; /* sum log(1 + d_j / lambda) */
  double leave_one_out;   /* PRESS, sum w ((y - f) / (1 - H_ii))^2, if ridge->leave_one_out */
} rk_score;

/* The caller provides the arrays. Summing alpha_j k(x, x_j) can cancel catastrophically, so
 * predictions use N(x) `trend` plus the back end's own basis `expansion`. */
typedef struct {
  double *alpha, *fitted; /* n */
  double *beta, *trend;   /* one per null-space column */
  double *expansion;      /* expansion_size */
  double norm_squared;    /* alpha'K alpha */
  double df;              /* trace of H if the solve yields it, or NaN */
  bool ill_conditioned;   /* some d_j is indistinguishable from rounding error */
} rk_solution;

/* On entry out->fitted is g = K alpha. Sets out->beta and out->trend to the weighted least-squares
 * coefficients of y - g on N, and adds N beta to out->fitted. */
void rk_add_null_space_fit(const rk_null_space *null, const double *y, rk_solution *out);

/* The next step of a search for `lambda` on approximate scores. After any but the first, each score
 * takes a full solve. */
typedef enum {
  RK_REPEAT_SEARCH, /* the approximate scores have improved: minimise them again */
  RK_ACCEPT,        /* keep `lambda` */
  RK_SEARCH_NEAR,   /* refine `lambda` with full solves */
  RK_SEARCH_FAR     /* full solves are cheap: also look for other local minima */
} rk_search_action;

typedef struct rk_ridge rk_ridge;

typedef struct {
  /* Factorize for null.weights, and set `lambda_min`, `min_eigenvalue` and `trace`. A back end may
   * defer both to the first load(). */
  rk_status (*prepare)(rk_ridge *ridge, rk_workload workload);
  /* Copy the right-hand side b for the calls of solve() and score() that follow. */
  rk_status (*load)(rk_ridge *ridge, const double *b);
  rk_status (*solve)(rk_ridge *ridge, double lambda, rk_solution *out);
  rk_status (*score)(rk_ridge *ridge, int count, const double *lambdas, rk_score *out);
  /* The diagonal of H. */
  rk_status (*compute_leverage)(rk_ridge *ridge, double lambda, double *out);
  /* NULL unless the scores after load() start as approximations from a preconditioner. `lambda` is
   * their minimiser on entry; the back end may raise it, or enlarge the preconditioner. */
  rk_search_action (*choose_search_action)(rk_ridge *ridge, double *lambda);
} rk_ridge_methods;

/* The first member of every back end's own struct. Lambda is always finite here. */
struct rk_ridge {
  const rk_ridge_methods *methods;
  rk_null_space null;
  bool leave_one_out; /* whether score() must compute rk_score.leave_one_out */
  bool low_accuracy;  /* score() may use a looser tolerance and fewer iterations */
  size_t expansion_size;
  double lambda_min;            /* below this lambda, rounding error is significant */
  double min_eigenvalue, trace; /* a lower bound on positive d_j; an upper bound on sum d_j */
  double lambda_guess;          /* if positive, it stands for the approximate scores' minimiser */
  int iterations;               /* of conjugate gradients, for the last right-hand side */
  double bytes_needed;          /* set with RK_TOO_LARGE */
};

/* What is known about K before it is evaluated. */
typedef enum {
  RK_INNER_PRODUCT, /* weight * X X', with at most n - rank(N) columns */
  RK_DEFINITE,      /* positive semidefinite */
  RK_CONDITIONAL,   /* positive semidefinite once the null space is projected out */
  RK_UNCHECKED      /* a user-defined kernel, which may be indefinite */
} rk_kernel_structure;

typedef struct {
  rk_kernel kernel;
  rk_matrix x; /* a point in each row */
  rk_kernel_structure structure;
  int min_rank; /* a lower bound on K's rank in exact arithmetic */
  double max_bytes;
} rk_direct_design;

typedef struct {
  double tolerance; /* of conjugate gradients */
  double max_bytes;
} rk_landmark_limits;

/* The landmark (Nystroem) back end, with K replaced by F F'. It has no leave-one-out scores. The
 * expansion has a coefficient for each of features.centres. */
rk_ridge *rk_new_landmark_ridge(rk_features features, rk_landmark_limits limits,
                                rk_null_space null);

typedef struct {
  rk_direct_design direct;
  const int *order;         /* as in rk_rpcholesky */
  int first_rank, max_rank; /* of the preconditioner */
  int max_steps;
  double spare_bytes; /* that may hold K */
  double tolerance;
  bool searches_globally; /* for minima in lambda that the preconditioner's scores lack */
  rk_reporter progress;
} rk_iterative_design;

/* The iterative back end: preconditioned conjugate gradients, for lambda > 0. Its scores are
 * stochastic estimates, and it has no leave-one-out scores. The expansion is alpha. */
rk_ridge *rk_new_iterative_ridge(rk_iterative_design design, rk_null_space null);

/* Solve for each column of `y` (n x k) under `weights`, into `alpha` (n x k), accurately enough for
 * the quadratic forms y'alpha of posterior variances. `ridge` is an unprepared iterative back end
 * with unit weights. */
rk_status rk_iterative_solve_columns(rk_ridge *ridge, const double *weights, double lambda,
                                     rk_matrix y, rk_matrix alpha);

typedef struct {
  const double *x;
  const int *order; /* 1-based rows, by increasing x */
  double weight;    /* the kernel is weight * |x - z|^3 / 12 */
  int threads;
} rk_spline_design;

/* The cubic smoothing spline back end, by Kalman smoothing in O(n). The first two columns of N span
 * {1, x}, and x has at least two distinct values. The expansion is the spline's values at the
 * knots, then its slopes. */
rk_ridge *rk_new_spline_ridge(rk_spline_design design, rk_null_space null);

/* Write the distinct x in increasing order and return their count. */
int rk_spline_find_knots(rk_spline_design design, int n, double *knots);

typedef struct {
  int n;
  const double *knots, *values, *slopes;
} rk_hermite_spline;

/* Evaluate the spline, extrapolated linearly, or its derivative of `order` up to 3. */
void rk_hermite_evaluate(rk_hermite_spline spline, int order, int n, const double *x, int threads,
                         double *out);

#endif
