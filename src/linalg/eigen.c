#include "linalg/fortran.h"

/* Columns reduced, and eigenvectors back-transformed, between two polls for an interrupt. */
enum { PANEL_COLS = 32, VECTOR_PANEL_COLS = 256 };

/* The blocked algorithm of dsytrd, with a poll for an interrupt after each panel. */
rk_tridiagonal rk_tridiagonalise(rk_matrix a) {
  const int n = a.rows, width = PANEL_COLS;
  const rk_tridiagonal t = {a, rk_allocate_doubles(n), rk_allocate_doubles(n),
                            rk_allocate_zeros(n)};
  const void *mark = rk_mark_memory();
  const rk_matrix w = rk_new_matrix(n, PANEL_COLS);
  int first = 0;
  for (; n - first > PANEL_COLS; first += PANEL_COLS) {
    const int size = n - first, trailing = size - PANEL_COLS;
    const rk_matrix trailing_block = rk_get_block(a, first, first, size, size);
    F77_CALL(dlatrd)
    ("L", &size, &width, trailing_block.data, &a.stride, t.off_diagonal + first, t.tau + first,
     w.data, &w.stride FCONE);
    F77_CALL(dsyr2k)
    ("L", "N", &trailing, &width, &MINUS_ONE, trailing_block.data + PANEL_COLS, &a.stride,
     w.data + PANEL_COLS, &w.stride, &ONE, rk_get_column(trailing_block, PANEL_COLS) + PANEL_COLS,
     &a.stride FCONE FCONE);
    for (int j = 0; j < PANEL_COLS; j++)
      t.diagonal[first + j] = rk_get_column(trailing_block, j)[j];
    rk_poll_interrupt();
  }
  const int size = n - first;
  int info = 0;
  F77_CALL(dsytd2)
  ("L", &size, rk_get_column(a, first) + first, &a.stride, t.diagonal + first,
   t.off_diagonal + first, t.tau + first, &info FCONE);
  rk_release_memory(mark);
  return t;
}

/* Overwrite C with P C. */
static void apply_reflectors(rk_tridiagonal t, rk_matrix c) {
  const void *mark = rk_mark_memory();
  const int work_size = get_reflector_workspace_size(rk_min(c.cols, VECTOR_PANEL_COLS));
  double *work = rk_allocate_doubles(work_size);
  for (int first = 0; first < c.cols; first += VECTOR_PANEL_COLS) {
    const int width = rk_min(VECTOR_PANEL_COLS, c.cols - first);
    int info = 0;
    F77_CALL(dormtr)
    ("L", "L", "N", &c.rows, &width, t.reflectors.data, &t.reflectors.stride, t.tau,
     rk_get_column(c, first), &c.stride, work, &work_size, &info FCONE FCONE FCONE);
    rk_poll_interrupt();
  }
  rk_release_memory(mark);
}

rk_status rk_tridiagonal_find_eigenvalues(rk_tridiagonal t, double *values) {
  const int n = t.reflectors.rows;
  int info = 0;
  F77_CALL(dsterf)(&n, t.diagonal, t.off_diagonal, &info);
  for (int i = 0; i < n; i++) values[i] = t.diagonal[n - 1 - i];
  return info == 0 ? RK_OK : RK_LAPACK_FAILURE;
}

rk_status rk_tridiagonal_find_eigenpairs(rk_tridiagonal t, int count, double *values,
                                         rk_matrix vectors) {
  const void *mark = rk_mark_memory();
  int n = t.reflectors.rows, work_size = 20 * n + 1, integer_work_size = 10 * n + 1;
  int unused_index = 0, found = 0, info = 0;
  double unused_bound = 0, default_tolerance = 0;
  /* LAPACK returns the smallest eigenvalue first, so decompose -T. */
  double *diagonal = rk_allocate_doubles(n), *off_diagonal = rk_allocate_doubles(n);
  for (int i = 0; i < n; i++) {
    diagonal[i] = -t.diagonal[i];
    off_diagonal[i] = -t.off_diagonal[i];
  }
  F77_CALL(dstevr)
  ("V", "A", &n, diagonal, off_diagonal, &unused_bound, &unused_bound, &unused_index, &unused_index,
   &default_tolerance, &found, values, vectors.data, &vectors.stride,
   rk_allocate(2 * (size_t)n, sizeof(int)), rk_allocate_doubles(work_size), &work_size,
   rk_allocate(integer_work_size, sizeof(int)), &integer_work_size, &info FCONE FCONE);
  rk_release_memory(mark);
  if (info != 0) return RK_LAPACK_FAILURE;
  for (int i = 0; i < n; i++) values[i] = -values[i];
  apply_reflectors(t, rk_get_block(vectors, 0, 0, n, count));
  return RK_OK;
}

rk_status rk_find_eigenpairs(rk_matrix a, int count, double *values, rk_matrix vectors) {
  enum { MAX_BANDED_ROWS = 200 };
  if (a.rows > MAX_BANDED_ROWS)
    return rk_tridiagonal_find_eigenpairs(rk_tridiagonalise(a), count, values, vectors);
  /* The lower triangle, read with stride + 1, is LAPACK's band storage. */
  const int n = a.rows, bandwidth = n - 1, stride = a.stride + 1;
  double work[3 * MAX_BANDED_ROWS];
  int info = 0;
  for (int j = 0; j < n; j++)
    for (int i = j; i < n; i++) rk_get_column(a, j)[i] *= -1;
  F77_CALL(dsbev)
  ("V", "L", &n, &bandwidth, a.data, &stride, values, vectors.data, &vectors.stride, work,
   &info FCONE FCONE);
  for (int i = 0; i < n; i++) values[i] = -values[i];
  return info == 0 ? RK_OK : RK_LAPACK_FAILURE;
}

rk_status rk_svd(rk_matrix a, double *values, rk_matrix u, rk_matrix v_transposed) {
  if (a.rows == 0) return RK_OK;
  const void *mark = rk_mark_memory();
  int *integer_work = rk_allocate(8 * (size_t)a.rows, sizeof(int));
  int work_size = -1, info = 0;
  double optimal_size = 0, *work = &optimal_size;
  for (int call = 0; call < 2; call++) { /* the first call is the workspace query */
    if (call == 1) {
      work_size = (int)optimal_size;
      work = rk_allocate_doubles(work_size);
    }
    F77_CALL(dgesdd)
    ("A", &a.rows, &a.rows, a.data, &a.stride, values, u.data, &u.stride, v_transposed.data,
     &v_transposed.stride, work, &work_size, integer_work, &info FCONE);
  }
  rk_release_memory(mark);
  return info == 0 ? RK_OK : RK_LAPACK_FAILURE;
}
