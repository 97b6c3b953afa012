# A fit for each kind of posterior, and rows at which to compare their joint distributions.

simulate_joint_data <- function(n = 90) {
  data <- simulate_sine(n)
  data$z <- runif(n)
  data$g <- factor(sample(letters[1:6], n, TRUE))
  data$y <- data$y + data$z + rnorm(6, sd = 0.5)[data$g]
  data$class <- cut(data$y + rnorm(n, sd = 0.5), c(-Inf, 0, 1, Inf), c("low", "mid", "high"))
  data$time <- rexp(n, exp(data$y))
  data
}

make_joint_rows <- function() {
  data.frame(x = c(0.8, 0.3, 1.2, 0.35, -0.1), z = c(0.1, 0.5, 0.9, 0.4, 1), g = letters[1:5])
}

list_joint_fits <- function(data = simulate_joint_data()) {
  kernel <- kernel_matern(1)
  survival_formula <- survival::Surv(time) ~ x
  c(lapply(large_solvers, function(fit) fit(y ~ x + z, data, kernel = kernel)), list(
    spline = fit_spline(y ~ x, data, null_space = ~z),
    line = fit_spline(y ~ x, data, lambda = Inf),
    direct = fit_ridge(y ~ x + z + g, data, kernel),
    polynomial = fit_ridge(y ~ x + z, data, kernel_polynomial(2)),
    thin_plate = fit_rkhs(y ~ x + z, data, kernel_thin_plate(3)),
    responses = fit_spline(cbind(y, z) ~ x, data),
    huber = fit_spline(y ~ x, data, loss = loss_huber(), lambda = 0.1),
    cox = fit_spline(survival_formula, data, loss = loss_cox(), lambda = 0.1),
    multinomial = fit_rkhs(class ~ x, data, kernel, loss_logistic()),
    additive = fit_additive(y ~ s(x) + z + (1 | g), data),
    additive_cox = fit_additive(update(survival_formula, ~ s(x)), data, loss = loss_cox()),
    additive_multinomial = fit_additive(class ~ s(x), data, loss = loss_logistic())
  ))
}
