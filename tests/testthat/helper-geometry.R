# A survey in metres, in UTM zone 31N.
simulate_survey <- function() {
  set.seed(1)
  data <- data.frame(x = 5e5 + runif(50, 0, 9000), y = 56e5 + runif(50, 0, 2000), w = rnorm(50))
  data$z <- sin(data$x / 1500) + cos(data$y / 900) + data$w / 2 + rnorm(50, sd = 0.1)
  data
}

as_survey_points <- function() {
  skip_if_not_installed("sf")
  sf::st_as_sf(simulate_survey(), coords = c("x", "y"), crs = 32631)
}
