# Seeded mutation of one field of a saved fit, followed by a method.

fit_methods <- expression(
  predict(fit, new), predict(fit, new), predict(fit), predict(fit, new, "link", se.fit = TRUE),
  predict(fit, new, "prob"), predict(fit, new, "terms"), predict(fit, new, "link", deriv = 1),
  coef(fit), fitted(fit), residuals(fit), hatvalues(fit), sigma(fit), nobs(fit), logLik(fit),
  vcov(fit), confint(fit), formula(fit), support_vectors(fit), rkhs_norm(fit), rkhs_objective(fit),
  marginal_effects(fit, new), kernel_matrix(fit, new),
  lapply(c(as_rkhs_function(fit)), predict, new),
  utils::capture.output(print(fit)), summary(fit)$table, is.null(plot(fit))
)

# These change a value's type or shape, or make it missing.
structural_mutations <- list(
  function(x) NULL, function(x) x[0], function(x) x[-1], function(x) c(x, x), t, unname, unclass,
  as.vector, as.character, as.integer, as.list, list, function(x) replace(x, 1, NA),
  function(x) "a", function(x) -1, function(x) TRUE, function(x) quote(absent)
)

# These keep both, so validation may accept the result.
value_mutations <- list(
  rev, function(x) x * 2L, function(x) -x, function(x) x + 1000000L, function(x) x * Inf,
  function(x) x * 0L
)

mutate_element <- function(x, mutations) {
  if (is.list(x) && length(x) > 0 && runif(1) < 0.8) {
    original_attributes <- attributes(x)
    x <- unclass(x)
    index <- sample.int(length(x), 1)
    x[index] <- list(mutate_element(x[[index]], mutations))
    return(`attributes<-`(x, original_attributes))
  }
  tryCatch(suppressWarnings(sample_one(mutations)(x)), error = function(error) NULL)
}

run_mutation_trial <- function(seed, cases, mutations = structural_mutations) {
  set.seed(seed)
  case <- sample_one(cases)
  method <- sample_one(fit_methods)
  fit <- case$fit
  field <- sample_one(setdiff(names(fit), "call"))
  fit[field] <- list(mutate_element(fit[[field]], mutations))
  classify_outcome(eval(method, list(fit = fit, new = case$new)))
}

# Calls that take a fit's kernel without the fit, and so without its validation.
kernel_uses <- expression(
  format(fit$kernel), kernel_matrix(fit$kernel, inputs), kernel_pca(inputs, fit$kernel, 2),
  rkhs_norm(rkhs_function(fit$kernel, inputs) + rkhs_function(fit$kernel, inputs)),
  fit_rkhs(inputs, seq_len(nrow(inputs)), fit$kernel, lambda = 1)
)

# `case` has a fit whose kernel is a sum of leaves with transforms.
run_transform_trial <- function(seed, case) {
  set.seed(seed)
  fit <- case$fit
  index <- sample(length(fit$kernel$parts), 1)
  fit$kernel$parts[[index]]$transform <- mutate_element(
    fit$kernel$parts[[index]]$transform, c(structural_mutations, value_mutations)
  )
  objects <- list(fit = fit, new = case$new, inputs = list2DF(fit$data$kernel))
  classify_outcome(eval(sample_one(c(fit_methods, kernel_uses, kernel_uses)), objects))
}
