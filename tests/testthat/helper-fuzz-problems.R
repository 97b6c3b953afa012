# Seeded problems with any kernel, loss, null space, back end and weights. Each is drawn in units
# near 1, fitted in units from 1e-12 to 1e12, and checked in the original units.

sample_one <- function(values) values[[sample.int(length(values), 1)]]
sample_log_uniform <- function(low, high, n = 1) 10^runif(n, low, high)

# A kernel for points that were multiplied by `unit`, and its definition on the points before that.
sample_base_kernel <- function(unit, definite) {
  columns <- sort(sample(3, sample(3, 1)))
  kinds <- c("gaussian", "laplace", "matern", "periodic", "linear", "polynomial", "custom")
  kind <- sample_one(c(kinds, if (!definite) c("cubic", "cubic", "spline", "plate")))
  if (kind %in% c("cubic", "spline")) columns <- columns[1]
  if (kind == "plate") columns <- 1:2 # a constant column would not count as a dimension
  l <- sample_log_uniform(-1.3, 1, sample_one(c(1, length(columns))))
  degree <- if (kind == "cubic") 2 else sample(3, 1)
  new_kernel_case <- function(kernel, define, own = function(x) NULL) {
    select_columns <- function(x) x[, columns, drop = FALSE]
    list(
      kernel = kernel, define = function(x, z) define(select_columns(x), select_columns(z)),
      own = function(x) own(select_columns(x))
    )
  }
  compute_rational_gram <- function(x, z) 1 / (1 + compute_distances(x, z, l)^2)
  switch(kind,
    gaussian = new_kernel_case(
      kernel_gaussian(l * unit, columns), function(x, z) compute_gaussian_gram(x, z, l)
    ),
    laplace = new_kernel_case(
      kernel_laplace(l * unit, columns), function(x, z) exp(-compute_distances(x, z, l))
    ),
    matern = new_kernel_case(kernel_matern(l * unit, degree - 0.5, columns), function(x, z) {
      s <- sqrt(2 * degree - 1) * compute_distances(x, z, l)
      (1 + (degree > 1) * s + (degree > 2) * s^2 / 3) * exp(-s)
    }),
    periodic = new_kernel_case(kernel_periodic(1.3 * unit, l[1], columns), function(x, z) {
      exp(-2 * sum_over_columns(x, z, function(step, d) sin(pi * step / 1.3)^2) / l[1]^2)
    }),
    linear = new_kernel_case(unit^-2 * kernel_linear(columns), tcrossprod),
    polynomial = new_kernel_case(
      unit^(-2 * degree) * kernel_polynomial(degree, 0.5 * unit^2, columns),
      function(x, z) (tcrossprod(x, z) + 0.5)^degree
    ),
    custom = new_kernel_case(
      kernel_custom(function(x, z) compute_rational_gram(x / unit, z / unit), columns),
      compute_rational_gram
    ),
    plate = new_kernel_case(
      unit^-2 * kernel_thin_plate(columns = columns), compute_thin_plate_gram,
      function(x) cbind(1, x)
    ),
    new_kernel_case(
      unit^(1 - 2 * degree) * kernel_spline(degree, columns),
      function(x, z) compute_distances(x, z)^(2 * degree - 1) * c(-1 / 2, 1 / 12, -1 / 240)[degree],
      function(x) outer(x[, 1], seq_len(degree) - 1, "^")
    )
  )
}

# The definition, on points in units near 1, of a leaf for points that were multiplied by `unit`.
# The leaf is a Gaussian or a Matern with nu = 1.5, on all three columns, with any `transform`.
define_transformed_leaf <- function(leaf, unit) {
  transform <- leaf$transform
  column <- c(transform$column, setdiff(1:3, transform$column))
  compute_coordinates <- function(x) {
    x <- unit * x[, column, drop = FALSE]
    for (k in seq_along(transform$column)) {
      t <- (x[, k] - transform$center[k]) / transform$width[k]
      is_asinh <- transform$shape[k] == "asinh"
      x[, k] <- transform$amplitude[k] * if (is_asinh) asinh(t) else t / sqrt(1 + t^2)
    }
    x
  }
  lengthscales <- rep_len(leaf$lengthscale, 3)[column]
  function(x, z) {
    r <- compute_distances(compute_coordinates(x), compute_coordinates(z), lengthscales)
    profile <- if (is.null(leaf$nu)) exp(-r^2 / 2) else (1 + sqrt(3) * r) * exp(-sqrt(3) * r)
    profile * if (is.null(leaf$weight)) 1 else leaf$weight
  }
}

# As `sample_base_kernel()`, for such a leaf or a sum of them, as `kernel = "auto"` learns.
new_transformed_case <- function(kernel, unit) {
  leaves <- if (is.null(kernel$parts)) list(kernel) else kernel$parts
  definitions <- lapply(leaves, define_transformed_leaf, unit)
  list(
    kernel = kernel, own = function(x) NULL,
    define = function(x, z) Reduce(`+`, lapply(definitions, function(define) define(x, z)))
  )
}

