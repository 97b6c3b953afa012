#!/usr/bin/env bash
# Installs the package as users do, outside the checkout, and runs its main job: once from a built
# tarball and once from a clone of the last commit. Usage: bash tools/check-install.sh TARBALL
set -euo pipefail
tarball=$(realpath "$1")
source=$(realpath "$(dirname "$0")/..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

mkdir from-tarball from-git
R CMD INSTALL --library=from-tarball "$tarball" >log 2>&1 || { cat log && exit 1; }
git clone --quiet "$source" representer.git
Rscript -e 'remotes::install_git(
  paste0("file://", normalizePath("representer.git")),
  lib = "from-git", git = "external", upgrade = "never", force = TRUE, quiet = TRUE
)'

for library in from-tarball from-git; do
  Rscript -e 'library(representer, lib.loc = commandArgs(TRUE))
spline <- fit_spline(accel ~ times, MASS::mcycle)
ridge <- fit_ridge(medv ~ ., MASS::Boston)
plot(spline)
band <- predict(ridge, MASS::Boston, interval = "prediction")
inside <- mean(band[, "lwr"] < MASS::Boston$medv & MASS::Boston$medv < band[, "upr"])
stopifnot(spline$df > 8, spline$df < 16, inside > 0.9)
cat(commandArgs(TRUE), "works\n")' "$library"
done
