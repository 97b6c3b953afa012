# How often anova() of an additive fit rejects a term that has no effect, at the 5% level.
# Usage, from the top of the repository: Rscript bench/term-tests.R [replicates]

source("tools/install.R")
install_representer()
library(representer)

replicates <- as.integer(c(commandArgs(trailingOnly = TRUE), 600)[1])

# Only x has an effect, and z is correlated with it.
simulate_data <- function(row_count, family) {
  x <- stats::runif(row_count)
  link <- sin(2 * pi * x)
  data.frame(
    x,
    z = x + 1.5 * stats::runif(row_count), w = stats::runif(row_count),
    f = gl(3, 1, row_count), g = sample(15, row_count, TRUE),
    y = switch(family,
      gaussian = link + stats::rnorm(row_count),
      poisson = stats::rpois(row_count, exp(1 + link / 2)),
      binomial = stats::rbinom(row_count, 1, stats::plogis(link))
    )
  )
}

# Each gives named p-values of true null hypotheses.
test_terms <- function(data, family) {
  table <- anova(fit_additive(y ~ s(x) + s(z) + f + (1 | g), data, family))
  stats::setNames(table[c("s(z)", "(1 | g)", "f"), "p.value"], c("smooth", "random", "factor"))
}
test_interactions <- function(data, family) {
  data$y <- data$y + data$w
  small <- fit_additive(y ~ s(x) + w + f, data, family)
  large <- fit_additive(y ~ s(x) + s(w) + f, data, family)
  table <- anova(fit_additive(y ~ s(x) + s(w) + te(x, w) + s(z, by = f), data, family))
  c(
    line = anova(small, large)$p.value[2], tensor = table["te(x, w)", "p.value"],
    by = table["s(z, by = f)", "p.value"]
  )
}
test_autocorrelated <- function(data, family) {
  data$time <- seq_len(nrow(data))
  data$y <- sin(2 * pi * data$x) + as.vector(stats::arima.sim(list(ar = 0.5), nrow(data)))
  table <- anova(fit_additive(y ~ s(x) + s(z) + s(time) + ar1(time), data))
  stats::setNames(table[c("s(z)", "s(time)"), "p.value"], c("smooth", "trend under ar1()"))
}

cases <- list(
  list("gaussian", 50, test_terms), list("gaussian", 400, test_terms),
  list("poisson", 200, test_terms), list("binomial", 400, test_terms),
  list("gaussian", 200, test_interactions), list("gaussian", 150, test_autocorrelated)
)
set.seed(20)
for (case in cases) {
  p_values <- replicate(replicates, case[[3]](simulate_data(case[[2]], case[[1]]), case[[1]]))
  rates <- sprintf("%s %.1f%%", rownames(p_values), 100 * rowMeans(p_values < 0.05))
  cat(case[[1]], ", ", case[[2]], " rows: ", toString(rates), "\n", sep = "")
}
cat(sprintf("Monte Carlo standard error: %.1f%%\n", 100 * sqrt(0.05 * 0.95 / replicates)))
