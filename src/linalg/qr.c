#include "linalg/fortran.h"

double rk_make_reflector(int n, double *x) {
  double tau = 0;
  F77_CALL(dlarfg)(&n, x, x + 1, &UNIT_STRIDE, &tau);
  return tau;
}

rk_qr rk_qr_factor(rk_matrix a) {
  const rk_qr qr = {a, rk_allocate_doubles(a.cols)};
  const void *mark = rk_mark_memory();
  const int work_size = get_reflector_workspace_size(a.cols);
  int info = 0; /* nonzero only for an illegal argument, here and below */
  F77_CALL(dgeqrf)
  (&a.rows, &a.cols, a.data, &a.stride, qr.tau, rk_allocate_doubles(work_size), &work_size, &info);
  rk_release_memory(mark);
  return qr;
}

void rk_qr_apply(rk_qr qr, rk_side side, rk_transpose transpose, rk_matrix c) {
  const void *mark = rk_mark_memory();
  const int work_size = get_reflector_workspace_size(side == RK_LEFT ? c.cols : c.rows);
  int info = 0;
  F77_CALL(dormqr)
  (side == RK_LEFT ? "L" : "R", get_transpose_code(transpose), &c.rows, &c.cols, &qr.factors.cols,
   qr.factors.data, &qr.factors.stride, qr.tau, c.data, &c.stride, rk_allocate_doubles(work_size),
   &work_size, &info FCONE FCONE);
  rk_release_memory(mark);
}
