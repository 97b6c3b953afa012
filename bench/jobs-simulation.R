# Jobs for draws from the posterior; see jobs.R. Each draws 100 functions on a grid of 1,024 points,
# given 500 noisy sites, under one Gaussian kernel whose parameters are known.

prepare_simulation <- function() {
  d <- simulate_sites(500)
  d$fit <- fit_ridge(d$x, d$y, kernel_gaussian(0.1), 0.2, scale = FALSE)
  d$noise <- sigma(d$fit)^2
  d$new <- expand.grid(east = 0:31 / 31, north = 0:31 / 31)
  d
}

# The time includes the fit, since gstat has no separate step for it.
draw_functions <- function(d) {
  fit <- fit_ridge(d$x, d$y, kernel_gaussian(0.1), 0.2, scale = FALSE)
  as.matrix(simulate(fit, 100, 1, d$new, "function"))
}

# Draws that are standardised by the exact posterior have a mean square of 1.
compare_draws <- function(d, result, peer_result) {
  exact <- predict(d$fit, d$new, se.fit = TRUE)
  squares <- vapply(list(result, peer_result), function(draws) {
    mean(((draws - exact$fit) / exact$se.fit)^2)
  }, 1)
  list(
    ok = abs(squares[1] - 1) < 0.1,
    note = sprintf("standardised variance %.2f vs %.2f", squares[1], squares[2])
  )
}

simulation_jobs <- list(
  "100 draws at 1,024 points, 500 rows" = list(
    target = 2, peer_name = "DiceKriging::simulate", data = prepare_simulation,
    subject = draw_functions, compare = compare_draws,
    peer = function(d) {
      model <- DiceKriging::km(
        ~1, data.frame(d$x), d$y, "gauss", coef.cov = c(0.1, 0.1), coef.var = d$noise / 0.2,
        noise.var = rep(d$noise, 500)
      )
      t(DiceKriging::simulate(model, 100, 1, d$new, cond = TRUE, nugget.sim = 1e-8))
    }
  ),
  # gstat simulates sequentially, here from the 50 nearest points, which is an approximation.
  "100 draws at 1,024 points, 500 rows, sequential" = list(
    target = 2, peer_name = "gstat::krige", data = prepare_simulation,
    subject = draw_functions, compare = compare_draws,
    peer = function(d) {
      model <- gstat::vgm(d$noise / 0.2, "Gau", 0.1 * sqrt(2), Err = d$noise)
      draws <- gstat::krige(
        y ~ 1, ~ east + north, data.frame(d$x, y = d$y), d$new, model, nsim = 100, nmax = 50,
        debug.level = 0
      )
      as.matrix(draws[-(1:2)])
    }
  )
)
