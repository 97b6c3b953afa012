#!/usr/bin/env bash
# Runs the check in tools/simd/ on this x86-64 Linux, on 64-bit ARM under qemu-user and on Windows
# under wine, and compiles all of src/ for the last two. MINGW names another compiler for Windows.
set -euo pipefail
cd "$(dirname "$0")/../src"
source ../tools/c-flags.sh

mingw=${MINGW:-x86_64-w64-mingw32-gcc-posix}
scratch=$(mktemp -d)
export WINEPREFIX=$scratch/wine WINEDEBUG=-all WINEDLLOVERRIDES='winedbg.exe,mscoree,mshtml=d'
trap 'if [[ -d $WINEPREFIX ]]; then wineserver --wait; fi; rm -rf "$scratch"' EXIT

fail() { echo "$1" >&2 && exit 1; }

# compile PLACE COMPILER OPTIONS [OBJECT ...] builds in a copy of src/ by the rules of Makevars:
# the given objects, or all that it lists.
compile() {
  local directory=$scratch/$1 compiler=$2 options=$3
  shift 3
  mkdir "$directory"
  tar -c --exclude='*.o' --exclude='*.so' . -C ../tools simd | tar -x -C "$directory"
  make -s -j2 -C "$directory" -f Makevars SHLIB='$(OBJECTS)' CC="$compiler" \
    CFLAGS="${flags[*]} -fopenmp $options" "${@:-all}" "${checks[@]}"
}

# The check's sources are copied beside the layer's.
layer=() checks=()
for file in simd/*.c; do layer+=("${file%.c}.o"); done
for file in ../tools/simd/*.c; do checks+=("simd/$(basename "$file" .c).o"); done

echo "-- Linux"
compile linux gcc -O2 "${layer[@]}"
gcc -fopenmp "$scratch"/linux/simd/*.o -lm -o "$scratch/linux/check"
"$scratch/linux/check" | tee "$scratch/linux/report"

echo "-- ARM"
compile arm aarch64-linux-gnu-gcc -O2
aarch64-linux-gnu-gcc -fopenmp "$scratch"/arm/simd/*.o -lm -o "$scratch/arm/check"
qemu-aarch64 -L /usr/aarch64-linux-gnu "$scratch/arm/check"

# Compiles a file for Windows again, with the aligned moves that an unpatched GCC would choose.
unpatch() {
  local object=$scratch/windows/simd/$1.o
  "$mingw" "${flags[@]}" -O2 "${@:2}" -S -dP "${object%.o}.c" -o - |
    awk -f ../tools/simd/aligned-moves.awk | "$mingw" -x assembler -c - -o "$object"
}

# The layer goes in a DLL, as it does in R, where it must still recognise the processor.
run_on_windows() (
  cd "$scratch/$1"
  "$mingw" -shared -static-libgcc "${layer[@]}" -o layer.dll
  "$mingw" -static -fopenmp "${checks[@]}" layer.dll -o check.exe
  wine ./check.exe | tr -d '\r' | tee report
)

echo "-- Windows"
compile windows "$mingw" -O2
for file in avx2 avx512 smoother_fma by_value; do
  unpatch $file
  x86_64-w64-mingw32-objdump -d "$scratch/windows/simd/$file.o" >"$scratch/$file.s"
  if grep -E 'vmov(ap|dqa|nt)' "$scratch/$file.s"; then fail "$file.o has aligned moves"; fi
done
grep -q zmm "$scratch/avx512.s" || fail "Windows has no AVX-512"
run_on_windows windows
diff "$scratch/linux/report" "$scratch/windows/report" || fail "Windows ran other instruction sets"

if grep -q AVX2 "$scratch/linux/report"; then
  echo "-- Windows without simd/unaligned.h, which must crash"
  unpatch by_value -DRK_UNALIGNED_H
  if run_on_windows windows >"$scratch/crash" 2>&1; then fail "It did not"; fi
  grep 'Unhandled page fault' "$scratch/crash" || fail "$(cat "$scratch/crash")"
fi

echo "-- Windows without optimisation"
# GCC then warns of copies in branches that are never taken.
compile debug "$mingw" "-O0 -Wno-stringop-overflow -Wno-stringop-overread" "${layer[@]}"
run_on_windows debug
