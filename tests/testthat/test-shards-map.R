skip_if_not_installed("future")

data <- simulate_shard_data()
centres <- data[1:15, ]
fit_fixed_kernel <- function(sharded, ...) {
  fit_ridge(y ~ u + v, sharded, kernel = kernel_gaussian(1.5), landmarks = centres, ...)
}

with_workers <- function(code) {
  skip_on_cran()
  before <- future::plan(future::multisession, workers = 2)
  on.exit(future::plan(before))
  code
}

test_that("worker processes give the fit in memory, and their failures name the shard", {
  data$group <- replace(as.character(data$group), which.max(data$u), "lone")
  sorted <- data[order(data$u), ]
  parts <- list(sorted[0, ], sorted[1:90, ], sorted[91:200, ], sorted[0, ], sorted[201:240, ])
  files <- replicate(length(parts), tempfile(fileext = ".rds"))
  Map(saveRDS, parts, files)
  # A file for each process, since concurrent appends to one file can interleave.
  pid_directory <- tempfile()
  dir.create(pid_directory)
  on.exit(unlink(c(files, pid_directory), recursive = TRUE))
  read <- function(file) {
    file.create(file.path(pid_directory, Sys.getpid()))
    readRDS(file)
  }
  with_workers({
    compare_fits(y ~ u + v, data, null_space = ~group, weights = w, sharded = shards(files, read))
    compare_fits(class ~ u + v + group, data, lambda = 0.5, sharded = shards(files, read))
    expect_length(setdiff(list.files(pid_directory), Sys.getpid()), 2)

    writeLines("not an R object", files[3])
    expect_classed_error(
      fit_fixed_kernel(shards(files, read)), "shard", paste0("shard 3.*", basename(files[3]))
    )
    read_or_crash <- function(k) {
      if (k == 5) tools::pskill(Sys.getpid(), tools::SIGKILL)
      data
    }
    expect_classed_error(
      suppressWarnings(fit_fixed_kernel(shards(1:6, read_or_crash))),
      "shard", "reached shard 5 .*future::plan"
    )
  })
})

test_that("workers are given the variables and packages that the user's code needs", {
  skip_on_cran()
  output <- run_in_new_process(c(
    "library(representer); library(tools)",
    "future::plan(future::multisession, workers = 2)",
    "rows <- 20; power <- 2; square <- function(x) x^power",
    "make <- function(k) data.frame(x = k * rows + 1:rows, y = sqrt(k * rows + 1:rows))",
    "read <- function(name) do.call(make, list(as.numeric(file_ext(name))))",
    "fit <- fit_spline(square(y) ~ x, shards(c('a.1', 'a.2'), read), landmarks = 5)",
    "cat(nobs(fit), round(predict(fit, 30), 6))"
  ))
  expect_identical(output, "40 30")
})

test_that("a variable named FUN reaches the user's code, under any plan", {
  skip_on_cran()
  output <- run_in_new_process(c(
    "library(representer)",
    "FUN <- function(k) data.frame(x = 20 * k + 1:20, y = 20 * k + 1:20); task <- batch <- 0",
    "read <- function(k) do.call(FUN, list(k + task + batch))",
    "predict_at_30 <- function() predict(fit_spline(y ~ x, shards(1:2, read), landmarks = 5), 30)",
    "cat(round(predict_at_30(), 6), '')",
    "future::plan(future::multisession, workers = 2)",
    "cat(round(predict_at_30(), 6))"
  ))
  expect_identical(output, "30 30")
})

test_that("an interrupt is an interrupt, and the next fit works", {
  skip_on_cran()
  skip_on_os("windows")
  output <- run_in_new_process(c(
    "library(representer); coordinator <- Sys.getpid()",
    "fit_with <- function(read) fit_spline(dist ~ speed, shards(1:2, read), landmarks = 5)",
    "read <- function(k) { tools::pskill(coordinator, tools::SIGINT); Sys.sleep(2); cars }",
    "report <- function() {",
    "  cat(class(tryCatch(fit_with(read), interrupt = identity, error = identity))[1], '')",
    "  cat(nobs(fit_with(function(k) cars)), '')",
    "}",
    "report(); future::plan(future::multisession, workers = 2); report()"
  ))
  expect_identical(output, "interrupt 100 interrupt 100 ")
})

