make_term_data <- function(n = 240) {
  set.seed(1)
  data <- data.frame(
    x = runif(n, 1, 3), z = runif(n), u = runif(n), v = runif(n), w = rnorm(n),
    day = runif(n, 0, 36), g = gl(3, 1, n, c("a", "b", "c")), id = rep(1:12, each = n / 12)
  )
  data$y <- sin(3 * data$x) * as.integer(data$g) + data$w * data$z^2 + sin(data$day * pi / 6) +
    4 * (data$u - 0.5)^2 * data$v + rnorm(12)[data$id] + rnorm(12)[data$id] * data$w +
    rnorm(n, sd = 0.3)
  data
}

test_that("the terms follow the formula's order, are centred, and add up to the link", {
  data <- make_term_data()
  fit <- fit_additive(y ~ (1 | id) + s(x, by = g) + g + te(u, v) + poly(z, 2) + offset(w), data)
  terms <- predict(fit, type = "terms")
  expect_equal(colnames(terms), c("(1 | id)", "s(x, by = g)", "g", "te(u, v)", "poly(z, 2)"))
  expect_equal(rowSums(terms) + attr(terms, "constant") + data$w, predict(fit))
  expect_equal(unname(colMeans(terms[, -1])), numeric(4))
  expect_equal(as.vector(tapply(terms[, 2], data$g, mean)), numeric(3))
  expect_equal(predict(fit, data[5, ], "terms")[1, ], terms[5, ])
  expect_equal(dim(predict(fit, data[0, ], "terms")), c(0, 5))
  result <- predict(fit, data, "terms", se.fit = TRUE)
  expect_equal(result$fit, terms)
  bands <- predict(fit, data, "terms", interval = "confidence")
  expect_equal(bands$g[, "upr"], terms[, "g"] + qt(0.975, result$df) * result$se.fit[, "g"])
})

test_that("parametric terms and their standard errors are those of lm()", {
  formula <- mpg ~ wt + factor(cyl) + wt:hp
  actual <- predict(fit_additive(formula, mtcars), type = "terms", se.fit = TRUE)
  expected <- predict(lm(formula, mtcars), type = "terms", se.fit = TRUE)
  expect_equal(actual[c("fit", "se.fit")], expected[c("fit", "se.fit")])
})

test_that("smooth terms and their standard errors are those of mgcv", {
  skip_if_not_installed("mgcv")
  data <- na.omit(airquality)
  fit <- fit_additive(log(Ozone) ~ s(Wind) + s(Temp), data)
  peer <- mgcv::gam(
    log(Ozone) ~ s(Wind, bs = "cr", k = 25) + s(Temp, bs = "cr", k = 35),
    data = data, method = "REML"
  )
  actual <- predict(fit, type = "terms", se.fit = TRUE, conditional = TRUE)
  expected <- predict(peer, type = "terms", se.fit = TRUE)
  expect_lt(max(abs(actual$fit - expected$fit) / expected$se.fit), 0.05)
  expect_lt(max(abs(actual$se.fit - expected$se.fit)), 0.01 * mean(expected$se.fit))
})

test_that("`exclude` sets terms to zero and needs none of their columns", {
  data <- make_term_data()
  fit <- fit_additive(y ~ s(log(x), by = g) + s(day, period = 12) + (1 + w || id), data)
  terms <- predict(fit, type = "terms")
  for (label in setdiff(colnames(terms), "g")) {
    expect_equal(predict(fit, exclude = label), predict(fit) - terms[, label])
  }
  random <- c("(1|id)", "( 0+w | id )")
  expected <- predict(fit, exclude = random, se.fit = TRUE)
  expect_equal(predict(fit, data[c("x", "g", "day")], exclude = random, se.fit = TRUE), expected)
  expect_equal(predict(fit, transform(data, id = NA), exclude = random), expected$fit)
  expect_equal(predict(fit, transform(data, id = 99)), expected$fit)
  expect_true(all(is.na(predict(fit, transform(data, id = NA)))))
  expect_equal(predict(fit, data, "terms", exclude = random)[, ], terms[, -(3:4)])
  others <- c(random, "s(log(x), by = g)", "g")
  expect_equal(
    predict(fit, data["day"], exclude = others, deriv = 1, se.fit = TRUE)$fit,
    predict(fit, data, deriv = 1)[, "day"]
  )
  constant <- predict(fit, data[1:2, 0], exclude = colnames(terms))
  expect_equal(unname(constant), rep(coef(fit, "null")[[1]], 2))
  expect_error(predict(fit, exclude = "stop()"), "period", class = "representer_error_argument")
  expect_error(predict(fit, exclude = 1), class = "representer_error_argument")
  expect_error(
    predict(fit_spline(dist ~ speed, cars), exclude = "speed"),
    class = "representer_error_unsupported"
  )
})

test_that("a new group gets the population value, whatever the type of its labels", {
  data <- make_term_data()
  for (convert in list(factor, ordered, as.character, as.double)) {
    fit <- fit_additive(y ~ s(x) + (1 | id), transform(data, id = convert(id)))
    actual <- predict(fit, data.frame(x = 2, id = convert(c(99, 2.5, NA))))
    expected <- predict(fit, data.frame(x = 2), exclude = "(1 | id)")
    expect_equal(unname(actual), unname(c(expected, expected, NA)))
  }
})

test_that("derivatives and marginal effects match finite differences for every kind of term", {
  data <- make_term_data()
  formulas <- list(
    y ~ s(x, by = g) + s(z, by = w) + s(day, period = 12) + te(u, v) + (1 + w || id),
    y ~ s(log(x)) + s(u, v) + g * poly(w, 2) + (1 | id),
    y ~ s(x, kernel = kernel_matern(), by = g) + te(day, u, period = c(12, NA)) + (1 | factor(id))
  )
  for (formula in formulas) {
    fit <- fit_additive(formula, data)
    predict_shifted <- function(name, step) predict(fit, replace(data, name, data[[name]] + step))
    names <- setdiff(all.vars(formula), c("y", "g", "id"))
    expected <- sapply(names, predict_shifted, 1e-5) - sapply(names, predict_shifted, -1e-5)
    expected <- expected / 2e-5
    actual <- predict(fit, data, deriv = 1)
    expect_setequal(colnames(actual), names)
    expect_equal(actual[, names], expected, tolerance = 1e-6)
    effects <- marginal_effects(fit)
    expect_setequal(effects$term, c(names, "g"))
    slopes <- effects$estimate[match(names, effects$term)]
    expect_equal(slopes, unname(colMeans(expected)), tolerance = 1e-6)
    expect_true(all(effects$std.error > 0))
    contrast <- predict(fit, transform(data, g = "b")) - predict(fit, transform(data, g = "a"))
    expect_equal(effects$estimate[effects$contrast == "b - a"], mean(contrast))
  }
  fit <- fit_additive(formulas[[1]], data)
  # Higher derivatives jump at the knots, which are training values.
  names <- c("x", "z", "w", "day", "u")
  data[names] <- 0.9 * data[names] + 0.1 * data[rev(seq_len(nrow(data))), names]
  for (name in names) {
    sum <- predict_shifted(name, 1e-4) + predict_shifted(name, -1e-4)
    expected <- (sum - 2 * predict(fit, data)) / 1e-8
    expect_equal(predict(fit, data, deriv = 2)[, name], expected, tolerance = 1e-4)
  }
})
