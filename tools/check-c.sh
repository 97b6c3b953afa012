#!/usr/bin/env bash
# Checks the C source: format, compiler warnings with and without OpenMP, clang-tidy, and layers.
set -euo pipefail
cd "$(dirname "$0")/../src"

sources=(init.c */*.c)
clang-format --dry-run --Werror "${sources[@]}" */*.h ../tools/*.h ../tools/simd/*.[ch]

source ../tools/c-flags.sh
objects=$(mktemp -d)
trap 'rm -r "$objects"' EXIT
for directory in */; do mkdir "$objects/$directory"; done
printf '%s\n' "${sources[@]}" | xargs -P2 -I{} gcc "${flags[@]}" -fopenmp -O2 -c {} -o "$objects/{}.o"
printf '%s\n' ../tools/simd/*.c | xargs -P2 -n1 gcc "${flags[@]}" -fopenmp -O2 -c -o /dev/null
gcc "${flags[@]}" -fsyntax-only "${sources[@]}"
printf '%s\n' "${sources[@]}" | xargs -P2 -I{} clang-tidy --quiet {} -- "${flags[@]}" -fopenmp

# Each layer may include, and link to, only itself and those after it.
layers=(bridge explore optimize additive ridge dense kernel simd linalg runtime)
if printf '%s\n' */ | grep -vxFf <(printf '%s/\n' "${layers[@]}"); then
  echo "Every directory in src/ must be listed in \`layers\`" >&2
  exit 1
fi
list_symbols() { nm --extern-only --just-symbols "$1" "$objects/$2"/*.o; }
above=()
for layer in "${layers[@]}"; do
  for other in "${above[@]}"; do
    if grep -rn --include='*.[ch]' "#include [\"<]\(\.\./\)*$other/" "$layer"; then
      echo "$layer/ must not include $other/" >&2
      exit 1
    fi
    if grep -xFf <(list_symbols --defined-only "$other") <(list_symbols --undefined-only "$layer"); then
      echo "$layer/ must not use these symbols of $other/" >&2
      exit 1
    fi
  done
  above+=("$layer")
done
if grep -rnw --include='*.[ch]' --exclude-dir=bridge SEXP . ||
  grep -rn --include='*.[ch]' --exclude-dir=linalg F77_CALL .; then
  echo "SEXP belongs in bridge/, and F77_CALL in linalg/" >&2
  exit 1
fi
