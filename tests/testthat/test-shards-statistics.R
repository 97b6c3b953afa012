skip_if_not_installed("future")

data <- simulate_shard_data()

test_that("levels come in the order that the joined shards would give them", {
  data$code <- rep(c(10, 2, 33), 80)
  data$grade <- ordered(rep(c("low", "high"), 120), c("low", "mid", "high"))
  data$day <- as.Date("2020-01-01") + data$count
  parts <- rev(split(data, data$group))
  parts <- lapply(parts, transform, group = factor(as.character(group)))
  joined <- do.call(rbind, parts)
  expect_identical(levels(joined$group), c("c", "b", "a"))
  fits <- compare_fits(
    y ~ log(u) + kind + grade + day + ordered(code), joined,
    null_space = ~ group + factor(code %/% 5 > 0) + grade, subset = code != 10 | u > 2,
    sharded = shards(parts, identity), landmarks = joined[joined$code != 10, ][1:15, ]
  )
  expect_identical(rownames(fits$shards$beta)[2:3], c("groupb", "groupa"))
})

test_that("the null space is judged on all the rows, not on the reservoir's", {
  large_data <- simulate_shard_data(3000)
  large_data$site <- replace(rep("common", 3000), 2718, "rare")
  large_data$twice <- 2 * large_data$w
  # These differ in one row, which is no column's extreme.
  large_data$nearly <- replace(large_data$w, 1234, large_data$w[1234] + 0.01)
  fits <- compare_fits(y ~ u + v, large_data, null_space = ~ site + w + twice + nearly, lambda = 1)
  expect_identical(names(which(is.na(coef(fits$shards, "null")))), "twice")
  expect_lt(length(fits$shards$data$rows), 150)
})

test_that("columns are judged on all the rows, not on a shard's", {
  large_data <- simulate_shard_data(2000)
  large_data$town <- rep(paste0("town", 1:400), each = 5)
  large_data$batch <- rep(1:4, each = 500)
  large_data$same <- 7.1
  compare_fits(
    y ~ u + town + batch + same, large_data,
    sharded = split_shards(large_data, large_data$batch), lambda = 1
  )
  large_data$id <- paste0("case", 1:2000)
  sharded <- split_shards(large_data)
  expect_classed_error(
    fit_ridge(y ~ u + id, sharded), "text_column", "2000 distinct values in 2000 rows"
  )
  expect_classed_error(
    fit_rkhs(class ~ u, sharded, subset = class == "low"), "response", "only the"
  )
  expect_classed_error(fit_ridge(y ~ u, sharded, subset = u > 2), "no_rows")
  oversized <- shards(1:50, function(k) data.frame(y = 1:6000, id = paste("case", k, 1:6000)))
  expect_classed_error(fit_ridge(y ~ id, oversized), "text_column", "shard 2.*`id`")
})

test_that("empty shards and shards with no values add nothing, as read.csv() gives them", {
  columns <- c("u", "v", "kind", "y")
  parts <- list(
    data[0, columns], data[1:100, columns], transform(data[1:3, columns], kind = NA, v = NA),
    data[101:240, rev(columns)], data[0, columns]
  )
  files <- replicate(length(parts), tempfile(fileext = ".csv"))
  on.exit(unlink(files))
  Map(write.csv, parts, files, row.names = FALSE)
  joined <- do.call(rbind, lapply(files, read.csv))
  compare_fits(y ~ ., joined, sharded = shards(files, read.csv))
  compare_fits(
    y ~ u + v + kind, joined, sharded = shards(files[c(3, 1, 2, 4)], read.csv), lambda = 1
  )
  expect_classed_error(fit_ridge(y ~ ., shards(files[c(1, 5)], read.csv)), "no_rows")
  expect_classed_error(fit_ridge(y ~ u + v, shards(files[3], read.csv)), "no_rows")
  expect_classed_error(
    fit_ridge(y ~ ., shards(files, read.csv), na.action = na.fail), "missing_value", "shard 3"
  )
})

test_that("a term sees a column as the joined shards would store it", {
  parts <- unname(split(data[c("u", "v", "w", "kind", "y")], 1:4))
  parts <- lapply(parts, transform, size = 1e5 * w, code = c(1e5, 0.5))
  parts[[2]] <- transform(parts[[2]], size = as.integer(size), code = c(100000L, 200000L))
  count_passes <- function(formula, parts) {
    joined <- do.call(rbind, parts)
    fits <- compare_fits(formula, joined, sharded = shards(parts, identity), lambda = 1)
    fits$shards$shards$passes
  }
  suppressWarnings(count_passes(y ~ I(size * size) + v, parts)) # of the first pass's overflow
  expect_identical(count_passes(y ~ u + factor(code), parts), 3)
  expect_identical(count_passes(y ~ log(u) + size, parts), 2)
  parts[[3]][c("v", "kind")] <- NA
  count_passes(y ~ u + cut(v, c(-Inf, 0.5, Inf)) + startsWith(kind, "a"), parts)
  count_passes(y ~ u + ifelse(is.na(v), 0, v), parts)
  parts[[4]]$u[1] <- NA
  count_passes(y ~ size + ifelse(u > 0.5, "high", "low"), parts)
})

