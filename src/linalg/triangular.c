#include "linalg/fortran.h"

enum { POLL_COLS = 128 }; /* columns inverted between two polls for an interrupt */

void rk_triangular_solve(rk_matrix l, rk_transpose transpose, double *x) {
  if (l.rows == 0) return;
  F77_CALL(dtrsv)
  ("L", get_transpose_code(transpose), "N", &l.rows, l.data, &l.stride, x,
   &UNIT_STRIDE FCONE FCONE FCONE);
}

void rk_invert_transpose(rk_matrix l, rk_matrix out) {
  rk_clear_matrix(out);
  for (int j = 0; j < l.cols; j++) {
    rk_get_column(out, j)[j] = 1;
    rk_triangular_solve(rk_get_block(l, 0, 0, j + 1, j + 1), RK_TRANSPOSE, rk_get_column(out, j));
    if (j % POLL_COLS == 0) rk_poll_interrupt();
  }
}
