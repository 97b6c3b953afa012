data <- make_term_data()

test_that("fit_rkhs() reproduces an additive fit from its kernel and lambda", {
  cases <- c(list_term_cases(), list(
    mixed = list(y ~ s(z) + s(x, kernel = kernel_matern()) + (1 | g), ~z),
    by_tensor = list(y ~ te(x, z, by = f), ~ f * x * z),
    by_kernel = list(y ~ s(x, z, by = f), ~ f * (x + z)),
    nested = list(y ~ s(x) + (1 | g / f), ~x)
  ))
  for (name in names(cases)) {
    for (scale in list(NULL, TRUE, FALSE)) {
      fit <- fit_additive(cases[[name]][[1]], data, scale = scale)
      dense <- fit_rkhs(
        reformulate(names(fit$data$kernel), "y"), data,
        kernel = fit$kernel, lambda = fit$lambda, null_space = cases[[name]][[2]], scale = scale
      )
      errors <- predict(fit, se.fit = TRUE)$se.fit
      label <- paste(name, format(scale))
      expect_lt(max(abs(fitted(dense) - fitted(fit)) / errors), 0.01, label = label)
      expect_equal(rkhs_norm(fit), rkhs_norm(dense), tolerance = 0.01, label = label)
      expect_equal(kernel_matrix(fit, data[1:3, ]), kernel_matrix(dense, data[1:3, ]))
    }
  }
})

test_that("an additive fit has a norm and an objective, but is not an rkhs_function", {
  fit <- fit_additive(y ~ s(x) + (1 | g), data)
  objective <- rkhs_objective(fit)
  expect_equal(objective$loss, sum(residuals(fit)^2))
  expect_equal(objective$penalty, fit$lambda * rkhs_norm(fit)^2)
  expect_equal(objective$total, fit$objective)
  section <- rkhs_function(fit, data[1, ])
  expect_equal(section(data), c(kernel_matrix(fit, data[1, ])))
  calls <- expression(
    as_rkhs_function(fit), rkhs_inner(fit, fit), rkhs_inner(section, fit),
    rkhs_project(fit, data[1:5, ]), rkhs_objective(fit, section)
  )
  for (call in calls) expect_error(eval(call), "fit_rkhs", class = "representer_error_unsupported")
})