test_that("a term that depends on other rows is rejected if only a few rows show it", {
  large_data <- simulate_shard_data(3000)
  large_data$v[1500] <- NA
  large_data$y[700] <- 50
  sharded <- split_shards(large_data)
  expect_unsupported <- function(formula, pattern, ...) {
    expect_classed_error(
      fit_ridge(formula, sharded, kernel_linear(), landmarks = large_data[1:5, ], ...),
      "unsupported", pattern
    )
  }
  expect_unsupported(y ~ u + ifelse(is.na(v), median(v, na.rm = TRUE), v), "median")
  expect_unsupported(y ~ u, "sd", subset = y <= mean(y) + 5 * sd(y))
})

test_that("a faulty shard is an error that names it", {
  fit_modified <- function(modify, formula = y ~ u + v, ...) {
    parts <- unname(split(data, 1:3))
    parts[[2]] <- modify(parts[[2]])
    fit_ridge(formula, shards(setNames(parts, c("jan", "feb", "mar")), identity), ...)
  }
  expect_shard_error <- function(code, cause, pattern) {
    error <- expect_classed_error(code, cause, pattern)
    expect_s3_class(error, "representer_error_shard")
    expect_match(conditionMessage(error), "shard 2 (\"feb\")", fixed = TRUE)
  }
  expect_shard_error(fit_modified(as.matrix), "shard", "data frame")
  expect_shard_error(fit_modified(function(x) x[-2]), "missing_column", "`v`")
  expect_shard_error(
    fit_modified(function(x) cbind(x, more = 1), y ~ .), "missing_column", "`more`"
  )
  expect_shard_error(
    fit_modified(function(x) transform(x, v = format(v))), "column_type", "`v` is text"
  )
  expect_shard_error(fit_modified(function(x) transform(x, v = v / 0)), "not_finite", "`v`")
  expect_shard_error(
    fit_modified(function(x) transform(x, w = -w), weights = w), "weights", "negative"
  )
  expect_shard_error(
    fit_modified(function(x) transform(x, group = ordered(group)), y ~ group),
    "column_type", "a < b"
  )
})

test_that("the sample is uniform over repeated rows, and does not depend on the partition", {
  set.seed(1)
  common <- data.frame(x = sample(4, 3000, TRUE, c(0.7, 0.1, 0.1, 0.1)), y = 0)
  draw_sample <- function(table, by) {
    context <- new_shard_context(y ~ x, ~1, names(table), list(), list(kernel = kernel_linear()))
    coordinator <- new_coordinator(split_shards(table, by), rkhs_control())
    statistics <- compute_column_statistics(coordinator, context, 200)
    # These sums of integers are exact, as sd()'s are not where R has no long double.
    squares <- 3000 * sum(table$x^2) - sum(table$x)^2
    expect_close(
      c(statistics$mean, statistics$sd),
      c(sum(table$x) / 3000, sqrt(squares / (3000 * 2999))), 1e-14
    )
    extract_reservoir_rows(statistics$reservoir, 200)$table$x[1:200]
  }
  drawn <- draw_sample(common, 1:3)
  expect_identical(draw_sample(common, common$x), drawn)
  expect_close(tabulate(drawn), tabulate(common$x) / 15, 1, size = 1)
  distinct <- data.frame(x = 1:3000, y = 0)
  drawn <- draw_sample(distinct, rep(1:40, each = 75))
  expect_identical(draw_sample(distinct[3000:1, ], 1:2), drawn)
  expect_length(unique(drawn), 200)
  expect_gt(ks.test(drawn, "punif", 0, 3000)$p.value, 0.01)
})

test_that("a row's hash follows its values, not their storage", {
  text <- c("caf\u00e9", "b", NA)
  hashes <- hash_rows(list(c(0, 1, NA), text))
  expect_identical(hash_rows(list(c(0L, 1L, NA), factor(iconv(text, "UTF-8", "latin1")))), hashes)
  expect_identical(hash_rows(list(c(-0, 1, NA), text)), hashes)
  expect_identical(hash_rows(list(NA, NA)), hashes[3])
  expect_false(hash_rows(list(1, 2)) == hash_rows(list(2, 1)))
})
