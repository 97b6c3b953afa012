# The types and shapes of a stored fit, which `check_fit()` validates through src/bridge/schema.c.
# A field that is not listed may be dropped, added or changed.

# The first field that has one of these dimensions defines its extent.
schema_dimensions <- c(
  "scalar", "rows", "variables", "columns", "null_variables", "null_columns",
  "polynomial_variables", "responses", "functions", "landmarks", "active_rows", "indicators",
  "coefficients", "mean_terms"
)

# R's SEXPTYPE codes.
schema_types <- list(
  logical = 10, integer = 13, double = 14, numeric = 13:14, character = 16, list = 19,
  environment = 4, call = 6, expression = c(1, 6), `function` = c(3, 7, 8),
  variable = c(10, 13:16, 19, 20, 24, 25)
)

#' Construct the schema of one value
#' @param type A name in `schema_types`.
#' @param rows,columns Names in `schema_dimensions`, of which `NROW()` or `NCOL()` must match one.
#' @param indexes The dimension that an integer vector indexes.
#' @param required `TRUE`, `FALSE`, or the classes or tags of the records that must have the field.
#' @param finite `TRUE` to exclude missing and infinite values and negative integers, `FALSE` to
#'   allow infinite values, or `NULL` to allow any value.
#' @param choices A character vector: the valid strings.
#' @param class A string: the class that the value must inherit.
#' @param tag A string: the field that selects a record's variant.
#' @param fields A named list: the schemas of a record's fields.
#' @param element The schema of a list's elements, or `"parent"` for that of the enclosing record.
#' @noRd
new_schema <- function(type, rows = NULL, columns = NULL, indexes = NULL, required = TRUE,
                       finite = TRUE, choices = NULL, class = NULL, tag = NULL, fields = NULL,
                       element = NULL) {
  get_ids <- function(names) if (!is.null(names)) match(names, schema_dimensions) - 1L
  list(
    as.integer(sum(2^schema_types[[type]])), get_ids(rows), get_ids(columns), get_ids(indexes),
    required = required, if (type != "list") finite, choices, class, tag, fields = fields, element
  )
}

