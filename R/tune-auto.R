# The kernels of `kernel = "auto"`. Each candidate is one of them, or the average of two.

# The models that each candidate averages. The first that the data allow is the default.
auto_candidates <- list(
  `Matern plus steps` = c("matern", "steps"), Matern = "matern",
  `Gaussian, per column` = "per_column", Gaussian = "given"
)

#' The results of `new_kernel_model()` that the data allow, beside the Gaussian with one lengthscale
#' @noRd
list_auto_models <- function(design) {
  columns <- describe_leaf_columns(kernel_gaussian(), design$layout)
  per_column <- kernel_gaussian("per_column")
  matern <- kernel_matern("per_column", 1.5)
  numeric_count <- sum(!columns$constant & columns$levels == 0)
  step_count <- min(max_column_steps, max_total_steps %/% numeric_count)
  steps <- if (step_count > 1) {
    add_transform(per_column, design, function(z) learn_steps(z, step_count))
  }
  Filter(length, list(
    per_column = if (sum(!columns$constant) > 1) new_kernel_model(per_column, design),
    matern = new_kernel_model(add_transform(matern, design, learn_compression) %||% matern, design),
    steps = if (!is.null(steps)) new_step_model(steps, design)
  ))
}

#' The model of a kernel on steps, whose amplitudes are tuned too
#' @noRd
new_step_model <- function(kernel, design) {
  lengthscales <- list_parameter_groups(kernel, design)[[1]]
  lengthscales$prior <- priors$step_lengthscale
  start <- kernel$transform$amplitude
  amplitudes <- list(
    path = integer(), field = c("transform", "amplitude"), start = start, free = start > 0,
    prior = priors$step_amplitude
  )
  new_kernel_model(kernel, design, list(lengthscales, amplitudes))
}

#' The estimate of a sum, whose signal and noise variances are the means of its parts'
#' @param estimates A list of results of `estimate_kernel()`.
#' @noRd
average_estimates <- function(estimates) {
  if (length(estimates) == 1) {
    return(estimates[[1]])
  }
  get_all <- function(name) unname(lapply(estimates, `[[`, name))
  lambdas <- unlist(get_all("lambda"))
  weights <- proportions(unlist(get_all("noise"))) * lambdas[1] / lambdas
  parameters <- Map(function(values, k) {
    stats::setNames(values, sub("^lengthscale", paste0("lengthscale_", k), names(values)))
  }, get_all("parameters"), seq_along(estimates))
  list(
    kernel = Reduce(`+`, Map(`*`, weights, get_all("kernel"))), parameters = unlist(parameters),
    lambda = lambdas[1], converged = all(unlist(get_all("converged")))
  )
}
