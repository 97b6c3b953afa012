# Seeded calls of every export and method, with one or two arguments malformed or left out.

invalid_values <- expression(
  NULL, NA, NA_real_, NA_character_, NaN, Inf, -Inf, -1, 0, 1, 2L, 0.5, 3.5, 1e-300, 1e300, 2^31,
  TRUE, FALSE, c(TRUE, NA), c(1, 2), c(-1, 2), c(1, NA), c(a = 1, a = 2), c(wt = 1), 1:16, 16:1 / 7,
  rep(0, 16), rep(NA, 16), rep(1e308, 16), c(1e200, 2:16), numeric(), character(), list(), 1i,
  as.raw(1:16), "", "a", "1", "wt", "auto", "\xff", c("a", "b"), rep(c("a", "b"), 8), letters[1:16],
  factor(1), factor(rep(1, 16)), factor(rep(1:2, 8), 1:3), factor(character()), Sys.Date(),
  as.POSIXlt("2020-01-01") + 1:16, as.difftime(1, units = "days"), I(1), table(1:16 %% 3),
  matrix(1), matrix(0, 0, 2), matrix(0, 16, 0), matrix("a", 16, 2), matrix(1:32, 16), diag(16),
  matrix(list(1), 16, 2), array(1, c(16, 2, 2)), list(1), list(NULL), list(a = 1, b = "c"),
  as.list(1:16), data.frame(), cars[0, ], cars[1, ], cars, cars[c(1, 1)], data.frame(wt = "a"),
  data.frame(wt = I(list(1)), hp = NA), ~1, ~., y ~ x, ~ wt + absent, mpg ~ 1, mpg ~ mpg, . ~ .,
  mpg ~ wt * hp, mpg ~ stop("no"), quote(wt), quote(1 + 1), expression(1), globalenv(), sum,
  identity, function() 1, function(...) NULL, function(...) NA, function(...) "a", function(...) -1,
  function(...) list(1), kernel_gaussian, kernel_gaussian(), kernel_linear(columns = 9),
  kernel_spline(), kernel_precomputed(), kernel_gaussian(1:5), loss_hinge(), loss_cox(), poisson(),
  penalty_ball(0), rkhs_control(), rkhs_control(max_memory = 1), rkhs_control(max_iterations = 1),
  auto$kernel, fit, svm, f, structure(1, class = "rkhs_fit"), structure(list(), class = "rkhs_fit"),
  structure(list(), class = "rkhs_kernel"), structure(list(), class = "rkhs_loss")
)

valid_calls <- expression(
  fit_rkhs(mpg ~ wt + hp, data = cars, kernel = rbf_kernel),
  fit_rkhs(x = x, y = y, kernel = rbf_kernel),
  fit_rkhs(am ~ wt, data = cars, kernel = rbf_kernel, lambda = 1),
  fit_ridge(x = x, y = y, lambda = 1), fit_rkhs(mpg ~ wt + hp, data = cars, kernel = "auto"),
  fit_rkhs(x = x, y = y, kernel = auto$kernel), predict(auto, newdata = cars, se.fit = TRUE),
  summary(auto), kernel_matrix(kernel = auto$kernel, x = x),
  fit_rkhs(x = x, y = y, kernel = rbf_kernel, lambda = 1, landmarks = 4),
  fit_rkhs(x = x, y = y, kernel = rbf_kernel, lambda = 1, solver = "iterative"),
  fit_spline(mpg ~ wt, data = cars), fit_spline(x = x, y = y),
  fit_svr(x = x, y = y, kernel = rbf_kernel, lambda = 1),
  fit_svm(am ~ wt, cars, kernel = rbf_kernel, lambda = 1), predict(fit, newdata = cars),
  predict(spline, newdata = cars, se.fit = TRUE), predict(svm, newdata = cars), plot(fit),
  plot(spline), lines(spline), summary(fit), print(fit), coef(fit), confint(fit), residuals(fit),
  update(spline), kernel_matrix(fit, newdata = cars), marginal_effects(fit = fit),
  support_vectors(fit = svm), rkhs_objective(fit = fit, g = g), as_rkhs_function(x = fit),
  rkhs_norm(f = f), rkhs_inner(f = f, g = f), rkhs_project(f = f, x = x),
  rkhs_function(kernel = rbf_kernel, centers = x, coefficients = y), predict(f, newdata = x),
  plot(f),
  f(x), f + f, 2 * f, rbf_kernel + rbf_kernel, 2 * rbf_kernel,
  mean_embedding(x = x, kernel = rbf_kernel),
  kernel_matrix(kernel = rbf_kernel, x = x, z = x), check_kernel(kernel = rbf_kernel, x = x),
  kernel_pca(x = x),
  predict(pca, newdata = x), plot(pca), mercer_expansion(kernel = rbf_kernel, x = x),
  mmd_test(x = x, y = x + 1, permutations = 9), hsic_test(x = x, y = y, permutations = 9),
  kernel_gaussian(), kernel_laplace(), kernel_matern(), kernel_periodic(period = 1),
  kernel_linear(), kernel_polynomial(), kernel_spline(), kernel_thin_plate(),
  kernel_custom(fun = tcrossprod), loss_huber(), loss_epsilon(), loss_quantile(tau = 0.5),
  loss_family(family = Gamma), loss_custom(value = square, gradient = slope, hessian = curve),
  penalty_power(power = 1), penalty_ball(radius = 1), penalty_custom(p = sqrt), rkhs_control(),
  shards(sources = list(cars), read = identity)
)

