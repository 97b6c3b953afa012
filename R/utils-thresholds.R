# The thresholds at which tuning and the choice of solver change method, each with its reason.

# Choice of solver ----

# Up to this many rows the direct solver, whose df and criteria are exact, is as fast as any.
# Beyond, the estimated costs decide.
max_direct_rows <- 2000

# Up to this many rows, conjugate gradients look for a second minimum in lambda, which doubles their
# time. A kernel's search has tried short lengthscales already, so under a tuned kernel they stop
# looking while that time is still small.
max_global_search_rows <- c(given = 9000, tuned = 2400)

# Nearest neighbours ------------------------------------------------------------------------------

# The metric's relative scales are rounded to this many digits. An inner product's coordinates have
# a scale so small that it only breaks ties.
metric_digits <- 3
inner_product_metric_scale <- 1e-9

# The nuggets to try, over the kernel's mean variance. The first is well above the rounding error of
# a Cholesky factorisation of a few hundred rows. One is accepted if the probe's system converges;
# its variances are then within about 15% of the exact ones.
relative_nuggets <- 10^c(-12, -10, -8, -6, -5, -4)
factor_probe <- c(relative_lambda = 0.03, max_steps = 20)

# A nugget that needed raising gets a warning above this fraction of the noise variance.
max_nugget_fraction <- 0.02

# A new point has this fraction of `neighbors` again at each of a few coarser scales, whose counts
# of sites fall geometrically. Inside a gap, that halves the error of as many nearest sites.
coarse_neighbor_fraction <- 1 / 3
max_coarse_levels <- 4
min_level_ratio <- 4

# Limits on temporary memory: the nearest neighbours' weights in one chunk of new rows, and the
# columns of a covariance or of draws.
max_neighbor_weights <- 2^22
neighbor_chunk_columns <- 32

# The chunks whose conditionals one prediction keeps for its standard errors, at 120 MB each.
max_cached_chunks <- 3

# Beyond this many rows, the remainders of values are drawn from a Vecchia approximation too.
max_exact_remainder_rows <- 500

# In the variance of a sum, groups of this many near rows have independent remainders.
remainder_group_rows <- 1000

# The Vecchia likelihood has a term for each of the first rows in the maximin order, and this many
# again each time that the count of rows grows by a factor of e.
complete_likelihood_rows <- 2500

# Beyond that count, its terms have this fraction of `neighbors`, and so few blocks give its start.
# Each term's score has mean zero whatever its neighbours, so fewer add variance but no bias.
tuning_neighbor_fraction <- 2 / 3
start_block_counts <- c(samples = 1, neighbourhoods = 1)

# Its search stops at this slope times the root of the row count, which is the scale of the slope's
# sampling error.
max_vecchia_gradient <- 0.005

# With more sites than this, its lambda is final. With fewer, full solves refine it.
max_refined_lambda_sites <- 20000

# `solver = "auto"` prefers neighbours to landmarks for a Matern kernel up to this order, by the
# count of columns. In those cases 30 neighbours predict within 0.2 standard errors of the exact
# fit. Smoother kernels screen distant sites less well, and landmarks represent them better.
max_vecchia_orders <- c(2.5, 2.5, 1.5)

# Up to this order a low-rank factor preconditions badly, and conjugate gradients overrun their
# estimated cost many times over. Neighbours then replace an exact fit if a direct solve would take
# more than these estimated seconds.
max_rough_order <- 1.5
max_rough_exact_seconds <- 3

# An exact fit with a larger estimated cost gives way to landmarks, if they are faster.
max_exact_seconds <- 120

# The same limit for a ridge solve under the automatic kernel: the first number of seconds, or the
# second times the root of the number of rows if that is more. Landmarks take all of it, so time
# keeps rising past the switch. On 45,000 rows that allows about 2,500, beyond which twice the
# time lowers the error by under 1%.
min_budget_seconds <- 8
budget_seconds_per_root_row <- 0.04

# Conjugate gradients give way to landmarks once a solve would take this multiple of the limit.
max_budget_overrun <- 2

# A preconditioner is allowed this many steps for each solve, however fast the next solver is.
min_fallback_steps <- 40

