/* The table of a Matern profile f(s), from build_matern_table() in R/kernel-matern.R.
 *
 * It starts with f and s f'(s) at s = 2^RK_MATERN_MIN_EXPONENT. From there, the range between
 * successive powers of 2 is divided into 2^RK_MATERN_INTERVAL_BITS equal intervals, so the leading
 * bits of s give an interval's index. Each has the coefficients of -log f, by increasing power of a
 * variable that spans [-1, 1]. Beyond the last interval f is 0. */
#ifndef RK_MATERN_H
#define RK_MATERN_H

enum {
  RK_MATERN_MIN_EXPONENT = -64,
  RK_MATERN_INTERVAL_BITS = 4,
  RK_MATERN_COEFFICIENT_COUNT = 8,
  RK_MATERN_HEADER_SIZE = 2
};

typedef struct {
  const double *values;
  int interval_count;
} rk_matern_table;

#endif
