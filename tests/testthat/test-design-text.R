sales <- local({
  set.seed(1)
  data <- data.frame(
    size = round(runif(40, 1, 9), 1), dose = rep_len(c(0.5, 1, 2.5), 40),
    city = rep_len(c("Z\u00fcrich", "S\u00e3o Paulo", "Bern", "Orl\u00e9ans"), 40),
    open = runif(40) > 0.5
  )
  data$price <- round(data$size / 3 + data$dose + (data$city == "Bern") + rnorm(40, sd = 0.2), 2)
  data$sold <- ifelse(data$price + rnorm(40) > 3.3, "oui", "refus\u00e9")
  data
})

# The lines of the sales as a file, with some cells of one column written otherwise.
make_sales_lines <- function(column = "size", cells = NULL, rows = seq_along(cells)) {
  sales[[column]][rows] <- cells
  c(paste(names(sales), collapse = ","), do.call(paste, c(sales, sep = ",")))
}

read_lines <- function(lines, ...) {
  file <- tempfile(fileext = ".csv")
  on.exit(unlink(file))
  writeLines(lines, file, useBytes = TRUE)
  read.csv(file, ...)
}

fit_sales <- function(data, solver = fit_rkhs) {
  solver(sold ~ ., data, kernel_gaussian(3), lambda = 1)
}

as_latin1 <- function(text) `Encoding<-`(iconv(text, "UTF-8", "latin1"), "unknown")

test_that("a file that is saved otherwise but read alike gives the clean file's fit", {
  clean <- make_sales_lines()
  expected <- fitted(fit_sales(sales))
  files <- list(
    clean = clean, latin1 = as_latin1(clean), decomposed = gsub("\u00fc", "u\u0308", clean),
    blank_rows = c(clean, ",,,,,", ",,,,,"), mark = c(paste0("\ufeff", clean[1]), clean[-1]),
    padded = make_sales_lines("city", paste0(" ", sales$city))
  )
  locale <- Sys.getlocale("LC_CTYPE")
  on.exit(Sys.setlocale("LC_CTYPE", locale))
  for (ctype in c(locale, "C")) {
    Sys.setlocale("LC_CTYPE", ctype)
    for (name in names(files)) {
      for (factors in c(FALSE, TRUE)) {
        data <- read_lines(files[[name]], stringsAsFactors = factors)
        fit <- fit_sales(data)
        expect_close(predict(fit, data, "response")[1:40], expected, label = name)
        expect_output(print(summary(fit)), "40 rows")
        expect_equal(nrow(marginal_effects(fit)), 7)
      }
    }
  }
})

test_that("levels in an undeclared encoding are plotted", {
  data <- read_lines(as_latin1(make_sales_lines()))
  for (formula in c(sold ~ ., price ~ size + city, sold ~ size + price, city ~ size)) {
    expect_silent(record_plot_calls(plot(fit_rkhs(formula, data, kernel_gaussian(3), lambda = 1))))
  }
})

test_that("stray spaces, empty cells and empty columns give the clean file's fit", {
  # Each case has a column, its cells in the saved file, and its cells in the clean file.
  cases <- list(
    list("city", "Z\u00fcrich ", "Z\u00fcrich"), list("city", " NA", NA), list("city", "", NA),
    list("city", " ", NA), list("sold", " oui", "oui"), list("sold", "", NA),
    list("open", paste0(" ", sales$open), sales$open)
  )
  if (l10n_info()[["UTF-8"]]) {
    cases <- c(cases, list(
      list("city", "Z\u00fcrich\u00a0", "Z\u00fcrich"), list("size", "3\u00a0", 3),
      list("city", "S\u00e3o\u00a0Paulo", "S\u00e3o Paulo")
    ))
  }
  for (case in cases) {
    for (factors in c(FALSE, TRUE)) {
      clean <- read_lines(make_sales_lines(case[[1]], case[[3]]), stringsAsFactors = factors)
      lines <- paste0(make_sales_lines(case[[1]], case[[2]]), ",")
      saved <- read_lines(lines, stringsAsFactors = factors)
      expected <- predict(fit_sales(clean), clean, "prob")
      expect_equal(predict(fit_sales(saved), saved, "prob"), expected)
      expect_equal(predict(fit_sales(saved), clean, "prob"), expected)
      expect_equal(predict(fit_sales(clean), saved, "prob"), expected)
      fit <- fit_rkhs(saved[names(saved) != "sold"], saved$sold, kernel_gaussian(3), lambda = 1)
      expect_equal(predict(fit, saved, "prob"), expected)
    }
  }
})

