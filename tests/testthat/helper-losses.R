# Each loss in plain R: a response made from a signal, and the weighted loss of a link. A smooth
# loss has its `gradient`; a piecewise-linear one has the `slopes` between which 2 lambda alpha / w
# lies, and the `dual` value of such slopes.

compute_reference_efron <- function(time, status, f, w) {
  total <- 0
  for (t in unique(time[status == 1])) {
    events <- time == t & status == 1
    fractions <- (seq_len(sum(events)) - 1) / sum(events)
    risks <- sum((w * exp(f))[time >= t]) - fractions * sum((w * exp(f))[events])
    total <- total + mean(w[events]) * sum(log(risks)) - sum((w * f)[events])
  }
  total
}

# Exact to rounding for any function that takes complex numbers.
make_complex_step_gradient <- function(value) {
  function(y, f, w) {
    f[] <- vapply(seq_along(f), function(i) Im(value(y, replace(f, i, f[i] + 1e-30i), w)) * 1e30, 1)
    f
  }
}

new_survival_response <- function(time, status) {
  structure(cbind(time = time, status = status), type = "right", class = "Surv")
}

make_loss_cases <- function() {
  add_noise <- function(signal) signal + rt(length(signal), 3) / 3
  sample_labels <- function(signal) {
    factor(runif(length(signal)) < plogis(2 * signal), c(FALSE, TRUE), c("no", "yes"))
  }
  as_sign <- function(y) ifelse(y == "yes", 1, -1)
  compute_softplus <- function(t) ifelse(Re(t) > 0, t + log(1 + exp(-t)), log(1 + exp(t)))
  new_smooth_case <- function(loss, draw, value, gradient = make_complex_step_gradient(value)) {
    list(loss = loss, draw = draw, value = value, gradient = gradient)
  }
  new_piecewise_case <- function(loss, draw, value, slopes, dual) {
    list(loss = loss, draw = draw, value = value, slopes = slopes, dual = dual)
  }
  make_coupling_matrix <- function(n) diag(n) + crossprod(diff(diag(n)))
  compute_coupled_loss <- function(y, f, w) {
    sum(sqrt(w) * (y - f) * make_coupling_matrix(length(y)) %*% (sqrt(w) * (y - f)))
  }
  list(
    epsilon = new_piecewise_case(
      loss_epsilon(0.2), add_noise, function(y, f, w) sum(w * pmax(abs(y - f) - 0.2, 0)),
      function(y) list(-1, 1), function(y, a) a * y - 0.2 * abs(a)
    ),
    quantile = new_piecewise_case(
      loss_quantile(0.8), add_noise, function(y, f, w) sum(w * (y - f) * (0.8 - (y < f))),
      function(y) list(-0.2, 0.8), function(y, a) a * y
    ),
    hinge = new_piecewise_case(
      loss_hinge(), sample_labels, function(y, f, w) sum(w * pmax(1 - as_sign(y) * f, 0)),
      function(y) list(-(y == "no"), 0 + (y == "yes")), function(y, a) abs(a)
    ),
    huber = new_smooth_case(
      loss_huber(0.2), add_noise,
      function(y, f, w) sum(w * ifelse(abs(y - f) < 0.2, (y - f)^2, 0.4 * abs(y - f) - 0.04)),
      function(y, f, w) -2 * w * pmin(pmax(y - f, -0.2), 0.2)
    ),
    logistic = new_smooth_case(
      loss_logistic(), sample_labels, function(y, f, w) sum(w * compute_softplus(-as_sign(y) * f))
    ),
    multinomial = new_smooth_case(
      loss_logistic(), function(signal) cut(rank(signal + rnorm(length(signal))), 3, letters[1:3]),
      function(y, f, w) {
        f <- f - apply(Re(f), 1, max)
        sum(w * (log(exp(f) %*% rep(1, 3)) - f[cbind(seq_along(y), y)]))
      }
    ),
    poisson = new_smooth_case(
      loss_family(poisson), function(signal) rpois(length(signal), exp(1 + signal)),
      function(y, f, w) sum(w * (y * (log(pmax(y, 1)) - f) - y + exp(f)))
    ),
    negative_binomial = new_smooth_case(
      loss_negative_binomial(3), function(signal) rnbinom(length(signal), 3, mu = exp(1 + signal)),
      function(y, f, w) sum(w * (y * (log(pmax(y, 1)) - f) - (y + 3) * log((y + 3) / (exp(f) + 3))))
    ),
    gamma = new_smooth_case(
      loss_family(Gamma("log")), function(signal) rgamma(length(signal), 4, 4 / exp(signal)),
      function(y, f, w) sum(w * (f - log(y) + y * exp(-f) - 1))
    ),
    probit = new_smooth_case(
      loss_family(binomial("probit")), sample_labels,
      function(y, f, w) -sum(w * pnorm(as_sign(y) * f, log.p = TRUE)),
      function(y, f, w) -w * as_sign(y) * dnorm(f) / pnorm(as_sign(y) * f)
    ),
    cox = new_smooth_case(
      loss_cox(),
      function(signal) {
        new_survival_response(
          ceiling(5 * rexp(length(signal), exp(signal))), runif(length(signal)) < 0.8
        )
      },
      function(y, f, w) compute_reference_efron(unclass(y)[, 1], unclass(y)[, 2], f, w)
    ),
    custom = new_smooth_case(
      loss_custom(
        function(y, f, w) w * log(cosh(y - f)), function(y, f, w) w * tanh(f - y),
        function(y, f, w) w / cosh(y - f)^2
      ),
      add_noise, function(y, f, w) sum(w * log(cosh(y - f)))
    ),
    coupled = new_smooth_case(
      loss_custom(
        compute_coupled_loss,
        function(y, f, w) 2 * sqrt(w) * make_coupling_matrix(length(y)) %*% (sqrt(w) * (f - y)),
        function(y, f, w) 2 * outer(sqrt(w), sqrt(w)) * make_coupling_matrix(length(y))
      ),
      add_noise, compute_coupled_loss
    )
  )
}