fit_schema <- local({
  field <- new_schema
  optional <- function(...) new_schema(..., required = FALSE)
  scalar <- function(type, ...) new_schema(type, "scalar", ...)
  record <- function(..., required = TRUE, class = NULL, tag = NULL) {
    new_schema("list", fields = list(...), required = required, class = class, tag = tag)
  }
  list_of <- function(element, ...) new_schema("list", element = element, ...)
  flag <- scalar("logical")
  variable <- field("variable", "rows", finite = NULL)
  landmark_variable <- field("variable", "landmarks", finite = NULL)
  call <- field("expression", finite = NULL)
  type <- record(
    kind = scalar("character", choices = c("number", "factor", "ordered", "object")),
    width = scalar("numeric", required = "number"),
    levels = field("character", finite = NULL, required = c("factor", "ordered")),
    columns = optional("character"), logical = scalar("logical", required = FALSE), tag = "kind"
  )
  radial <- c("kernel_gaussian", "kernel_laplace", "kernel_matern")
  layout <- record(
    variable = field("integer", "columns", indexes = "variables"),
    variable_names = field("character", "variables"), types = list_of(type, "variables"),
    is_custom_only = field("logical", "variables"), names = field("character", "columns"),
    named = flag, gram = field("logical", "columns"),
    is_default_column = field("logical", "columns"), used = field("logical", "columns"),
    object = field("logical", "columns"), levels = field("integer", "columns"),
    constant = field("logical", "columns"), null_factor = optional("logical", "columns"),
    indicator_index = optional("integer", "columns"),
    mean = field("double", "columns"), sd = field("double", "columns", finite = FALSE)
  )
  kernel <- record(
    lengthscale = field("numeric", finite = FALSE, required = c(radial, "kernel_periodic")),
    period = field("numeric", finite = FALSE, required = "kernel_periodic"),
    nu = scalar("numeric", required = "kernel_matern"), anisotropy = optional("double"),
    degree = scalar("numeric", required = "kernel_polynomial"),
    offset = scalar("numeric", required = "kernel_polynomial"),
    order = scalar("numeric", required = c("kernel_spline", "kernel_thin_plate")),
    fun = field("function", finite = NULL, required = "kernel_custom"),
    center = scalar("double", required = "kernel_slope"),
    level = scalar("character", required = "kernel_level"),
    transform = record(
      names = field("character"), column = field("integer"),
      shape = field("character", choices = c("asinh", "sigmoid")), center = field("double"),
      width = field("double"), amplitude = field("double"), required = FALSE
    ),
    parts = list_of("parent", required = c("kernel_sum", "kernel_product")), class = "rkhs_kernel"
  )
  # The fields of an additive model; R/fit-schema-additive.R checks how they agree.
  count <- scalar("numeric")
  set_required <- function(schema, required) replace(schema, "required", required)
  additive <- function(...) new_schema(..., required = "additive")
  column_indices <- function(...) field("integer", indexes = "columns", ...)
  # A term's kernel may leave a spline's `order` to its default.
  term_kernel <- set_required(kernel, "kernel")
  term_kernel$fields$order <- scalar("numeric", required = FALSE)
  untuned_kernel <- record(
    parts = list_of("parent", required = FALSE), class = "rkhs_kernel", required = "kernel"
  )
  smooth <- function(...) {
    record(
      kind = scalar("character", choices = c("spline", "tensor", "kernel", "random")),
      terms = field("integer"), columns = column_indices(), is_centred = flag,
      by = column_indices("scalar", required = FALSE), levels = optional("double"),
      period = field("double", finite = NULL, required = c("spline", "tensor")),
      slopes = field("integer", required = "random"), ..., tag = "kind"
    )
  }
  has_margins <- c("spline", "tensor")
  block <- smooth(
    index = count, size = count, level_count = count, offset = count, raw_offset = count,
    components = field("numeric"), parts = field("integer"), label = scalar("character"),
    margins = list_of(required = has_margins, record(
      column = column_indices("scalar"), period = scalar("double", finite = NULL),
      knots = field("double"), pieces = field("double")
    )),
    anchors = list_of(field("double"), required = has_margins),
    transform = field("double", required = "tensor"), groups = field("double", required = "random"),
    kernel = term_kernel, layout = set_required(layout, "kernel"),
    landmark_map = field("double", required = "kernel"),
    centers = record(
      values = field("double", columns = "columns", finite = NULL), required = "kernel",
      variables = list_of(field("variable", finite = NULL), "variables")
    )
  )

  record(
    data = record(
      rows = field("integer", "rows"), row_names = optional("variable", "rows", finite = NULL),
      kernel = list_of(variable, "variables"), null = list_of(variable, "null_variables"),
      sources = list_of(variable), unimputed = list_of(variable, required = FALSE),
      outcome = record(
        response = variable, weights = optional("double", "rows"),
        case_weights = optional("double", "rows"), offset = optional("double", "rows"),
        strata = optional("integer", "rows")
      )
    ),
    active = optional("integer", "active_rows", indexes = "rows"),
    weights = optional("double", "rows"),
    reader = record(
      kernel = list_of(call), null = list_of(call, required = FALSE),
      offsets = list_of(call, required = FALSE), required_variables = field("character"),
      env = field("environment", finite = NULL), null_env = optional("environment", finite = NULL),
      formula = optional("call", finite = NULL, class = "formula"), response = scalar("character"),
      is_single_matrix = flag, requires_offset = flag,
      prototypes = optional("list"), row_dependent = optional("character"),
      geometry = list_of(required = FALSE, record(
        wkt = scalar("character", finite = NULL), label = scalar("character", finite = NULL),
        is_geographic = flag
      )),
      strata = record(
        levels = list_of(field("character", finite = NULL)), required = FALSE,
        terms = list_of(record(
          calls = list_of(call), na_group = flag, env = field("environment", finite = NULL),
          required_variables = field("character"), prototypes = optional("list"),
          row_dependent = optional("character")
        ))
      ),
      imputation = record(
        kernel = field("list"), null = field("list"), required = FALSE,
        indicators = record(
          name = field("character", "indicators"), variable = field("character", "indicators"),
          column = field("integer", "indicators"), in_kernel = field("logical", "indicators"),
          in_null = field("logical", "indicators"), label = field("character", "indicators")
        )
      ),
      shape = record(
        names = field("character"), named = flag, is_matrix = flag,
        required = FALSE
      )
    ),
    layout = layout,
    null = record(
      intercept = flag, names = field("character", "null_columns"),
      terms = optional("call", finite = NULL, class = "terms"), term_columns = optional("integer"),
      unidentified = optional("integer", indexes = "null_columns"),
      types = list_of(type, "null_variables", required = FALSE),
      smooths = list_of(smooth(kernel = untuned_kernel), required = FALSE),
      labels = optional("character"),
      column_terms = optional("integer"), contrasts = optional("list"),
      polynomial = record(
        term = optional("integer"), level_index = optional("integer"),
        column = field("integer", "polynomial_variables", indexes = "columns"),
        level = field("double", "polynomial_variables"),
        names = field("character", "polynomial_variables"),
        varies = field("logical", "polynomial_variables"),
        center = field("double", "polynomial_variables"),
        unit = field("double", "polynomial_variables"),
        exponents = field("double", columns = "polynomial_variables"), required = FALSE
      )
    ),
    kernel = kernel,
    loss = record(
      smoothness = scalar("character", choices = c("quadratic", "smooth", "piecewise_linear")),
      hessian_structure = scalar("character"),
      prediction_interval = scalar("character"), model_name = scalar("character"),
      is_likelihood = flag, is_regression = flag, is_robust = flag, is_nonnegative = flag,
      needs_calibration = flag, has_deviance = flag, has_support_vectors = flag, is_survival = flag,
      has_intercept = flag,
      name = scalar("character"), classes = optional("character", finite = NULL),
      delta = scalar("numeric", required = "loss_huber"),
      epsilon = scalar("numeric", required = "loss_epsilon"),
      theta = scalar("numeric", required = "loss_negative_binomial"),
      is_at_limit = scalar("logical", required = "loss_negative_binomial"),
      free_parameters = optional("character"),
      tau = field("double", "responses", required = "loss_quantile"),
      family = field("list", class = "family", required = "loss_family"), class = "rkhs_loss"
    ),
    penalty = record(
      name = scalar("character"), power = scalar("numeric", required = "penalty_power"),
      radius = scalar("numeric", finite = FALSE, required = "penalty_ball"), class = "rkhs_penalty"
    ),
    control = record(
      tolerance = scalar("numeric"), max_iterations = scalar("numeric"),
      max_memory = scalar("numeric", finite = FALSE), threads = scalar("numeric"),
      neighbors = scalar("numeric", required = FALSE)
    ),
    lambda = field("double", "responses", finite = FALSE),
    multiplier = field("double", "responses", finite = NULL),
    df = field("double", "responses", finite = NULL),
    objective = field("double", "responses", finite = NULL),
    total_loss = field("double", "responses", finite = NULL),
    norm_squared = field("double", "responses", finite = NULL),
    gap = optional("double", "responses", finite = NULL),
    gradient_norm = optional("double", "responses", finite = NULL),
    iterations = field("integer", c("responses", "scalar")), converged = flag,
    solver = scalar("character", choices = list_backends()),
    criterion = scalar("character"), tuned = optional("character"),
    approximate_df = scalar("logical", required = FALSE),
    beta = field("double", columns = "functions", finite = NULL), # no intercept under the Cox loss
    columns = optional("character", "functions"),
    predictor = record(
      form = scalar(
        "character",
        choices = c("kernel", "features", "curve", "pairs", "additive", "vecchia")
      ),
      trend = field("double", "null_columns", "functions", finite = NULL),
      coefficients = field(
        "double",
        columns = "functions", finite = NULL,
        required = c("curve", "kernel", "features", "additive", "vecchia")
      ),
      knots = field("double", required = "curve"),
      column = scalar("integer", indexes = "columns", required = "curve"),
      centers = optional("integer", indexes = "rows"),
      neighbor_count = scalar("numeric", required = "vecchia"),
      nugget = scalar("double", required = "vecchia"),
      points = list_of(landmark_variable, "variables", required = FALSE),
      basis = record(
        blocks = list_of(block), null_rank = count, size = count, raw_size = count,
        dense_size = count, raw_dense_size = count, bandwidth = count, has_transforms = flag,
        components = field("numeric", "coefficients"),
        penalty = field("double", columns = "coefficients"), required = "additive"
      ),
      log_variances = additive("double"), df = additive("double", finite = NULL),
      is_shift_invariant = additive("logical", "scalar"), terms = optional("numeric"),
      information = record(
        border = field("double", columns = "coefficients"), band = field("double"),
        required = "additive"
      ),
      null_basis = record(
        transform = field("double", "null_columns"), aliased = field("logical", "null_columns"),
        required = "additive"
      ),
      centring = record(
        terms = field("integer", "mean_terms"), curves = field("numeric"), sums = field("double"),
        loadings = field("double", "null_columns", "mean_terms"), row_counts = field("numeric"),
        required = "additive"
      ),
      means = additive("double", "mean_terms", "functions", finite = NULL),
      scale = record(dispersion = scalar("double", finite = NULL), required = "additive"),
      tag = "form"
    ),
    alpha = optional("double", c("rows", "landmarks"), finite = NULL),
    fitted = optional("double", "rows", "functions", finite = NULL),
    leverage = optional("double", c("rows", "active_rows"), finite = NULL),
    calibration = optional("double", finite = NULL), support = optional("integer"),
    reference = scalar("double", required = FALSE), replication = optional("list"),
    search_info = optional("list"), tuning = optional("list"),
    conformal_residuals = optional("double", c("rows", "active_rows")),
    autocorrelation = optional("double"),
    shards = record(
      rows = scalar("numeric"), basis = record(transform = field("double", "null_columns")),
      features = record(
        kept = field("integer", indexes = "landmarks"), transform = field("double"),
        required = FALSE
      ),
      scores = optional("double", columns = "responses", finite = NULL),
      information = optional("double", finite = NULL), required = FALSE
    )
  )
})

