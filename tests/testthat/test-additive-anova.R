set.seed(1)
data <- data.frame(x = runif(150), z = runif(150), f = gl(3, 50), g = sample(12, 150, TRUE))
data$y <- sin(5 * data$x) + 0.3 * (data$f == 2) + rnorm(12, 0, 0.4)[data$g] + rnorm(150, 0, 0.5)
fit <- fit_additive(y ~ s(x) + s(z) + f + (1 | g), data)

test_that("anova() has a row for each term, whose df add up", {
  table <- anova(fit)
  expect_identical(dimnames(table), list(
    c("f", "s(x)", "s(z)", "(1 | g)"), c("df", "statistic", "p.value")
  ))
  expect_equal(sum(table$df) + 1, fit$df)
  expect_identical(table$p.value < 1e-4, c(FALSE, TRUE, FALSE, TRUE))
  expect_output(print(table), "s\\(x\\) +[0-9.]+ +[0-9.]+ +< ?2e-16")
})

test_that("without smooths the tests are the F tests of lm()", {
  expected <- drop1(lm(y ~ x + f, data), test = "F")[-1, ]
  large <- fit_additive(y ~ x + f, data)
  expect_equal(anova(large)$statistic, expected$`F value`)
  expect_equal(anova(large)$p.value, expected$`Pr(>F)`)
  expect_equal(anova(update(large, . ~ . - f), large)$p.value, c(NA, expected$`Pr(>F)`[2]))
})

test_that("a random term's statistic is lme4's restricted likelihood ratio", {
  skip_if_not_installed("lme4")
  large <- lme4::lmer(strength ~ (1 | batch) + (1 | sample), lme4::Pastes)
  expected <- vapply(list(strength ~ (1 | sample), strength ~ (1 | batch)), function(formula) {
    lme4::REMLcrit(lme4::lmer(formula, lme4::Pastes)) - lme4::REMLcrit(large)
  }, 1)
  actual <- anova(fit_additive(strength ~ (1 | batch) + (1 | sample), lme4::Pastes))
  expect_equal(actual$statistic, expected, tolerance = 1e-4)
})

test_that("a smooth's df, and its statistic against a line, are mgcv's", {
  skip_if_not_installed("mgcv")
  curve <- fit_additive(y ~ s(x) + f, data)
  peers <- lapply(list(y ~ s(x, k = 50) + f, y ~ s(x, k = 50, sp = 1e12) + f), function(formula) {
    mgcv::gam(formula, data = data, method = "REML")
  })
  expect_equal(anova(curve)["s(x)", "df"], summary(peers[[1]])$edf, tolerance = 1e-2)
  expected <- 2 * as.vector(peers[[2]]$gcv.ubre - peers[[1]]$gcv.ubre)
  line <- fit_additive(y ~ x + f, data)
  expect_equal(anova(line, curve)$statistic[2], expected, tolerance = 1e-3)
  expect_equal(anova(curve, line)$p.value, anova(line, curve)$p.value)
})

test_that("dropping one term gives that term's test", {
  for (label in c("s(z)", "(1 | g)")) {
    small <- update(fit, stats::reformulate(paste(". -", label), "."))
    expect_equal(anova(small, fit)$p.value[2], anova(fit)[label, "p.value"])
  }
  interaction <- update(fit, . ~ . + te(x, z) + s(x, by = f))
  expect_gt(anova(fit, interaction)$p.value[2], 0.05)
})

test_that("fits that cannot be compared are errors", {
  expect_error(anova(fit, update(fit, . ~ . - f + x:z)), "not nested")
  expect_error(anova(fit, update(fit, subset = 1:100)), "same rows")
  expect_error(anova(fit, lm(y ~ x, data)), class = "representer_error_argument")
  expect_error(anova(fit_spline(y ~ x, data)), "fit_additive")
})