# Conjugate gradients take this many times the steps under an automatic kernel that is not Gaussian.
matern_step_ratio <- 2

# Vectors of length n that a solve needs beside the preconditioner.
iterative_vector_count <- 300

# A preconditioner of lower rank is not worth its cost.
min_preconditioner_rank <- 50

# A custom kernel that the direct solver will not see is checked on this many rows.
definiteness_sample_size <- 500

# Landmarks ----

# The first count of the doubling.
min_landmarks <- 125

# The counts among which the time limit chooses. The cube of the largest takes several seconds.
landmark_counts <- seq(250, 4000, by = 50)

# Fine detail shows only at some count, so the doubling goes this far even without a gain.
searched_landmarks <- 2000

# A doubling that lowers the criterion, a log variance, by less than this is not worth its cost.
min_landmark_gain <- 0.002

# The most rows on which landmarks are counted, and a kernel is chosen for them.
landmark_sample <- 20000

# Search for lambda ----

# Fits that only rank lambdas and kernels need fewer digits than the one that is returned. The
# tolerance is that of the objective under a piecewise-linear loss, and its root under a smooth one.
ranking_tolerance <- c(piecewise_linear = 1e-6, smooth = 3e-5, quadratic = 3e-5)

# Beyond this multiple of `lambda_max`, g is too small beside f for its norm to be measured.
max_multiplier_ratio <- 1e8

# A spline on at least this many rows takes its warm start from one in `spline_thinning` of them.
min_warm_spline_rows <- 32000
spline_thinning <- 16

# The same for any other kernel. Its solves take quadratic to cubic time, so a larger fraction costs
# as little, and on fewer rows the sample's lambda is too variable to save evaluations.
min_warm_kernel_rows <- 500
kernel_thinning <- 4

# Such a search ends once its log-likelihood is within this of the maximum, which is a fifth of the
# drop at one standard error in lambda.
min_log_likelihood_gain <- 0.1

# Only a cubic spline's pilot takes more rows than this.
max_pilot_rows <- 5000

# Where a robust loss winsorizes a response, in median absolute deviations from the median.
winsorizing_limit <- 1e3

# Block likelihood ----

# A block's cost for each row grows as the square of its size. Blocks of 256 rows lose about 1% in
# test error, and blocks of 600 gain nothing measurable.
base_block_size <- 384

# A large null space needs larger blocks, up to a size whose step takes about a second.
max_block_size <- 1536

# The most blocks of each kind, and the most responses. They bound the search's cost, whatever the
# size of the data.
max_block_counts <- c(samples = 8, neighbourhoods = 8)
max_block_responses <- 32

# Beside samples, there is one neighbourhood for every this many blocks' worth of rows.
blocks_per_neighbourhood <- 3

# Where the samples cannot cover the rows, a rare class gets at least this fraction of an equal
# share.
min_class_fraction <- 1 / 5

# A response with smaller residuals from the null space, relative to its size, lies in that space.
min_relative_residual <- 1e-13

# A row whose leverage is closer to 1 has no leave-one-out error.
min_one_minus_leverage <- 1e-13

# Search over kernel parameters ----

# Student t priors on the logarithms in a parameter group, about their mean if `is_centered`. The
# step kernel has a parameter for every step too, so its lengthscales are shrunk more.
priors <- list(
  lengthscale = list(df = 3, scale = 0.5, is_centered = TRUE),
  step_lengthscale = list(df = 3, scale = 0.25, is_centered = TRUE),
  step_amplitude = list(df = 30, scale = 0.7, is_centered = FALSE),
  anisotropy = list(df = 3, scale = 0.5, is_centered = FALSE, is_multivariate = TRUE)
)

# The likelihood is nearly flat as all lengthscales and the signal's variance grow together, while
# rounding error and the error at a remote input grow. So a half-normal prior with this scale starts
# at these log ratios to the starting lengthscale.
long_lengthscale_scale <- 0.4
long_lengthscale_starts <- c(plain = 2, transformed = 0)

# Bounds on the logarithms that are searched. Beyond them a kernel has reached its limit, a term is
# absent, or a block's matrix is singular to rounding error.
parameter_bounds <- c(-20, 20)
max_log_lengthscale <- 9
signal_bounds <- c(-10, 20)