make_call_objects <- function() {
  cars <- data.frame(mtcars[7:22, c("mpg", "wt", "hp")], am = factor(rep(1:2, 8)))
  objects <- list2env(parent = environment(), list(
    cars = cars, x = as.matrix(cars[2:3]), y = cars$mpg, rbf_kernel = kernel_gaussian(1),
    square = function(y, f, w) w * (y - f)^2, slope = function(y, f, w) 2 * w * (f - y),
    curve = function(y, f, w) 2 * w
  ))
  constructors <- expression(
    fit = fit_ridge(mpg ~ wt + hp, cars, rbf_kernel), spline = fit_spline(mpg ~ wt, cars),
    svm = fit_svm(am ~ wt + hp, cars, rbf_kernel, 1), f = rkhs_function(rbf_kernel, x, y),
    pca = kernel_pca(x), g = as_rkhs_function(fit), auto = fit_rkhs(mpg ~ wt + hp, cars)
  )
  for (name in names(constructors)) objects[[name]] <- eval(constructors[[name]], objects)
  objects
}

# The positions and names of the arguments to mutate. Another package's generic keeps its object,
# so that it dispatches to this package.
list_mutable_arguments <- function(call, objects) {
  name <- as.character(call[[1]])
  generic <- name != "f" && !name %in% getNamespaceExports("representer")
  if (name %in% c("f", "+", "*")) {
    return(list(length(call) - (name == "*")))
  }
  method <- if (startsWith(name, "fit_")) {
    list(utils::getS3method("fit_rkhs", "default"), name)
  } else if (generic) {
    list(utils::getS3method(name, class(eval(call[[2]], objects))[1]))
  } else {
    list(name)
  }
  formal <- unlist(lapply(method, function(fun) names(formals(fun))[-1]))
  c(as.list(setdiff(seq_along(call), if (generic) 1:2 else 1)), setdiff(formal, "..."))
}

sample_malformed_call <- function(seed, objects) {
  set.seed(seed)
  call <- sample_one(valid_calls)
  mutable <- c(list_mutable_arguments(call, objects), if (length(call) == 1) 2)
  call <- as.list(call)
  for (argument in sample(mutable, min(length(mutable), sample_one(c(1, 1, 2))))) {
    call[argument] <- list(sample_one(invalid_values))
    # Between two classes that have operators, R calls neither's.
    operator <- as.character(call[[1]]) %in% c("+", "*")
    if (operator && is.object(eval(call[[argument]], objects))) call[[argument]] <- "a"
  }
  named <- which(nzchar(names(call)))
  as.call(if (length(named) > 0 && runif(1) < 0.05) call[-sample_one(named)] else call)
}

# What a constructor accepts must also serve a fit, and what a fit accepts must give numbers.
use_result <- function(result, objects) {
  roles <- c(
    kernel = "rkhs_kernel", loss = "rkhs_loss", penalty = "rkhs_penalty", control = "rkhs_control",
    data = "rkhs_shards"
  )
  role <- names(roles)[roles %in% class(result)]
  if (length(role) > 0) {
    arguments <- list(mpg ~ wt + hp, data = objects$cars, kernel = objects$rbf_kernel)
    if (is.null(result$radius)) arguments$lambda <- 1
    arguments[[role]] <- result
    result <- do.call(fit_rkhs, arguments)
  }
  if (inherits(result, "rkhs_fit") && !all(is.finite(c(result$df, result$fitted)))) {
    stop("the fit is not finite")
  }
  print(result)
}

# "accepted", the class of the condition that was raised, or what is wrong.
classify_outcome <- function(code) {
  grDevices::pdf(NULL)
  on.exit(grDevices::dev.off())
  graphics::plot.new()
  tryCatch(
    {
      utils::capture.output(code)
      "accepted"
    },
    representer_error = function(condition) class(condition)[1],
    representer_warning = function(condition) class(condition)[1],
    error = function(condition) paste("WRONG:", conditionMessage(condition)),
    warning = function(condition) paste("WRONG: a warning,", conditionMessage(condition))
  )
}

run_call_trial <- function(seed, objects = make_call_objects()) {
  call <- sample_malformed_call(seed, objects)
  classify_outcome(use_result(eval(call, objects), objects))
}