#' The name of a field that contradicts the others in a way that `fit_schema` cannot express, or
#' `NULL`
#' @param fit An unclassed fit that satisfies the schema.
#' @noRd
find_inconsistent_field <- function(fit) {
  loss <- unclass(fit$loss)
  form <- fit$predictor$form
  class_count <- length(loss$classes)
  is_pairwise <- loss$needs_calibration && class_count > 2
  function_count <- NCOL(fit$predictor$trend)
  reported_count <- length(fit$null$names) - length(fit$null$polynomial$term)
  reader <- fit$reader
  indicators <- reader$imputation$indicators
  is_valid <- c(
    reader = length(reader$kernel) + sum(indicators$in_kernel) == length(fit$data$kernel) &&
      length(reader$null) + sum(indicators$in_null) == length(fit$data$null),
    solver = (fit$solver == "spline") == (form == "curve") &&
      (fit$solver == "additive") == (form == "additive") &&
      (fit$solver == "landmark") != is.null(fit$predictor$points),
    predictor = has_valid_sites(fit$predictor, fit$solver),
    null = is_additive(fit) == (form == "additive"),
    criterion = !is.na(criteria[fit$criterion][[1]]),
    loss = if (is_pairwise) choose(class_count, 2) == function_count else form != "pairs",
    columns = is.null(fit$columns) == (function_count == 1),
    beta = NROW(fit$beta) == reported_count - !loss$has_intercept,
    alpha = !is.null(fit$alpha) || (form == "additive" && !is.null(fit$shards)),
    features = is.null(fit$shards) || !is.null(fit$shards$features) || form == "additive",
    fitted = !is.null(fit$fitted) || is_pairwise || !is.null(fit$shards),
    # A sum of squares from shards is a difference, which rounding error can make negative.
    total_loss = loss$smoothness != "quadratic" || !is.null(fit$shards) ||
      !any(fit$total_loss < 0, na.rm = TRUE),
    strata = is.null(reader$strata) == is.null(fit$data$outcome$strata),
    reference = !is.null(fit$reference) || !loss$is_survival,
    calibration = is.null(fit$calibration) || identical(dim(fit$calibration), c(2L, function_count))
  )
  if (!all(is_valid)) {
    return(names(which.min(is_valid)))
  }
  if (form == "additive") find_inconsistent_additive_field(fit)
}

#' Whether the Vecchia solver, and no other, has a predictor with a value at each of its sites, and
#' a valid count and nugget
#' @noRd
has_valid_sites <- function(predictor, solver) {
  if (predictor$form != "vecchia") {
    return(solver != "vecchia")
  }
  count <- predictor$neighbor_count
  solver == "vecchia" && length(predictor$centers) == max(NROW(predictor$coefficients), 1) &&
    count >= 1 && count == round(count) && predictor$nugget > 0
}
