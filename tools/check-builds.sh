#!/usr/bin/env bash
# Installs the package under other compilers and options, with warnings as errors, and runs some of
# the tests on each. Usage: bash tools/check-builds.sh [build ...]
# TESTS, a regular expression, chooses other test files.
set -euo pipefail
cd "$(dirname "$0")/.."

tests=${TESTS:-'^(utils-control|fit-spline|kernel-engine|rkhs-kernel-matrix|loss-classes)$'}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# As on 64-bit ARM, char is unsigned and the compiler may fuse any product with a sum.
arm_arithmetic="-funsigned-char -ffp-contract=fast"
if grep -qsw fma /proc/cpuinfo; then arm_arithmetic+=" -mfma"; fi

# Prints a user's Makevars, given the compiler, its option for OpenMP, and any further options.
makevars() {
  echo "CC = $1"
  echo "SHLIB_OPENMP_CFLAGS = $2"
  echo "CFLAGS = -O2 -Wall -Wextra -Wpedantic -Werror ${3:-}"
}

if (($# == 0)); then set -- clang clang-serial gcc-serial gcc-fused; fi
for build; do
  echo "-- $build"
  directory=$scratch/$build
  mkdir -p "$directory/library" "$directory/source"
  case $build in
    clang) makevars clang -fopenmp ;;
    clang-serial) makevars clang "" ;;
    gcc-serial) makevars gcc "" ;;
    gcc-fused) makevars gcc -fopenmp "$arm_arithmetic" ;;
    *) echo "There is no build called $build" >&2 && exit 1 ;;
  esac >"$directory/Makevars"

  tar -c --exclude='*.o' --exclude='*.so' DESCRIPTION NAMESPACE R src | tar -x -C "$directory/source"
  R_MAKEVARS_USER=$directory/Makevars R CMD INSTALL --no-docs --no-byte-compile \
    --library="$directory/library" "$directory/source" >"$directory/log" 2>&1 ||
    { cat "$directory/log" && exit 1; }

  NOT_CRAN=true R_LIBS=$directory/library${R_LIBS:+:$R_LIBS} Rscript -e '
    testthat::test_dir(
      "tests/testthat", filter = commandArgs(TRUE), package = "representer",
      load_package = "installed", reporter = "check", stop_on_warning = TRUE
    )' "$tests"
done
