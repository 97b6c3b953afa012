# Installs the package and runs its main job. Usage: Rscript tools/example.R

source("tools/install.R")
install_missing("MASS")
install_representer()
library(representer)

spline <- fit_spline(accel ~ times, MASS::mcycle)
ridge <- fit_ridge(medv ~ ., MASS::Boston)
cat("\n")
print(spline)
cat("\n")
print(summary(ridge))

png("representer-example.png", width = 1500, height = 640, res = 140)
par(mfrow = c(1, 2), mar = c(4.2, 4.2, 2.5, 1))
plot(spline, main = "Smoothing spline, MASS::mcycle")
plot(ridge, "observed", main = "Kernel ridge, MASS::Boston")
invisible(dev.off())
cat("\nSaved representer-example.png\n")