# The violations of the optimality conditions, from a fit's link at the data and its alphas.
# `gram` and `null` are plain matrices; all measures are relative, to an objective of at least
# `min_objective` mean weights.
compute_kkt_violations <- function(fit, case, y, link, gram, null, weights, offset = 0,
                       alpha = as.matrix(coef(fit, "kernel")), min_objective = 0) {
  dual_variable <- 2 * fit$multiplier * alpha
  g <- gram %*% alpha
  remainder <- as.matrix(link - offset - g)
  norm_squared <- sum(alpha * g)
  objective <- case$value(y, link, weights) + fit$multiplier * norm_squared
  size <- max(abs(objective), min_objective * mean(weights))
  optimality_residual <- if (is.null(case$slopes)) {
    max(abs(dual_variable + case$gradient(y, link, weights))) / mean(weights)
  } else {
    slopes <- dual_variable / weights
    bounds <- case$slopes(y)
    dual <- sum(weights * case$dual(y, slopes) - dual_variable * offset) -
      fit$multiplier * norm_squared
    max(bounds[[1]] - slopes, slopes - bounds[[2]], abs(objective - dual) / size)
  }
  c(
    optimality_residual = optimality_residual,
    balance = max(abs(crossprod(null, dual_variable)), 0) / sum(weights),
    span = max(abs(qr.resid(qr(null, 1e-13), remainder))) / max(abs(link), 1),
    objective = abs(fit$total_loss + fit$multiplier * fit$norm_squared - objective) / size
  )
}

expect_optimal <- function(..., tolerance = 1e-7, label = "The fit") {
  violations <- compute_kkt_violations(...)
  testthat::expect(
    isTRUE(all(violations <= tolerance)),
    sprintf(
      "%s is not optimal: %s.", label, toString(paste(names(violations), signif(violations, 2)))
    )
  )
}
