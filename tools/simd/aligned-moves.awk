# Debian patches its MinGW so that AVX moves are never aligned, which would hide a fault that other
# builds of GCC have. This undoes that in the output of `gcc -S -dP`, where each instruction follows
# a comment that gives its memory's size in bytes and presumed alignment in bits, as "S32 A256".
/^ #\(/ { aligned = 0 }
/^ #/ {
  if (match($0, / S[0-9]+ A[0-9]+/)) {
    split(substr($0, RSTART + 2, RLENGTH - 2), memory, " A")
    aligned = memory[2] >= 8 * memory[1]
  }
  next
}
aligned && $1 ~ /^vmov(up[sd]|dqu|dqu32|dqu64)$/ { sub(/u/, "a") }
{ print }
