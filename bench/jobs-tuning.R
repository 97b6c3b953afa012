# Jobs that tune the kernel as well as lambda; see jobs.R.

source("bench/datasets.R")

# The two models differ, so on one split either may be a few percent ahead.
compare_accuracy <- function(d, result, predicted) {
  errors <- vapply(list(predict(result, d$test), predicted), compute_test_error, 1, d$test$y)
  compare_errors("test RMSE", errors[1], errors[2], max_ratio = 1.05)
}

tuning_jobs <- list(
  "Ridge, all tuned, 2,250" = list(
    target = if (grepl("openblas", La_library())) 25 else 10, peer_name = "e1071::tune.svm",
    data = function() split_rows(development_datasets$diamonds(), 1),
    subject = function(d) fit_ridge(y ~ ., d$train),
    peer = function(d) fit_tuned_svm(d$train),
    compare = function(d, result, peer_result) {
      compare_accuracy(d, result, predict(peer_result, d$test))
    }
  ),
  "Auto kernel, 772" = list(
    target = 3, peer_name = "scikit-learn's Matern process", python = TRUE,
    data = function() split_rows(development_datasets$concrete(), 1),
    subject = function(d) fit_rkhs(y ~ ., d$train),
    peer = function(d) {
      write_part <- function(part, file) utils::write.csv(part, file, row.names = FALSE)
      run_python("bench/matern_process.py", d, write_part)
    },
    compare = function(d, result, peer_result) {
      combine_checks(
        compare_accuracy(d, result, peer_result$predicted), report_peer_fit_time(peer_result)
      )
    }
  )
)
