# What an additive model says to a user who knows mgcv, lme4 or survival.

growth <- fit_additive(weight ~ s(Time) + (1 | Chick), ChickWeight)

test_that("a missing grouping column suggests `exclude`", {
  error <- expect_error(
    predict(growth, data.frame(Time = 8)),
    class = "representer_error_missing_column"
  )
  expect_match(conditionMessage(error), "`exclude = \"(1 | Chick)\"`", fixed = TRUE)
  expect_no_match(conditionMessage(error), "read.csv")
  error <- expect_error(predict(growth, data.frame(Chick = "1")), "`Time`")
  expect_no_match(conditionMessage(error), "exclude")
  expect_error(predict(growth, data.frame(Time.Chick = "8;1")), "read.csv")
})

test_that("the arguments of other packages name their equivalents", {
  expect_classed_error(predict(growth, re.form = NA), "argument", "exclude")
  expect_classed_error(predict(growth, allow.new.levels = TRUE), "argument", "new groups")
  expect_classed_error(update(growth, method = "REML"), "argument", "criterion")
  expect_classed_error(fit_additive(mpg ~ wt, mtcars, random = ~ 1 | cyl), "argument", "formula")
})

test_that("a random term without parentheses is an error if it captures other terms", {
  expect_classed_error(
    fit_additive(weight ~ s(Time) + 1 | Chick, ChickWeight), "formula", "parentheses"
  )
  expect_identical(update(growth, . ~ . - s(Time))$null$labels, "(1 | Chick)")
})

test_that("the special terms of coxph point to their additive forms", {
  skip_if_not_installed("survival")
  for (term in alist(survival::frailty(inst), survival::cluster(inst))) {
    formula <- eval(bquote(survival::Surv(time, status) ~ s(age) + .(term)))
    expect_classed_error(fit_additive(formula, survival::lung), "formula", "fit_additive")
  }
})

test_that("a summary lists the residual variance only if it is estimated", {
  list_components <- function(...) summary(update(growth, ...))$variance_components$term
  expect_identical(list_components(), c("(1 | Chick)", "Residual"))
  expect_identical(list_components(family = quasipoisson), c("(1 | Chick)", "Residual"))
  expect_identical(list_components(family = poisson), "(1 | Chick)")
})
