# A small fit of each stored kind, and its outputs. tools/save-fixture.R saves them.

make_fixture_data <- function(n = 32) {
  set.seed(1)
  cars <- mtcars[rep_len(1:32, n), c("mpg", "wt", "hp", "qsec", "cyl", "am", "vs", "carb")]
  row.names(cars) <- NULL
  cars$wt <- cars$wt + runif(n, 0, 0.2)
  cars$mpg <- cars$mpg + rnorm(n)
  cars$cyl <- factor(cars$cyl)
  cars$weight <- rep_len(c(1, 2, 0, 1), n)
  cars
}

make_fixture_fits <- function(cars) {
  gram <- kernel_matrix(kernel_laplace(2), cars$wt)
  brownian <- kernel_custom(function(x, z) outer(x[, 1], z[, 1], pmin), columns = "hp")
  squares <- loss_custom(
    function(y, f, w) w * (y - f)^2, function(y, f, w) 2 * w * (f - y), function(y, f, w) 2 * w
  )
  root <- penalty_custom(function(t) sqrt(t))
  rbf_kernel <- kernel_gaussian(1)
  halves <- shards(unname(split(cars, 1:2)), identity)
  weight <- cars$weight
  incomplete <- cars
  incomplete$wt[4:6] <- NA
  list(
    spline = fit_spline(
      mpg ~ log(wt) + offset(hp / 100), cars,
      null_space = ~cyl, weights = weight
    ),
    thin_plate = fit_spline(cars[c("wt", "qsec")], cbind(mpg = cars$mpg, hp = cars$hp)),
    thin_plate_4d = fit_spline(mpg ~ wt + hp + qsec + carb, cars, df = 18),
    thin_plate_factor = fit_spline(mpg ~ wt + cyl, cars, df = 8),
    ordered = fit_ridge(mpg ~ wt + ordered(cyl), cars, kernel_polynomial()),
    gaussian = fit_ridge(mpg ~ wt + hp + cyl, cars),
    auto = fit_rkhs(I(mpg + 15 * (wt > 3.3)) ~ wt + hp + carb, cars), # the step favours the sum
    imputed = fit_ridge(mpg ~ wt + hp, incomplete, na.action = na.pass),
    features = fit_ridge(as.matrix(cars[c("wt", "hp")]), cars$mpg, kernel_polynomial()),
    custom = fit_ridge(mpg ~ wt + hp, cars, brownian + kernel_periodic(5, columns = "wt")),
    precomputed = fit_ridge(gram, cars$mpg, kernel_precomputed()),
    huber = fit_rkhs(mpg ~ wt + hp, cars, rbf_kernel, loss_huber()),
    svr = fit_svr(mpg ~ wt + hp, cars, rbf_kernel, weights = weight, penalty = penalty_power(1)),
    svm = fit_svm(factor(am) ~ wt + hp, cars, rbf_kernel, class_weights = "balanced"),
    pairs = fit_svm(cyl ~ wt + hp, cars, rbf_kernel, 0.1),
    quantiles = fit_spline(mpg ~ wt, cars, loss_quantile(c(0.25, 0.75))),
    logistic = fit_rkhs(factor(vs) ~ wt + hp, cars, rbf_kernel, penalty = penalty_ball(2)),
    multinomial = fit_rkhs(cyl ~ wt + qsec, cars, rbf_kernel),
    family = fit_spline(carb ~ wt, cars, loss_family(poisson("sqrt"))),
    cox = fit_spline(survival::Surv(mpg, vs) ~ wt, cars),
    own_loss = fit_spline(mpg ~ wt, cars, squares, 1, penalty = root),
    iterative = fit_ridge(mpg ~ wt + hp, cars, rbf_kernel, 0.1, solver = "iterative"),
    iterative_logistic = fit_rkhs(
      factor(am) ~ wt, cars, rbf_kernel, lambda = 1, solver = "iterative"
    ),
    vecchia = fit_ridge(
      mpg ~ wt + hp, cars, kernel_laplace(), solver = "vecchia", weights = weight,
      control = rkhs_control(neighbors = 6)
    ),
    landmark = fit_ridge(mpg ~ wt + hp + cyl, cars, rbf_kernel, landmarks = 8),
    landmark_pairs = fit_svm(cyl ~ wt + hp, cars, rbf_kernel, 0.1, landmarks = 8),
    shards = fit_ridge(mpg ~ wt + hp + cyl, halves, rbf_kernel, landmarks = 8),
    shards_logistic = fit_rkhs(factor(am) ~ wt + hp, halves, rbf_kernel, lambda = 1, landmarks = 8),
    negative_binomial = fit_spline(carb ~ wt, mtcars, loss = loss_negative_binomial()),
    cox_strata = fit_spline(survival::Surv(mpg / 2, mpg, vs) ~ wt + survival::strata(am), cars),
    additive = make_additive_fixture_fit(cars)
  )
}

# Every kind of term. Rounding and `landmarks` keep the basis small.
make_additive_fixture_fit <- function(cars) {
  cars$time <- seq_len(nrow(cars))
  cars[c("wt", "qsec")] <- round(cars[c("wt", "qsec")])
  fit_additive(
    mpg ~ vs + s(wt, by = factor(am)) + s(qsec, period = 10) + te(wt, carb) +
      s(hp, qsec, kernel = kernel_gaussian(1)) + (1 | cyl) + (0 + wt | cyl) + ar1(time),
    cars,
    landmarks = 6
  )
}

# An output that a fit does not support, such as an SVM's standard errors, is recorded as NULL.
compute_fixture_outputs <- function(fit, new) {
  evaluate_or_null <- function(answer) tryCatch(answer, representer_error = function(error) NULL)
  type <- if (is.null(fit$loss$classes)) "link" else "prob"
  list(
    predicted = predict(fit, new), coefficients = coef(fit),
    typed = predict(fit, new, if (inherits(fit$loss, "loss_cox")) "survival" else type),
    leverage = evaluate_or_null(hatvalues(fit)), fitted = evaluate_or_null(fitted(fit)),
    errors = evaluate_or_null(predict(fit, new, "link", se.fit = TRUE)$se.fit),
    interval = evaluate_or_null(predict(fit, new, interval = "prediction", weights = 1))
  )
}

make_fixture_cases <- function() {
  cars <- make_fixture_data()
  rows <- cars[1:3, ]
  rows$wt <- rows$wt + 0.1
  lapply(make_fixture_fits(cars), function(fit) {
    is_precomputed <- inherits(fit$kernel, "kernel_precomputed")
    new <- if (is_precomputed) kernel_matrix(kernel_laplace(2), rows$wt, cars$wt) else rows
    c(list(fit = fit, new = new), compute_fixture_outputs(fit, new))
  })
}

list_fixture_files <- function() {
  list.files(test_path("fixtures"), "^format-.*[.]rds$", full.names = TRUE)
}
