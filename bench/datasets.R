# Real data sets, as functions that return a data frame whose response is `y`.

dataset_packages <- c("AER", "carData", "ggplot2", "gss", "kernlab", "MASS", "mlbench", "modeldata")

# The loader keeps the complete rows, and samples `max_rows` of them if there are more.
new_dataset_loader <- function(name, package, response, drop = NULL, transform = identity,
                               max_rows = 2000) {
  function() {
    env <- new.env()
    utils::data(list = name, package = package, envir = env)
    data <- as.data.frame(env[[name]])
    data <- cbind(y = transform(data[[response]]), data[setdiff(names(data), c(response, drop))])
    data <- stats::na.omit(data)
    set.seed(1)
    droplevels(if (nrow(data) > max_rows) data[sample(nrow(data), max_rows), ] else data)
  }
}

# These guided the design of the default fit.
development_datasets <- list(
  boston = new_dataset_loader("Boston", "MASS", "medv"),
  concrete = new_dataset_loader("concrete", "modeldata", "compressive_strength"),
  meats = new_dataset_loader("meats", "modeldata", "fat", c("water", "protein")),
  diamonds = new_dataset_loader("diamonds", "ggplot2", "price", transform = log, max_rows = 3000),
  ames = new_dataset_loader("ames", "modeldata", "Sale_Price", transform = log),
  wages = new_dataset_loader("CPS1985", "AER", "wage", transform = log),
  cpus = new_dataset_loader("cpus", "MASS", "perf", c("name", "estperf"), log),
  house_prices = new_dataset_loader("HousePrices", "AER", "price"),
  no2 = new_dataset_loader("NO2", "gss", "no2"),
  check_times = new_dataset_loader(
    "check_times", "modeldata", "check_time", c("package", "status"), log
  ),
  sonar = new_dataset_loader("Sonar", "mlbench", "Class"),
  vehicle = new_dataset_loader("Vehicle", "mlbench", "Class"),
  glass = new_dataset_loader("Glass", "mlbench", "Type"),
  pima = new_dataset_loader("PimaIndiansDiabetes", "mlbench", "diabetes"),
  credit = new_dataset_loader("credit_data", "modeldata", "Status"),
  churn = new_dataset_loader("mlc_churn", "modeldata", "churn"),
  hpc = new_dataset_loader("hpc_data", "modeldata", "class"),
  spam = new_dataset_loader("spam", "kernlab", "type")
)

# These give the published accuracy, so they must not guide a change of method.
held_out_datasets <- list(
  biomass = new_dataset_loader("biomass", "modeldata", "HHV", c("sample", "dataset")),
  chicago = new_dataset_loader("Chicago", "modeldata", "ridership"),
  slid = new_dataset_loader("SLID", "carData", "wages", transform = log),
  ozone = new_dataset_loader("Ozone", "mlbench", "V4"),
  teaching = new_dataset_loader("TeachingRatings", "AER", "eval", "prof"),
  cells = new_dataset_loader("cells", "modeldata", "class", "case"),
  attrition = new_dataset_loader("attrition", "modeldata", "Attrition"),
  satellite = new_dataset_loader("Satellite", "mlbench", "classes"),
  mortgages = new_dataset_loader("HMDA", "AER", "deny"),
  swiss_labor = new_dataset_loader("SwissLabor", "AER", "participation")
)

# Three quarters of the rows, and one of each level that they lack, to `train` on. The rest `test`.
split_rows <- function(data, seed, train_count = floor(0.75 * nrow(data))) {
  force(data)
  set.seed(seed)
  rows <- sample(nrow(data), train_count)
  for (column in Filter(is.factor, data)) {
    rows <- union(rows, match(setdiff(column, column[rows]), column))
  }
  list(train = data[rows, ], test = data[-rows, ])
}

# RMSE for numbers. For classes, the root Brier score of a matrix with a column for each level.
compute_test_error <- function(predicted, y) {
  if (is.factor(y)) y <- outer(y, levels(y), "==")
  sqrt(sum((predicted - y)^2) / NROW(y))
}

# Five gammas about e1071's default by five costs, on five folds.
fit_tuned_svm <- function(train) {
  set.seed(1)
  e1071::tune.svm(
    y ~ ., data = train, gamma = 4^(-2:2) / (ncol(train) - 1), cost = 4^(-1:3),
    tunecontrol = e1071::tune.control(cross = 5)
  )$best.model
}