test_that("logical values in any case give the clean file's fit", {
  spell_mixed <- function(values) {
    spellings <- rbind(c("FALSE", "false", "False", " F"), c("TRUE", "true", "True", "tRUE "))
    spellings[cbind(values + 1, rep_len(1:4, length(values)))]
  }
  fitters <- list(
    function(data) fit_ridge(price ~ ., data, kernel_gaussian(3), 1),
    function(data) fit_ridge(data[c("size", "open")], data$price, kernel_gaussian(3), 1),
    function(data) fit_spline(price ~ size + open, data, df = 4),
    function(data) fit_spline(price ~ size + I(!open), data, df = 4),
    function(data) fit_spline(price ~ size, data, subset = open, df = 3),
    function(data) fit_rkhs(open ~ size, data, kernel_gaussian(3), lambda = 1),
    function(data) fit_rkhs(data["size"], data$open, kernel_gaussian(3), lambda = 1)
  )
  open <- replace(sales$open, 5, NA)
  clean <- read_lines(make_sales_lines("open", open))
  for (factors in c(FALSE, TRUE)) {
    mixed <- read_lines(make_sales_lines("open", spell_mixed(open)), stringsAsFactors = factors)
    for (fit_data in fitters) {
      expected <- predict(fit_data(clean), clean)
      expect_equal(predict(fit_data(mixed), mixed), expected)
      expect_equal(predict(fit_data(mixed), clean), expected)
      expect_equal(predict(fit_data(clean), mixed), expected)
    }
    lower <- read_lines(make_sales_lines("open", tolower(open)), stringsAsFactors = factors)
    expect_equal(predict(fitters[[1]](lower), lower), predict(fitters[[1]](clean), clean))
    # A call that tests for a spelling sees the text.
    expected <- fitted(fitters[[3]](clean))
    expect_equal(fitted(fit_spline(price ~ size + I(open == "true"), lower, df = 4)), expected)
    expect_equal(nobs(fit_spline(price ~ size, lower, subset = open == "true")), sum(na.omit(open)))
  }
})

test_that("calls, the null space, `subset`, landmarks and shards see the clean text", {
  skip_if_not_installed("future")
  clean <- read_lines(make_sales_lines("city", c("Bern", NA)))
  saved <- read_lines(paste0(make_sales_lines("city", c(" Bern", "")), ","))
  fitters <- list(
    function(data) fit_spline(price ~ size, data, null_space = ~city),
    function(data) fit_spline(price ~ size + I(city == "Bern"), data),
    function(data) fit_spline(price ~ size, data, subset = city == "Bern", df = 3),
    function(data) fit_ridge(price ~ ., data, lambda = Inf, null_space = ~.),
    function(data) fit_ridge(price ~ ., data, kernel_gaussian(3), 1, landmarks = data[-2, ]),
    function(data) fit_ridge(price ~ ., split_shards(data), kernel_gaussian(3), 1)
  )
  for (fit_data in fitters) {
    expect_equal(predict(fit_data(saved), saved), predict(fit_data(clean), clean))
  }
  compute_gram <- function(data) kernel_matrix(kernel_gaussian(1), data[-2, ], data[1, ])
  expect_equal(compute_gram(saved), compute_gram(clean))
  for (parts in list(list(saved, clean), list(clean, saved))) {
    expect_equal(nobs(fit_ridge(price ~ ., shards(parts, identity), kernel_gaussian(3), 1)), 78)
  }
  expect_equal(nobs(fit_spline(price ~ size + I(city == ""), saved)), 40)
})

test_that("an empty column of a matrix is dropped, unless the call selects it", {
  x <- unname(as.matrix(sales[c("size", "dose")]))
  fit <- fit_ridge(cbind(NA, x), sales$price, kernel_gaussian(1))
  expect_equal(predict(fit, cbind(NA, x)), fitted(fit_ridge(x, sales$price, kernel_gaussian(1))))
  expect_equal(predict(fit, x), fitted(fit))
  expect_classed_error(fit_ridge(price ~ . + X, cbind(sales, X = NA)), "no_rows", "`X`")
  expect_silent(fit_ridge(price ~ . - X, cbind(sales, X = NA)))
  expect_classed_error(
    fit_ridge(cbind(NA, x), sales$price, kernel_gaussian(columns = 1:2)), "no_rows"
  )
})

test_that("a custom kernel gets its text verbatim, and a factor response keeps its levels", {
  words <- c("", " a", "a ", "a  b", "2024-01-01")
  kernel <- kernel_custom(function(x, z) outer(nchar(unlist(x)), nchar(unlist(z))))
  data <- data.frame(word = words, y = nchar(words))
  expect_close(predict(fit_ridge(y ~ word, data, kernel, 1e-9), data), data$y, 1e-6)
  expect_close(predict(fit_ridge(words, data$y, kernel, 1e-9), words), data$y, 1e-6)
  sales$sold <- factor(paste0(" ", sales$sold))
  expect_identical(levels(predict(fit_sales(sales), sales)), levels(sales$sold))
})

test_that("a fit saved by 0.6.1 matches levels with spaces exactly", {
  saved <- readRDS(test_path("fixtures", "padded-levels.rds"))
  expect_close(predict(saved$fit, saved$data), saved$predicted)
})

