cars <- make_fixture_data()
fit <- make_additive_fixture_fit(cars)

test_that("every shape of additive model satisfies the schema", {
  data <- make_term_data()
  formulas <- list(
    y ~ w, y ~ 0 + w, y ~ (1 | g), y ~ 0 + (1 | g), y ~ te(x, z, period = c(1.5, NA)),
    y ~ s(x, by = g) + (1 | g), y ~ s(x, by = w > 0), y ~ s(cbind(x, z)), y ~ s(z, x)
  )
  for (formula in formulas) expect_no_error(check_fit(fit_additive(formula, data, landmarks = 8)))
})

test_that("a missing or truncated field of an additive fit is a classed error", {
  damage_field <- function(x, path, mutate) {
    value <- x[[path[[1]]]]
    value <- if (length(path) == 1) mutate(value) else damage_field(value, path[-1], mutate)
    x[path[[1]]] <- list(value)
    x
  }
  list_paths <- function(prefix, ignored = NULL) {
    fields <- Filter(length, Reduce(`[[`, prefix, fit))
    lapply(setdiff(names(fields), ignored), function(name) c(prefix, name))
  }
  # These serve only the search for the variances.
  unused <- c("log_determinant", "is_complete", "value_counts", "penalty")
  paths <- c(
    list_paths(list("predictor")),
    list_paths(list("predictor", "basis"), "log_determinant"),
    list_paths(list("predictor", "centring")), list_paths(list("predictor", "null_basis")),
    list_paths(list("predictor", "information")),
    do.call(c, lapply(seq_along(fit$predictor$basis$blocks), function(k) {
      list_paths(list("predictor", "basis", "blocks", k), c(unused, "period"))
    }))
  )
  for (path in paths) {
    for (mutate in list(function(x) NULL, function(x) x[0])) {
      damaged <- damage_field(fit, path, mutate)
      label <- toString(path)
      expect_error(predict(damaged, cars), class = "representer_error_format", label = label)
    }
  }
})

test_that("a saved additive fit holds neither unused columns nor the caller's variables", {
  fit_in_function <- function() {
    data <- make_term_data()
    data$unused <- "unused column"
    unused <- "unused variable"
    fit_additive(y ~ w + s(x, by = f) + s(z, kernel = kernel_gaussian()) + (1 | g), data)
  }
  bytes <- serialize(removeSource(fit_in_function)(), NULL)
  expect_length(grepRaw("unused (column|variable)", bytes), 0)
})