# A Matern kernel's `nu` is searched between these bounds, from their geometric mean.
smoothness_bounds <- c(0.1, 20)
smoothness_start <- sqrt(prod(smoothness_bounds))

# An anisotropy's coordinates are bounded, at a ratio of about 400 between two axes. Each costs two
# evaluations of the likelihood in every step, and their count is quadratic in the columns.
max_log_anisotropy <- 3
max_anisotropic_columns <- 10

# The step of central differences in a shape parameter's coordinate.
shape_difference_step <- 1e-3

# A search stops at this slope of twice the log posterior. Many lengthscales are known to only a
# digit or two, and several blocks only approximate the likelihood, so more steps would fit noise.
max_gradients <- c(fine = 0.01, coarse = 0.5)

# The first step assumes this curvature of the objective, and moves no logarithm further than this.
min_curvature <- 20
max_first_step <- 0.5

# L-BFGS-B keeps this many steps, and sees at most this rise for each row where a block is singular.
quasi_newton_memory <- 20
max_objective_rise <- 10

# A later start must lower that objective by this much, which is a likelihood ratio of e.
min_start_gain <- 2

# The rows on which a kernel's magnitude is estimated.
magnitude_sample_size <- 64

# The second start's lengthscale, in median distances from this many rows to their neighbours.
short_start_spacings <- 4
spacing_sample_size <- 32

# It is at most this many spacings for each row, or on a few rows it would not be short.
max_short_start_fraction <- 1 / 8

# It is tried only if its log ratio to the first start is below this.
max_short_shift <- -1

# That start's log signal-to-noise ratio. From a low one, the search takes the detail for noise.
short_start_signal <- 3

# One column gets such a start if the errors' serial correlation along it has this z-score. Noise
# exceeds it in one column of 30,000.
min_serial_z_score <- 4

# Under a robust loss, a row whose error exceeds this many median absolute errors has its weight
# multiplied by this factor, and the search is repeated up to this many times.
outlier_limit <- 6
outlier_weight <- 1e-8
max_outlier_rounds <- 3

# Comparison of kernels ----

# A candidate replaces the default if its held-out error is lower by this many standard errors.
min_standard_errors <- 1

# On fewer sites a kernel with many parameters predicts no better than one with a single
# lengthscale, and its intervals are too narrow.
min_cross_fit_sites <- 50

# The log signal-to-noise ratios from which held-out error chooses for the untuned kernel.
untuned_signals <- seq(-1.5, 4.5, by = 1.5)

# Transformations ----

# The rows from which they are learned.
transform_sample_size <- 2000

# A column is skewed beyond the first skewness. The widest of these widths, in standard deviations,
# that brings it below the second is taken.
min_transformed_skewness <- 1
max_remaining_skewness <- 0.5
asinh_widths <- 2^(2:-5)

# In standard deviations: the limit that a far value of any other column approaches.
sigmoid_width <- 2

# In standard deviations: the narrowest step, and the largest gap that is only rounding error.
min_step_width <- 1 / 32
min_value_gap <- 1e-9

# The most steps for one column, and for all of them. Each is a coordinate of the kernel.
max_column_steps <- 8
max_total_steps <- 600

# Scan of the lengthscales by the fit's own criterion ----

# The lattice of log factors: fine for the exact criteria of a ridge solve, and otherwise coarse.
scan_steps <- c(fine = 1 / 128, coarse = 1 / 4)
max_log_factor <- 9

# A kernel that cannot interpolate as `lambda` asks has at least this value, above any log variance.
failed_kernel_value <- 1e5

# A smaller gain in the criterion is rounding error.
min_scan_gain <- 1e-8

# Plain GCV ranks kernels only by fits that leave this many residual degrees of freedom.
min_gcv_residual_df <- 5

# Thin plates ----

# Up to this ratio of standard deviations a thin plate's columns are comparable. Coordinates of an
# oblong region are often that far apart, and an isotropic surface loses about 15% in error at that
# ratio. The comparison takes two more fits.
max_comparable_sd_ratio <- 2

# A thin plate's two scalings are compared on at most this many rows, so a larger fit takes little
# longer.
scaling_sample_size <- 1500

