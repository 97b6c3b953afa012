# From the link f to means, probabilities, classes and residuals. These generics dispatch on
# `fit$loss`, and take the whole fit because some need its response, reference link or calibration.
# `link` is a vector, or a matrix with a column for each of the fit's functions.

#' Means, probabilities or hazard ratios, in the shape of `link`. The default is the identity.
#' @noRd
compute_inverse_link <- function(fit, link) {
  UseMethod("compute_inverse_link", .subset2(fit, "loss"))
}

#' @export
compute_inverse_link.rkhs_loss <- function(fit, link) {
  link
}

#' @export
compute_inverse_link.loss_logistic <- function(fit, link) {
  if (is_multiclass(fit$loss)) {
    return(compute_class_probabilities(fit, link))
  }
  link[] <- stats::plogis(link)
  link
}

#' @export
compute_inverse_link.loss_family <- function(fit, link) {
  known <- which(!is.na(link))
  if (length(known) > 0) link[known] <- fit$loss$family$linkinv(link[known])
  link
}

#' @export
compute_inverse_link.loss_cox <- function(fit, link) {
  exp(link - fit$reference)
}

#' The derivative of the inverse link of one function, as a function; `NULL` for the identity
#' @noRd
get_inverse_link_derivative <- function(fit) {
  UseMethod("get_inverse_link_derivative", fit$loss)
}

#' @export
get_inverse_link_derivative.rkhs_loss <- function(fit) {
  NULL
}

#' @export
get_inverse_link_derivative.loss_logistic <- function(fit) {
  stats::dlogis
}

#' @export
get_inverse_link_derivative.loss_family <- function(fit) {
  fit$loss$family$mu.eta
}

#' @export
get_inverse_link_derivative.loss_cox <- function(fit) {
  function(link) compute_inverse_link(fit, link)
}

#' The `first` and, by central differences, `second` derivatives of the inverse link at a vector of
#' links; `NULL` for the identity
#' @noRd
differentiate_inverse_link <- function(fit, link) {
  derivative <- get_inverse_link_derivative(fit)
  if (!is.null(derivative) && length(link) > 0) {
    step <- 1e-5 * pmax(abs(link), 1e-3)
    second <- (derivative(link + step) - derivative(link - step)) / (2 * step)
    list(first = derivative(link), second = second)
  }
}

#' A column of probabilities for each class, from a matrix of links. A loss that `needs_calibration`
#' reads `fit$calibration`.
#' @noRd
compute_class_probabilities <- function(fit, link) {
  odds <- compute_class_odds(fit, link)
  `colnames<-`(odds / rowSums(odds), fit$loss$classes)
}

#' Unnormalised class probabilities. By default the inverse link is that of the second of two.
#' @noRd
compute_class_odds <- function(fit, link) {
  UseMethod("compute_class_odds", fit$loss)
}

#' @export
compute_class_odds.rkhs_loss <- function(fit, link) {
  probability <- compute_inverse_link(fit, link)[, 1]
  cbind(1 - probability, probability)
}

#' @export
compute_class_odds.loss_logistic <- function(fit, link) {
  if (is_multiclass(fit$loss)) {
    exp(link - link[cbind(seq_len(nrow(link)), max.col(link, "first"))])
  } else {
    cbind(stats::plogis(-link[, 1]), stats::plogis(link[, 1]))
  }
}

# Platt scaling of each pair, then the pairwise coupling of Price et al. (1995).
#' @export
compute_class_odds.loss_hinge <- function(fit, link) {
  intercepts <- rep(fit$calibration[1, ], each = nrow(link))
  slopes <- rep(fit$calibration[2, ], each = nrow(link))
  1 / (1 + sum_over_pairs(link * slopes + intercepts, fit$loss, function(x) exp(pmin(-x, 600))))
}

#' The response less its prediction at every training row
#' @noRd
compute_residuals <- function(fit, link) {
  UseMethod("compute_residuals", fit$loss)
}

#' @export
compute_residuals.rkhs_loss <- function(fit, link) {
  encode_response(fit) - compute_inverse_link(fit, link)
}

#' @export
compute_residuals.loss_cox <- function(fit, link) {
  compute_martingale_residuals(fit$data$outcome, fit$fitted)
}

#' The training response on the scale of `compute_inverse_link()`, with a column for each class or
#' pair of classes. A row is `NA` in the pairs that exclude its class.
#' @noRd
encode_response <- function(fit) {
  UseMethod("encode_response", fit$loss)
}

#' @export
encode_response.rkhs_loss <- function(fit) {
  fit$data$outcome$response
}

#' @export
encode_response.loss_binomial <- function(fit) {
  y <- encode_classes(fit$data$outcome$response, fit$loss)
  if (is_multiclass(fit$loss)) outer(y, seq_along(fit$loss$classes) - 1, "==") + 0 else y
}

#' @export
encode_response.loss_hinge <- function(fit) {
  y <- encode_classes(fit$data$outcome$response, fit$loss)
  pairs <- list_class_pairs(fit$loss) - 1
  signs <- outer(y, pairs[2, ], "==") - outer(y, pairs[1, ], "==")
  drop(replace(signs, signs == 0, NA))
}

#' @export
encode_response.loss_custom <- function(fit) {
  y <- fit$data$outcome$response
  if (is.factor(y) || is.matrix(y)) {
    abort("unsupported", "A custom loss has residuals only for one numeric response.")
  }
  y
}

#' The most probable classes, from a matrix of links, as a factor like the training response
#' @noRd
predict_classes <- function(fit, link) {
  loss <- fit$loss
  index <- if (is_multiclass(loss)) {
    max.col(if (is_pairwise(loss)) count_pair_votes(link, loss) else link, "first")
  } else {
    1 + (link[, 1] > if (is.null(loss$family)) 0 else loss$family$linkfun(0.5))
  }
  y <- fit$data$outcome$response
  levels <- as.character(levels(y) %||% loss$classes)
  levels <- levels[!is.na(levels)]
  codes <- match(loss$classes, levels)[index]
  attributes(codes) <- list(levels = levels, class = c(if (is.ordered(y)) "ordered", "factor"))
  codes
}
