# Minus the log partial likelihood under Efron's rule, with a dense search for each risk set.
reference_cox_loss <- function(link, data) {
  events <- data$event == 1 & data$w > 0
  times <- unique(data[events, c("stop", "g")])
  sum(mapply(function(time, stratum) {
    at_risk <- data$g == stratum & data$start < time & time <= data$stop & data$w > 0
    dies <- at_risk & events & data$stop == time
    centred <- link - max(link[at_risk])
    risk <- data$w * exp(centred)
    sums <- sum(risk[at_risk & !dies]) + seq_len(sum(dies)) / sum(dies) * sum(risk[dies])
    mean(data$w[dies]) * sum(log(sums)) - sum((data$w * centred)[dies])
  }, times$stop, times$g))
}

# Start-stop rows with ties, weights `w`, strata `g`, and a log hazard of sin(2 x) + z / 2.
simulate_intervals <- function(row_count, stratum_count = 3, resolution = 20) {
  data <- data.frame(
    x = runif(row_count, 0, 3), z = rnorm(row_count), g = sample(stratum_count, row_count, TRUE),
    w = sample(c(0.5, 1, 2), row_count, TRUE), event = rbinom(row_count, 1, 0.75),
    start = floor(resolution * runif(row_count)) * rbinom(row_count, 1, 0.7)
  )
  rate <- exp(sin(2 * data$x) + data$z / 2 + data$g %% 3 / 2)
  data$stop <- data$start + ceiling(resolution * rexp(row_count, rate))
  data
}

# A formula that finds survival's functions, as if that package were attached.
with_survival <- function(formula) {
  functions <- list(Surv = survival::Surv, strata = survival::strata)
  `environment<-`(formula, list2env(functions, parent = environment(formula)))
}
