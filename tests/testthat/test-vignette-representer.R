# The claims of vignettes/representer.Rmd, on its data.

air <- subset(airquality, !is.na(Ozone), -Day)
air$Month <- factor(air$Month, 5:9, month.abb[5:9])
set.seed(1)
held_out <- sample(nrow(air), nrow(air) / 4)
train <- air[-held_out, ]
ozone <- fit_ridge(Ozone ~ Solar.R + Wind + Temp + Month, train)
days <- data.frame(
  Solar.R = c(250, 250, NA), Wind = c(5, 15, 10), Temp = c(90, 65, 80),
  Month = c("Aug", "May", "Jul")
)

test_that("the first fit standardises numbers, codes the factor and drops incomplete rows", {
  complete <- na.omit(train)
  numbers <- complete[c("Solar.R", "Wind", "Temp")]
  encode_rows <- function(data) {
    cbind(
      scale(data[names(numbers)], colMeans(numbers), apply(numbers, 2, sd)),
      outer(as.character(data$Month), levels(air$Month), "==") / sqrt(2)
    )
  }
  compute_gram <- function(data, l = ozone$kernel$lengthscale) {
    compute_gaussian_gram(encode_rows(data), encode_rows(complete), l)
  }
  ones <- matrix(1, nrow(complete))
  exact <- fit_dense_reference(compute_gram(complete), ones, complete$Ozone, ozone$lambda)

  expect_identical(nobs(ozone), nobs(lm(Ozone ~ ., train)))
  expect_close(predict(ozone, days)[1:2], compute_gram(days[1:2, ]) %*% exact$alpha + exact$beta)
  expect_close(ozone$df, sum(exact$hat))
  expect_close(sigma(ozone), sqrt(exact$rss / (nrow(complete) - sum(exact$hat))))

  # REML chose both parameters: no neighbour scores better.
  compute_reml <- function(a, b) {
    matrix <- compute_gram(complete, a * ozone$kernel$lengthscale)
    compute_dense_score("reml", matrix, ones, complete$Ozone, b * ozone$lambda)
  }
  steps <- expand.grid(a = c(1, 0.8, 1.25), b = c(1, 0.8, 1.25))
  expect_identical(which.min(mapply(compute_reml, steps$a, steps$b)), 1L)
})

test_that("a day with a missing value predicts NA, and an unseen month is rejected", {
  expect_identical(unname(is.na(predict(ozone, days))), c(FALSE, FALSE, TRUE))
  expect_error(predict(ozone, transform(days, Month = "Oct")), "Oct", class = "representer_error")
})

test_that("fitted ozone is highest on hot, still days", {
  weather <- expand.grid(
    Wind = c(4, 10, 16), Temp = c(65, 80, 92), Solar.R = median(train$Solar.R, na.rm = TRUE),
    Month = "Sep"
  )
  surface <- matrix(predict(ozone, weather), 3)
  expect_identical(max(surface), surface[1, 3])
  expect_true(all(diff(surface[2, ]) > 0))
  expect_true(all(diff(surface[, 3]) < 0))
})

test_that("the kernel fit beats lm() on the held-out days, and on most other splits", {
  compute_ratio <- function(rows) {
    compute_rmse <- function(model) {
      sqrt(mean((air$Ozone[rows] - predict(model, air[rows, ]))^2, na.rm = TRUE))
    }
    compute_rmse(fit_ridge(Ozone ~ ., air[-rows, ])) / compute_rmse(lm(Ozone ~ ., air[-rows, ]))
  }
  expect_lt(compute_ratio(held_out), 0.9)
  set.seed(2)
  expect_gte(sum(replicate(20, compute_ratio(sample(nrow(air), nrow(air) / 4))) < 1), 15)
})

test_that("update() keeps the lengthscale and df that it is given", {
  low_df_fit <- update(ozone, kernel = kernel_gaussian(lengthscale = 2), df = 8)
  expect_identical(low_df_fit$kernel$lengthscale, 2)
  y <- na.omit(train)$Ozone
  exact <- fit_dense_reference(
    kernel_matrix(low_df_fit), matrix(1, length(y)), y, low_df_fit$lambda
  )
  expect_close(sum(exact$hat), 8, 1e-6)
})

test_that("the SVM classifies held-out irises, and gives their species most of the probability", {
  third <- seq(3, nrow(iris), by = 3)
  svm_fit <- fit_svm(Species ~ ., iris[-third, ])
  expect_gte(mean(predict(svm_fit, iris[third, ]) == iris$Species[third]), 0.9)
  probabilities <- predict(svm_fit, iris[third, ], type = "prob")
  expect_close(rowSums(probabilities), rep(1, 50))
  expect_gt(mean(probabilities[cbind(1:50, iris$Species[third])]), 0.8)
})

test_that("the saved ozone fit predicts in a new process", {
  file <- tempfile(fileext = ".rds")
  on.exit(unlink(file))
  saveRDS(ozone, file)
  printed <- run_in_new_process(c(
    "library(representer)",
    sprintf("values <- predict(readRDS(%s), %s)", deparse1(file), deparse1(days[1:2, ])),
    "writeLines(format(values, digits = 15))"
  ))
  expect_close(as.numeric(printed), predict(ozone, days[1:2, ]), 1e-12)
})
