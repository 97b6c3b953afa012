#include "linalg/fortran.h"

#include <string.h>

void rk_clear_matrix(rk_matrix a) {
  for (int j = 0; j < a.cols; j++) memset(rk_get_column(a, j), 0, a.rows * sizeof(double));
}

void rk_copy_matrix(rk_matrix source, rk_matrix out) {
  for (int j = 0; j < out.cols; j++)
    memcpy(rk_get_column(out, j), rk_get_column(source, j), out.rows * sizeof(double));
}

double rk_dot(int n, const double *x, const double *y) {
  return F77_CALL(ddot)(&n, x, &UNIT_STRIDE, y, &UNIT_STRIDE);
}

void rk_add_product(double factor, rk_matrix a, rk_transpose transpose, const double *x,
                    double *y) {
  F77_CALL(dgemv)
  (get_transpose_code(transpose), &a.rows, &a.cols, &factor, a.data, &a.stride, x, &UNIT_STRIDE,
   &ONE, y, &UNIT_STRIDE FCONE);
}

void rk_multiply(rk_matrix a, rk_matrix b, rk_matrix c) {
  F77_CALL(dgemm)
  ("N", "N", &c.rows, &c.cols, &a.cols, &ONE, a.data, &a.stride, b.data, &b.stride, &ZERO, c.data,
   &c.stride FCONE FCONE);
}