test_that("summary() and tidy() have both tables, and no row for a smooth's slope", {
  summary <- summary(fit)
  expect_identical(rownames(summary$table), c("(Intercept)", "f2", "f3"))
  expect_equal(summary$table[, "Std. Error"], sqrt(diag(vcov(fit))))
  expect_equal(summary$terms$p.value, anova(fit)$p.value)
  expect_output(print(summary), "Parametric.*Smooth.*s\\(z\\).*Variance components.*Residual")
  expect_output(print(fit), "s\\(x\\) [0-9]")
  skip_if_not_installed("broom")
  table <- broom::tidy(fit, conf.int = TRUE)
  expect_identical(table$term, c("(Intercept)", "f2", "f3", "s(x)", "s(z)", "(1 | g)"))
  expect_equal(table$p.value[4:6], anova(fit)$p.value[2:4])
  expect_identical(broom::tidy(fit, parametric = TRUE)$term, table$term[1:3])
  expect_false(is.na(broom::tidy(update(fit, . ~ s(x)))$std.error[1]))
  expect_named(broom::tidy(fit, parametric = FALSE), c("term", "df", "statistic", "p.value"))
})

test_that("a loss with no likelihood has a summary, and no tests", {
  median <- fit_additive(y ~ s(x) + f, data, loss = loss_quantile(0.5), lambda = 0.01)
  expect_output(print(summary(median)), "Std. Error.*no tests")
  expect_error(anova(median), class = "representer_error_unsupported")
})

test_that("fits are nested by the span of their columns, whatever their names", {
  pairs <- list(
    c(y ~ x:f, y ~ x * f), c(y ~ poly(x, 2), y ~ poly(x, 3)), c(y ~ as.numeric(f), y ~ f),
    c(y ~ 0, y ~ x), c(y ~ I(x + 1e5), y ~ x + z + I(x + z))
  )
  for (formulas in pairs) {
    expected <- do.call(anova, lapply(formulas, lm, data))$`Pr(>F)`
    expect_equal(do.call(anova, lapply(formulas, fit_additive, data))$p.value, expected)
  }
  curves <- fit_additive(y ~ s(x, by = f), data)
  expect_equal(
    anova(fit_additive(y ~ x * f, data), curves)$p.value,
    anova(fit_additive(y ~ f + f:x, data), curves)$p.value
  )
  expect_error(anova(fit_additive(y ~ x, transform(data, x = rev(x))), fit), "not nested")
  empty <- fit_additive(y ~ 0, data)
  expect_identical(anova(empty, empty)$p.value[2], 1)
  data$x[1] <- 1e4
  expect_lt(anova(fit_additive(y ~ x, data), fit_additive(y ~ s(x), data))$p.value[2], 0.01)
})

test_that("a response without noise has finite tests", {
  for (seed in 1:5) {
    set.seed(seed)
    exact <- data.frame(x = runif(150), z = runif(150))
    table <- anova(fit_additive(I(2 * x) ~ s(x) + s(z), exact))
    expect_identical(table$p.value < 0.05, c(TRUE, FALSE))
  }
})

test_that("non-finite derivatives end the search for the variances", {
  state <- list(gradient = c(1, -1), information = diag(2), df = c(1, 1), log_variances = c(0, 0))
  model <- list(max_log_variances = c(9, 9))
  overflowing <- list(list(step = c(1e-200, 0), change = c(1e200, 0)))
  expect_equal(choose_variance_step(state, model, overflowing), c(-1, 1) / (1 + 1 / max_reml_step))
  expect_null(choose_variance_step(replace(state, "gradient", list(c(NaN, 1))), model, list()))
})

test_that("a dominant parametric effect changes no other term", {
  expected <- anova(fit)[-1, ]
  for (formula in c(I(y + 1e8 * (f == 2)) ~ ., I(y + 1e8) ~ . + 0)) {
    expect_equal(anova(update(fit, formula))[-1, ], expected, tolerance = 1e-3, ignore_attr = TRUE)
  }
})