# A smaller gain in the criterion is rounding error, as when both fits lie in the null space.
min_scaling_gain <- 1e-7

# Validation by held-out error ----

# Leave-one-out takes cubic time. A given kernel is checked up to the first number of rows, and an
# automatic one on a sample of the second.
max_validation_sites <- 3000
validation_sample_size <- 1000

# An automatic kernel's fit is checked if it has more than this fraction of the sites as its df.
max_unchecked_df_fraction <- 0.8

# Held-out errors that differ by less than this, as log variances, are taken as equal.
held_out_tolerance <- 0.02

# A single predictor is heavy-tailed if its largest z-score is this multiple of a Gaussian sample's.
min_heavy_tail_ratio <- 1.5

# Tied rows ----

# With fewer sites, a fold of whole sites removes too much of the design to judge a fit by.
min_fold_sites <- 20

# The degrees of freedom that the pure error adds to a criterion of site means. They tell it the
# noise level where the sites are few, and count for little where they are many.
max_pure_error_df <- 4

# Tied rows count as independent unless a lack-of-fit test rejects that at this level.
site_effect_level <- 0.01

# If fewer rows than this fraction are redundant, their correlation is too slight an influence to
# be worth estimating, and is taken as 1.
min_redundant_fraction <- 0.05

# The most sites on which that correlation is estimated.
max_correlation_sites <- 1000

# A smaller design effect changes standard errors by under 5%, and intervals ignore it.
min_design_effect <- 1.1

# Additive models ----

# The histogram of a column has at least 2^11 bins in a standard deviation. Closer knots would
# make the penalty matrix ill conditioned.
min_bin_bits <- 11

# The bins are narrowed, at most this often, while one has a larger weight times width cubed over
# lambda than this. That is about the value for the knots of an ample basis.
max_bin_foci <- 3
max_bin_df <- 0.01

# The quantiles of a column that define the side conditions of its curves in a product.
anchor_count <- 32

# The knots, landmarks or tensor products of each smooth on the first basis, and their minimum.
initial_resolution <- 32
min_resolution <- 6

# A tensor interaction with m products has this many times sqrt(m) knots on each margin.
tensor_knots_per_root <- 1.5

# A smooth with less resolution than this for each df cannot be near its limit.
resolution_per_df <- 3

# A refinement gives at least this much, and gives a spline ample resolution if that is this small,
# or is small beside the square root of the rows.
next_resolution_per_df <- 4
max_untested_resolution <- 320

# With this much, it is within 1% of a standard error of its limit, and is not refined further.
ample_resolution_per_df <- c(spline = 8, tensor = 100, kernel = 100, random = 0)

# Otherwise it is refined until a doubling moves it by less than this, in standard errors. The error
# that is left is about a tenth of that for a cubic spline, and a third for a surface.
max_refinement_change <- c(spline = 0.04, tensor = 0.02, kernel = 0.02, random = Inf)

# `solver = "exact"` multiplies those by this.
exact_refinement_factor <- 0.01

# Refinement stops, with a message, before the work on one basis exceeds the larger of these. A
# search from the last basis's variances evaluates the likelihood about this many times.
max_additive_flops <- 5e10
max_flops_per_row <- 1e6
typical_evaluation_count <- 4

# The rows at which a change is measured, and those among which landmarks are drawn.
check_sample_size <- 2000
max_landmark_candidates <- 20000

# A null-space fit that leaves less than this fraction of the response's sum of squares is
# subtracted first. The same fraction of it is kept, so that an exact fit does not leave only
# rounding error to be smoothed.
null_fit_fraction <- 1e-6

# A search restarts from a scan of one curve's lambda if that has this many bins, finds this many
# times the df, and gains this much log-likelihood.
min_scan_bins <- 20
min_scan_df_ratio <- 1.5
min_scan_likelihood_gain <- 2

# The restart has at most this many df for each bin, since interpolation is numerically singular.
max_probe_df_fraction <- 0.9

# An additive fit with fewer residual df than this interpolates. The prior density of its noise
# fraction is at least `MIN_NOISE_DENSITY` of src/optimize/criterion.c.
min_tuned_residual_df <- 1
min_noise_density <- 0.05