sample_transformed_kernel <- function(unit) {
  lengthscale <- unit * sample_log_uniform(-1.3, 1, sample_one(c(1, 3)))
  leaf <- sample_one(list(kernel_gaussian(lengthscale), kernel_matern(lengthscale, 1.5)))
  count <- sample(6, 1)
  leaf$transform <- list(
    names = c("a", "b", "c"), column = sample(3, count, TRUE),
    shape = sample(c("asinh", "sigmoid"), count, TRUE), center = unit * runif(count, -1, 1),
    width = unit * sample_log_uniform(-2, 1, count),
    amplitude = unit * sample_log_uniform(-1, 0, count)
  )
  new_transformed_case(leaf, unit)
}

sample_kernel <- function(unit, sample_leaf, definite = FALSE, depth = 2) {
  form <- if (depth == 0) "leaf" else sample_one(c("leaf", "leaf", "leaf", "sum", "product"))
  if (form == "leaf") {
    return(sample_leaf(unit, definite))
  }
  a <- sample_kernel(unit, sample_leaf, definite || form == "product", depth - 1)
  b <- sample_kernel(unit, sample_leaf, definite || form == "product", depth - 1)
  weight <- sample_log_uniform(-2, 1)
  join <- if (form == "sum") `+` else `*`
  list(
    kernel = join(1 * a$kernel, weight * b$kernel),
    define = function(x, z) join(a$define(x, z), weight * b$define(x, z)),
    own = function(x) cbind(a$own(x), b$own(x))
  )
}

sample_degenerate_points <- function(n) {
  x <- sample_points(n)
  if (runif(1) < 0.2) x <- x[sample(n, n, TRUE), , drop = FALSE]
  if (runif(1) < 0.15) x[, sample(3, 1)] <- round(x[, 1] * 3) / 3
  if (runif(1) < 0.15) x[, 2] <- 0.5 - x[, 1] / 2
  if (runif(1) < 0.05) x[, 3] <- 0.25
  if (runif(1) < 0.1) x[2, ] <- x[1, ] + sample_log_uniform(-12, -4)
  x
}

# The loss for a response that was multiplied by `unit`, and the power of that in its value.
rescale_loss <- function(name, case, unit) {
  switch(name,
    squared = list(loss = loss_squared(), unit = unit, power = 2),
    huber = list(loss = loss_huber(0.2 * unit), unit = unit, power = 2),
    epsilon = list(loss = loss_epsilon(0.2 * unit), unit = unit, power = 1),
    quantile = list(loss = case$loss, unit = unit, power = 1),
    list(loss = case$loss, unit = 1, power = 0)
  )
}

# The seed's last digit selects the kind of kernel, so that it takes nothing from the random stream.
sample_problem <- function(seed) {
  set.seed(seed)
  is_auto <- seed %% 10 == 9
  sample_leaf <- function(unit, definite) {
    is_transformed <- seed %% 10 == 6 && runif(1) < 0.7
    if (is_transformed) sample_transformed_kernel(unit) else sample_base_kernel(unit, definite)
  }
  sample_unit <- function() if (runif(1) < 0.5) 1 else sample_log_uniform(-12, 12)
  cases <- make_loss_cases()
  cases$squared <- list(
    draw = cases$huber$draw, value = function(y, f, w) sum(w * (y - f)^2),
    gradient = function(y, f, w) 2 * w * (f - y)
  )
  name <- sample_one(c(names(cases), rep("squared", 4)))
  n <- sample_one(c(4:40, 60))
  x <- sample_degenerate_points(n)
  weights <- if (runif(1) < 0.5) rep(1, n) else sample_log_uniform(-1.5, 1.5, n)
  y <- cases[[name]]$draw(sin(3 * x[, 1]) + x[, 2] * x[, 3])
  is_removable <- !is.factor(y) | duplicated(unclass(y)[seq_len(n)]) # every class keeps a row
  if (runif(1) < 0.15) weights[is_removable & runif(n) < 0.25] <- 0
  loss <- rescale_loss(name, cases[[name]], sample_unit())
  units <- list(x = sample_unit(), y = loss$unit, kernel = if (is_auto) 1 else sample_unit())
  units$weights <- if (name == "cox") 1 else sample_unit()
  units$objective <- units$weights * units$y^loss$power
  units$lambda <- units$objective * units$kernel / units$y^2
  list(
    name = name, case = cases[[name]], loss = loss$loss, units = units, x = x, weights = weights,
    y = y, kernel = if (!is_auto) sample_kernel(units$x, sample_leaf),
    side = rnorm(n), null_space = sample_one(c(~1, ~1, ~1, ~0, ~side)),
    lambda = sample_one(c(as.list(sample_log_uniform(-5, 3, 17)), Inf, list(NULL, NULL))),
    solver = sample_one(c("auto", "auto", "direct", "iterative")),
    other = sample_one(rep(c("direct", "iterative", "landmark", "shards"), c(6, 5, 8, 1)))
  )
}

