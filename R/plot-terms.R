#' A panel for each term and each axis along which it varies, centred on the training rows
#' @noRd
plot_terms <- function(view, options) {
  fit <- view$fit
  request <- view$request
  check_terms_request(fit, request)
  needs_band <- is.null(fit$columns) && request$interval != "none"
  get_posteriors <- if (view$is_default_band) get_band_posteriors else build_posteriors
  posterior <- if (needs_band) get_posteriors(fit)[[1]]
  centres <- build_term_functionals(fit, get_active_frame(fit))
  means <- compute_term_means(fit)[, view$response]
  panels <- do.call(c, lapply(view$shown, function(name) {
    x <- build_axis_grid(view$values[[name]], count_curve_points(view))
    frame <- view$frame(build_axis_values(view, stats::setNames(list(x), name)))
    functionals <- build_term_functionals(fit, frame)
    terms <- Map(function(functional, mean) {
      evaluate_functional(fit, functional)[, view$response] - mean
    }, functionals, means)
    varying_terms <- Filter(function(y) diff(range(y)) > 1e-10 * max(abs(unlist(terms))), terms)
    lapply(names(varying_terms), function(term) {
      functional <- c(functionals[[term]], list(centering = centres[[term]]))
      estimand <- list(estimate = varying_terms[[term]], functional = functional)
      band <- if (!is.null(posterior)) summarise_estimand(estimand, posterior, request, 1)[, -1]
      list(x = x, y = varying_terms[[term]], band = band, name = name, term = term)
    })
  }))
  panels <- utils::head(unname(panels), view$max_panels)
  if (length(panels) == 0) abort("plot", "No term of this fit varies.")
  limits <- range(lapply(panels, `[`, c("y", "band")), finite = TRUE)
  labelled <- length(centres) > 1
  draw_panels(length(panels), "Term of the link", options, function(k, label, options) {
    panel <- panels[[k]]
    legend_space <- c(0, 0.2 * labelled) * diff(limits)
    defaults <- list(xlab = panel$name, ylab = label, ylim = limits + legend_space)
    draw_panel(view$values[[panel$name]], NULL, panel, defaults, options)
    size <- min(0.9, 0.8 * diff(graphics::par("usr")[1:2]) / graphics::strwidth(panel$term))
    if (labelled) graphics::legend("top", panel$term, bty = "n", cex = size)
  })
}