test_that("a limit on the size of globals is reported as that, not as a dead worker", {
  previous <- options(future.globals.maxSize = 1e5) # a plan reads this as it starts
  on.exit(options(previous))
  error <- with_workers(
    tryCatch(fit_fixed_kernel(split_shards(simulate_shard_data(6000))), error = identity)
  )
  expect_s3_class(error, "representer_error_shard")
  expect_match(conditionMessage(error), "future.globals.maxSize")
  expect_false(grepl("died|worker failed", conditionMessage(error)))
})

test_that("without future, a fit says what to install", {
  skip_on_cran()
  # R's own library cannot be taken off the search path, and may hold future.
  output <- run_in_new_process(c(
    "library(representer); unlockBinding('requireNamespace', baseenv())",
    "assign('requireNamespace', function(package, ...) package != 'future', baseenv())",
    "cat(class(tryCatch(fit_ridge(y ~ x, shards(1, identity)), error = identity))[1])"
  ))
  expect_identical(output, "representer_error_package")
})

test_that("a shard that changes between passes is an error, but its rows may come in any order", {
  make_changing_shards <- function(change) {
    seen <- new.env()
    shards(1:2, function(k) {
      seen$reads <- c(seen$reads, k)
      if (sum(seen$reads == 2) > 1 && k == 2) change(data) else data
    })
  }
  expect_classed_error(
    fit_fixed_kernel(make_changing_shards(function(x) x[-1, ])), "shard", "shard 2.*240 rows.*239"
  )
  expect_classed_error(
    fit_fixed_kernel(make_changing_shards(function(x) x[0, ])), "shard", "shard 2.*240 rows"
  )
  expect_classed_error(
    fit_fixed_kernel(make_changing_shards(function(x) transform(x, y = rev(y)))),
    "shard", "other values"
  )
  expect_close(
    predict(fit_fixed_kernel(make_changing_shards(function(x) x[240:1, ])), data),
    predict(fit_fixed_kernel(make_changing_shards(identity)), data)
  )
})

test_that("the user's random stream is left alone, and a warning is given once", {
  read <- function(k) {
    if (k == 2) warning("odd file")
    simulate_sine(50, k)
  }
  set.seed(5)
  before <- .Random.seed
  warnings <- capture_warnings(fit_spline(y ~ x, shards(1:3, read), landmarks = 5))
  expect_identical(warnings, "odd file")
  expect_identical(.Random.seed, before)
})

test_that("the objects sent to workers exclude the caller's other data", {
  large_vector <- numeric(1e6)
  rows <- 30
  read <- function(k) data.frame(x = seq_len(rows), y = k)
  coordinator <- new_coordinator(shards(1:2, read), rkhs_control())
  settings <- list(kernel = kernel_linear())
  context <- new_shard_context(y ~ I(x / rows), ~ log(x), c("x", "y"), list(), settings)
  sent <- serialize(list(utils::removeSource(coordinator$read), coordinator$globals, context), NULL)
  expect_lt(length(sent), object.size(large_vector) / 100)
  sharded <- shards(list(simulate_sine(5e4)), identity)
  fit <- do.call(fit_spline, list(y ~ x, sharded, landmarks = 1:5 / 5))
  expect_lt(length(serialize(fit, NULL)), 5e4)
})

test_that("memory does not grow with the number of shards", {
  # A shard's columns take 48 kB and its moments 29 kB, so keeping either would show. Twelve shards
  # fill the sample.
  measure_bytes <- function(count) {
    seen <- new.env()
    read <- function(k) {
      if (k == count) seen$bytes <- max(seen$bytes, 8 * gc()["Vcells", "used"])
      x <- (k + seq_len(2000) * sqrt(2)) %% 1
      data.frame(u = x, v = (97 * x) %% 1, y = sin(k + 6 * x))
    }
    fit <- fit_ridge(y ~ u + v, shards(seq_len(count), read), kernel_laplace(1), landmarks = grid)
    expect_equal(nobs(fit), 2000 * count)
    seen$bytes
  }
  grid <- expand.grid(u = 1:10 / 10, v = 1:6 / 6)
  measure_bytes(12)
  baseline <- measure_bytes(12)
  expect_lt(measure_bytes(60) - baseline, 3e5)
})

test_that("a pass reports each shard that it starts", {
  coordinator <- new_coordinator(split_shards(data), rkhs_control(progress = TRUE))
  coordinator$report <- new_progress_reporter(rkhs_control(progress = TRUE), delay = 0)
  count <- function(table, context) nrow(table)
  expect_message(
    rows <- reduce_shards(coordinator, "counting", count, list()), "Pass 1 .counting.*shard 1 of 3",
    class = "representer_message_progress"
  )
  expect_identical(rows, 240L)
})
