#!/usr/bin/env bash
# Runs the tests under AddressSanitizer and UndefinedBehaviorSanitizer, either of which ends R at its
# first finding. Only R 4.5 or later exposes the use of an empty vector's data pointer.
# Usage: bash tools/check-sanitizers.sh [pattern of test files]
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

mkdir "$scratch/source" "$scratch/library"
cp -r DESCRIPTION NAMESPACE R src "$scratch/source"
find "$scratch/source" -name '*.o' -delete
checks="-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
cp tools/check-pointers.h "$scratch"
printf 'CFLAGS = -g1 -O2 -include %s %s\nLDFLAGS = %s\n' \
  "$scratch/check-pointers.h" "$checks" "$checks" >"$scratch/Makevars"
R_MAKEVARS_USER=$scratch/Makevars \
  R CMD INSTALL --no-test-load --library="$scratch/library" "$scratch/source" >"$scratch/log" 2>&1 ||
  { cat "$scratch/log" && exit 1; }

# R frees nothing at its exit, so leaks have a test of their own. The C++ library lets the sanitizer
# follow the exceptions of other packages. It also intercepts the XDR calls of R's serialisation,
# and forwards them to a null pointer unless libtirpc is loaded, as it is not in conda-forge's R.
export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 R_LIBS=$scratch/library:${R_LIBS:-}
read -ra compiler <<<"$(R CMD config CC)" # the runtime libraries must be this compiler's
find_library() { "${compiler[@]}" -print-file-name="$1"; }
run_tests() {
  LD_PRELOAD="$(find_library libasan.so) $(find_library libstdc++.so) libtirpc.so.3" Rscript -e '
    testthat::test_dir(
      "tests/testthat", filter = commandArgs(TRUE), package = "representer",
      load_package = "installed", reporter = "check"
    )' "$1"
}

if (($# == 0)); then
  NOT_CRAN=false run_tests . # without those on many rows, which take many minutes here
  NOT_CRAN=true run_tests fuzz
else
  NOT_CRAN=true run_tests "$1"
fi