test_that("ambiguous text is an error that names the column", {
  faults <- list(
    list("dose", sub("(.)[.](.)", "\"\\1,\\2\"", sales$dose)), list("dose", "#N/A"),
    list("size", "-"), list("sold", sub("(.*)[.](.*)", "\"\\1,\\2\"", sales$price))
  )
  for (fault in faults) {
    for (factors in c(FALSE, TRUE)) {
      data <- read_lines(make_sales_lines(fault[[1]], fault[[2]]), stringsAsFactors = factors)
      pattern <- paste0("`", fault[[1]], "`.*numbers")
      expect_error(fit_sales(data), pattern, class = "representer_error")
      expect_error(
        fit_svm(data[names(data) != "sold"], data$sold), sub("sold", "y", pattern),
        class = "representer_error"
      )
    }
  }
  expect_classed_error(
    fit_sales(read_lines(make_sales_lines("sold", "OUI"))), "text_column", "`sold`.*case"
  )
  data <- read_lines(make_sales_lines("price", "?", 7))
  expect_classed_error(fit_ridge(price ~ size, data), "response", "`price`.*[?]")
  for (solver in large_solvers) {
    expect_classed_error(fit_sales(cbind(X = 1:40, sales), solver), "identifier", "`X`")
  }
  messy <- transform(sales, city = sub(".", ",", dose, fixed = TRUE))
  expect_classed_error(kernel_matrix(kernel_gaussian(1), messy), "text_column", "`city`")
  expect_classed_error(kernel_pca(messy), "text_column", "`city`")
  expect_classed_error(hsic_test(messy, sales$price), "text_column", "`city`")
  sales$city[3] <- "Bern "
  expect_classed_error(fit_ridge(sales$price ~ sales$city), "text_column", "spaces")
})

test_that("a missing variable's error lists the data's columns", {
  skip_if_not_installed("future")
  data <- read.csv(text = c("x;y", "1;2", "3;5"))
  expect_classed_error(fit_ridge(y ~ x, data), "formula", "`x.y`.*`sep`")
  expect_classed_error(fit_ridge(price ~ time, sales), "formula", "`time`.*`size`, `dose`")
  expect_classed_error(fit_ridge(price ~ log(time), sales), "formula", "`size`, `dose`")
  expect_classed_error(fit_ridge(price ~ size, sales, null_space = ~absent), "formula", "`dose`")
  expect_classed_error(fit_ridge(price ~ size, sales, weights = absent), "argument", "`dose`")
  expect_classed_error(fit_ridge(y ~ x, shards(list(data), identity)), "missing_column", "`x.y`")
  expect_classed_error(predict(fit_sales(sales), data), "missing_column", "`x.y`")
})

test_that("row numbers are a predictor only if the call names them", {
  data <- simulate_sine(30)
  expected <- fitted(fit_ridge(y ~ ., cbind(data, time = 30:1)))
  for (name in c("X", "id", "patient_ID", "PassengerId")) {
    data[[name]] <- 30:1
    expect_classed_error(fit_ridge(y ~ ., data), "identifier", name)
    expect_equal(fitted(fit_ridge(reformulate(c(".", name), "y"), data)), expected)
    expect_equal(fitted(fit_ridge(y ~ ., data[-1])), fitted(fit_ridge(data[3], data$y)))
    data[[name]] <- NULL
  }
  # A coordinate, a group, and a name that only ends like a key
  for (column in list(list(X = 500 * 30:1), list(id = rep(1:15, 2)), list(acid = 30:1))) {
    expect_length(fit_ridge(y ~ ., cbind(data, column))$scaling$center, 2)
  }
})

test_that("coordinates are not taken for row numbers, and odd grades can be ordered", {
  data <- simulate_mixed_data(40)
  sites <- data.frame(X = sample(300, 40), Y = sample(300, 40))
  expect_equal(fitted(fit_spline(sites, data$y)), fitted(fit_spline(data$y ~ X + Y, sites)))
  expect_classed_error(fit_ridge(y ~ ., cbind(V1 = 1:40, data)), "identifier", "`V1`")
  data$grade <- factor(rep(c("-", "1+", "2+", "3+"), 10))
  expect_classed_error(fit_ridge(y ~ u + grade, data), "text_column", "ordered")
  expect_equal(nobs(fit_ridge(y ~ u + ordered(grade), data)), 40)
  levels(data$grade)[1] <- ""
  expect_equal(nobs(fit_ridge(y ~ u + ordered(grade), data)), 30)
})

test_that("bins with an open end are categories", {
  set.seed(1)
  for (bins in list(c("<25", "25-29", "30-35", ">35"), c("<1l", "1-1.5l", "1.5-2l", ">2l"))) {
    data <- data.frame(bin = rep(bins, 10), y = rep(1:4, 10) + rnorm(40, sd = 0.1))
    expect_equal(fitted(fit_ridge(y ~ bin, data)), fitted(fit_ridge(y ~ factor(bin), data)))
  }
  data$bin <- rep(c("<0.1", "0.5", "0.7", "1.2"), 10)
  expect_error(fit_ridge(y ~ bin, data), class = "representer_error_text_column")
})