# A variance component with fewer df than this has vanished, and its variance falls no further.
min_component_df <- 1e-4

# The first component with this many df has the kernel weight 1.
min_reference_df <- 0.01

# The limits on a step in a log variance, on its rise above its initial value, and on its fall under
# a given lambda, which stands in for Inf.
max_reml_step <- 4
max_log_variance_range <- 25
max_log_lambda_ratio <- 100

# The steps in a log variance at which its search ends. The coarse one changes a curve by about
# 0.3% of a standard error; the fine one is for the variances that are reported.
variance_tolerances <- c(coarse = 1e-2, fine = 1e-4)

# The same in a test, which needs only the likelihood.
test_variance_tolerance <- 0.03

# Gains in the log restricted likelihood: the least that is worth a step; the least that is worth
# more passes over the rows; and the most that a search may leave without a warning.
min_reml_gain <- 1e-10
min_laplace_gain <- 5e-3
max_neglected_reml_gain <- 0.1

# The Newton decrement, as a log-likelihood, at which a fit is accurate enough to be scored.
laplace_tolerance <- 1e-5

# The same, for each coefficient, on the first basis, which only shows how many knots are needed.
preliminary_tolerance_per_column <- 0.1

# Without overdispersion, small Poisson counts have a mean deviance of nearly this. The lambda
# search in src/optimize/path.c has the same value.
max_mean_deviance <- 1.2

# The limits and the starts of the correlation of `ar1()`, and of the factor on a kernel's starting
# parameters; and the step of their central differences.
max_correlation <- 0.9999
correlation_starts <- c(0.5, 0.9)
max_log_parameter <- 8
parameter_start_factors <- c(1 / 3, 1 / 10)
parameter_difference_step <- 1e-3

# The gains in log-likelihood at which their search ends. A kernel's evaluations are costly, and its
# parameters matter little along the ridge of the likelihood.
parameter_gains <- c(correlation = 1e-6, kernel = 1e-2)

# The null space's columns are not orthogonalised if, on this many rows and scaled to unit length,
# they have a condition number below this.
conditioning_sample_size <- 2000
max_null_condition <- 300

# In a sum over more rows than this, the covariance of what an additive basis omits is estimated
# from a sample of the rows. Its pairs then take about 10 ms for each term.
max_remainder_rows <- 512

# The selected inverse of a bordered matrix costs about as much as one solve for every 16 columns of
# its border, so the variances of fewer rows than that come from solves.
min_columns_per_solve <- 16

# The rounds of pseudo-data under a loss with linear tails, and the tolerance of their fits.
pseudo_data_rounds <- 3
pseudo_data_tolerance <- 1e-3

# The lower bounds on the scale of their residuals, relative to the mean absolute residual under
# squared loss, and to the scale of the response.
min_pseudo_scale_ratios <- c(residuals = 0.5, response = 1e-6)

# An additive path ends at this multiple of the lambda that halves a typical coefficient.
min_additive_lambda_ratio <- 1e-7

# A basis is checked again if the selected lambda gives it this many times its surrogate's df. Under
# `solver = "exact"` it must be ample for the second multiple of its df.
max_df_growth <- 1.25
exact_df_factor <- 8

# Entries of a joint covariance are computed this many at a time, from one small covariance matrix.
covariance_chunk_pairs <- 256

# Draws at up to this many rows factorise their covariance matrix, which takes about a second.
# Beyond it, the part of f outside its basis is omitted where it has at most `max_omitted_variance`
# of the variance. Elsewhere it is drawn in blocks of `remainder_block_rows`, with as many anchors.
max_exact_draw_rows <- 4000
max_omitted_variance <- 1e-4
remainder_block_rows <- 200

# The relative increase in each variance that lets a smooth kernel's draws use plain Cholesky.
draw_jitter <- 1e-9

# A posterior covariance is a difference of larger terms. So its factorisation scales no row by less
# than this fraction of the largest variance; and for anchors, whose triangle is inverted, its
# tolerance is divided by `min_anchor_precision`.
min_relative_pivot_size <- 1e-8
min_anchor_precision <- 1e-6
