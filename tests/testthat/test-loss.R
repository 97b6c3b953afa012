test_that("a loss saved without properties gains those of its constructor", {
  properties <- setdiff(names(formals(new_loss)), c("name", "class", "..."))
  losses <- list(
    loss_squared(), loss_huber(2), loss_epsilon(), loss_quantile(c(0.2, 0.7)), loss_logistic(),
    loss_hinge(), loss_family(gaussian), loss_family(binomial("probit")), loss_cox(),
    loss_custom(sum, sum, sum)
  )
  for (expected in losses) {
    saved <- expected
    saved[properties] <- NULL
    expect_identical(check_loss(saved), expected)
  }
})

test_that("the Hessian's structure follows the data", {
  get_structure <- function(formula, data, loss) {
    fit_rkhs(formula, data, kernel_gaussian(1), loss = loss, lambda = 1)$loss$hessian_structure
  }
  multinomial <- fit_rkhs(Species ~ ., iris, kernel_gaussian(1), lambda = 1)$loss
  expect_identical(multinomial$hessian_structure, "coupled")
  expect_identical(get_structure(Species ~ ., droplevels(iris[51:150, ]), multinomial), "diagonal")
  expect_identical(get_structure(Species ~ ., iris, loss_hinge()), "none")

  build_squared_loss <- function(hessian) {
    loss_custom(function(y, f, w) w * (y - f)^2, function(y, f, w) 2 * w * (f - y), hessian)
  }
  diagonal <- build_squared_loss(function(y, f, w) 2 * w)
  dense <- build_squared_loss(function(y, f, w) diag(2 * w))
  expect_identical(get_structure(dist ~ speed, cars, diagonal), "diagonal")
  expect_identical(get_structure(dist ~ speed, cars, dense), "coupled")
})

test_that("a robust loss has the tails worked by hand", {
  residuals <- c(-9, 9)
  expect_equal(compute_tail_slopes(loss_huber(3), residuals), cbind(c(-6, 6)))
  expect_equal(compute_tail_slopes(loss_epsilon(2), residuals), cbind(c(-1, 1)))
  expect_equal(
    compute_tail_slopes(loss_quantile(c(0.1, 0.7)), residuals), cbind(c(-0.9, 0.1), c(-0.3, 0.7))
  )
  losses <- list(loss_huber(3), loss_epsilon(2), loss_quantile())
  expect_equal(vapply(losses, get_tail_start, 1), c(3, 2, 0))
})