# The fit and its link at the rows of positive weight, both in the problem's own units.
solve_problem <- function(problem, solver, lambda) {
  units <- problem$units
  data <- data.frame(problem$x * units$x, side = problem$side, w = problem$weights * units$weights)
  data$y <- if (units$y == 1) problem$y else problem$y * units$y
  is_weighted <- problem$weights > 0
  fit <- fit_rkhs(
    y ~ a + b + c,
    if (solver == "shards") shards(unname(split(data, is_weighted)), identity) else data,
    if (is.null(problem$kernel)) "auto" else units$kernel * problem$kernel$kernel,
    problem$loss, if (!is.null(lambda)) lambda * units$lambda,
    null_space = problem$null_space, weights = w, scale = FALSE, # nolint: object_usage_linter.
    solver = sub("shards", "landmark", solver),
    landmarks = if (solver %in% c("landmark", "shards")) data[is_weighted, ]
  )
  link <- unname(predict(fit, data[is_weighted, ], type = "link")) / units$y
  fit$alpha <- fit$alpha * units$kernel / units$y
  fit$multiplier <- fit$multiplier / units$lambda
  fit$norm_squared <- fit$norm_squared * units$kernel / units$y^2
  fit$total_loss <- fit$total_loss / units$objective
  fit$objective <- fit$objective / units$objective
  list(fit = fit, link = link)
}

# A problem with no kernel is fitted with `kernel = "auto"`, and checked under the learned kernel.
add_learned_kernel <- function(problem, fit) {
  if (is.null(problem$kernel)) problem$kernel <- new_transformed_case(fit$kernel, problem$units$x)
  problem
}

# The solver's relative tolerance on f is 1e-8, so a smaller objective cannot have six digits.
# The cap of 1e3 keeps a divergent link from loosening the check.
compute_min_objective <- function(link) 1e-2 * min(max(abs(link), 1), 1e3)

# How far a solution is from the optimality conditions, beyond the rounding in checking them.
compute_problem_violations <- function(problem, solution) {
  problem <- add_learned_kernel(problem, solution$fit)
  is_weighted <- problem$weights > 0
  x <- problem$x[is_weighted, , drop = FALSE]
  y <- if (problem$name == "cox") {
    unclass(problem$y)[is_weighted, , drop = FALSE]
  } else {
    problem$y[is_weighted]
  }
  weights <- problem$weights[is_weighted]
  fit <- solution$fit
  null <- cbind(
    model.matrix(problem$null_space, data.frame(side = problem$side[is_weighted])),
    problem$kernel$own(x),
    if (problem$name == "cox") 1
  )
  link <- solution$link
  if (problem$name == "cox") link <- link - mean(link) # or its exponential could underflow
  if (is.infinite(fit$multiplier)) {
    dual_variable <- if (is.null(problem$case$slopes)) {
      problem$case$gradient(y, link, weights)
    } else {
      0 * link
    }
    return(c(
      balance = max(abs(crossprod(null, dual_variable)), 0) / sum(weights),
      span = max(abs(qr.resid(qr(null, 1e-13), link))) / max(abs(link), 1)
    ))
  }
  gram <- problem$kernel$define(x, x)
  alpha <- as.matrix(coef(fit, "kernel"))[is_weighted, , drop = FALSE]
  rounding <- 100 * .Machine$double.eps * max(abs(gram) %*% abs(alpha), abs(solution$link - link))
  violations <- compute_kkt_violations(
    fit, problem$case, y, link, gram, null, weights, 0, alpha, compute_min_objective(link)
  )
  if (is.null(problem$case$slopes)) {
    # Alpha is the gradient over lambda, so K alpha magnifies an error that the ridge damps in f.
    project_out_null <- function(values) qr.resid(qr(null, 1e-13), values)
    ridge <- diag(nrow(x)) +
      project_out_null(t(project_out_null(gram))) * mean(weights) / fit$multiplier
    remainder <- solve(ridge, project_out_null(link - gram %*% alpha), tol = 0)
    violations[["span"]] <- min(violations[["span"]], max(abs(remainder)) / max(abs(link), 1))
  }
  violations - rounding * max(weights) / mean(weights)
}

# "right", the class of the condition that the fit raised, or what is wrong.
run_problem_trial <- function(seed, tolerance = 1e-6) {
  problem <- sample_problem(seed)
  try_solver <- function(solver, lambda) {
    tryCatch(
      suppressMessages(solve_problem(problem, solver, lambda), "representer_message_solver"),
      representer_warning = function(condition) class(condition)[1],
      representer_error = function(condition) class(condition)[1],
      condition = function(condition) paste("WRONG:", solver, conditionMessage(condition))
    )
  }
  first <- try_solver(problem$solver, problem$lambda)
  if (is.character(first)) {
    return(first)
  }
  violations <- compute_problem_violations(problem, first)
  problem <- add_learned_kernel(problem, first$fit)
  second <- try_solver(problem$other, first$fit$multiplier)
  if (is.list(second)) {
    size <- max(abs(first$fit$objective), compute_min_objective(first$link) * mean(problem$weights))
    violations[[problem$other]] <- abs(second$fit$objective - first$fit$objective) / size
  } else if (startsWith(second, "WRONG")) {
    return(second)
  }
  failures <- violations[is.na(violations) | violations > tolerance]
  if (length(failures) == 0) "right" else paste("WRONG:", deparse1(signif(failures, 2)))
}
