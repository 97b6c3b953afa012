skip_if_not_installed("codetools")

# Each prefix in R/ may use only itself and those before it. CONTRIBUTING.md describes them.
layers <- c(
  "utils", "design", "kernel", "loss", "functional", "backend", "path", "tune", "fit", "posterior",
  "predict", "shards", "plot", "rkhs", "explore", "with", "representer", "zzz"
)

is_assignment <- function(call) {
  is.call(call) && identical(call[[1]], quote(`<-`))
}

find_source_directory <- function() {
  # The second is where R CMD check unpacks the source.
  candidates <- test_path("..", "..", c("R", "00_pkg_src/representer/R"))
  directory <- candidates[file.exists(file.path(candidates, "fit-model.R"))]
  skip_if(length(directory) == 0, "The package's source is not available.")
  directory[1]
}

# "caller -> callee" for each use of a definition in a later layer.
find_upward_references <- function(directory) {
  files <- list.files(directory, "[.]R$", full.names = TRUE)
  file_layers <- match(sub("[-.].*", "", basename(files)), layers)
  expect_false(anyNA(file_layers))
  assignments <- lapply(files, function(file) Filter(is_assignment, as.list(parse(file))))
  definition_layers <- rep(file_layers, lengths(assignments))
  assignments <- do.call(c, assignments)
  names(definition_layers) <- vapply(assignments, function(call) deparse(call[[2]]), "")
  unlist(Map(function(assignment, caller, layer) {
    used <- codetools::findGlobals(as.function(list(assignment[[3]])))
    sprintf("%s -> %s", caller, used[which(definition_layers[used] > layer)])
  }, assignments, names(definition_layers), definition_layers))
}

test_that("a reference to a later layer is detected", {
  directory <- tempfile()
  dir.create(directory)
  on.exit(unlink(directory, recursive = TRUE))
  writeLines("read_rows <- function(x) lapply(x, fit_rows)", file.path(directory, "design.R"))
  writeLines("fit_rows <- function(x) read_rows(x)", file.path(directory, "fit-rows.R"))
  expect_identical(find_upward_references(directory), "read_rows -> fit_rows")
})

test_that("no file refers to a later layer", {
  expect_identical(find_upward_references(find_source_directory()), character())
})

test_that("no name is defined twice", {
  files <- list.files(find_source_directory(), "[.]R$", full.names = TRUE)
  expressions <- do.call(c, lapply(files, function(file) as.list(parse(file))))
  names <- vapply(Filter(is_assignment, expressions), function(call) deparse(call[[2]]), "")
  expect_identical(names[duplicated(names)], character())
})
