test_that("a design validates its fields and subsets every per-row field", {
  data <- data.frame(x = c(1, 2, 2, 3, 5, 5), z = c(0, 1, 1, 0, 1, 1), y = c(3, 1, 4, 1, 5, 9))
  design <- rebuild_design(fit_ridge(y ~ x, data, null_space = ~z, weights = 1:6, lambda = 1))
  design$sites <- find_sites(design)
  design$folds <- c(1L, 2L, 2L, 1L, 3L, 3L)
  expect_identical(count_rows(design), 6L)
  expect_identical(reduce_chunks(design, function(chunk, k) k * sum(chunk$y), `+`, k = 2), 46)

  subset <- subset_rows(design, c(6, 1, 5))
  expect_s3_class(subset, "rkhs_design")
  expect_equal(
    subset[c("y", "weights", "sites", "folds")],
    list(y = c(9, 3, 5), weights = c(6, 1, 5), sites = c(1, 2, 1), folds = c(3, 1, 3))
  )
  expect_identical(do.call(new_rkhs_design, unclass(subset)), subset)
  for (field in c("y", "weights", "folds")) {
    fields <- replace(unclass(subset), field, design[field])
    expect_error(do.call(new_rkhs_design, fields), class = "representer_error_format")
  }
})
