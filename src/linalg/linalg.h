/* The package's only interface to BLAS and LAPACK. Main thread only. Symmetric and triangular
 * matrices use their lower triangle. The O(n^3) factorizations are blocked, and poll for an
 * interrupt between panels. */
#ifndef RK_LINALG_H
#define RK_LINALG_H

#include "runtime/runtime.h"

/* A column-major view: entry (i, j) is data[i + j * stride]. */
typedef struct {
  double *data;
  int rows, cols, stride;
} rk_matrix;

typedef enum { RK_NO_TRANSPOSE, RK_TRANSPOSE } rk_transpose;
typedef enum { RK_LEFT, RK_RIGHT } rk_side;

static inline rk_matrix rk_wrap_matrix(double *data, int rows, int cols) {
  return (rk_matrix){data, rows, cols, rk_max(rows, 1)};
}

static inline rk_matrix rk_new_matrix(int rows, int cols) {
  return rk_wrap_matrix(rk_allocate_doubles((size_t)rows * cols), rows, cols);
}

static inline rk_matrix rk_new_zero_matrix(int rows, int cols) {
  return rk_wrap_matrix(rk_allocate_zeros((size_t)rows * cols), rows, cols);
}

static inline double *rk_get_column(rk_matrix a, int j) {
  return a.data + (size_t)j * a.stride;
}

static inline rk_matrix rk_get_block(rk_matrix a, int row, int col, int rows, int cols) {
  return (rk_matrix){rk_get_column(a, col) + row, rows, cols, a.stride};
}

/* Products ------------------------------------------------------------------------------------ */

void rk_clear_matrix(rk_matrix a);

/* Copy the leading block of `source` that has the shape of `out`. */
void rk_copy_matrix(rk_matrix source, rk_matrix out);

double rk_dot(int n, const double *x, const double *y);

/* y += factor * A x, or factor * A'x. */
void rk_add_product(double factor, rk_matrix a, rk_transpose transpose, const double *x, double *y);

/* C = A B. */
void rk_multiply(rk_matrix a, rk_matrix b, rk_matrix c);

/* Triangular matrices ------------------------------------------------------------------------- */

/* Overwrite x with L^-1 x, or L^-T x. */
void rk_triangular_solve(rk_matrix l, rk_transpose transpose, double *x);

/* out = L^-T. It starts no BLAS threads, so it may alternate with parallel regions. */
void rk_invert_transpose(rk_matrix l, rk_matrix out);

/* QR ------------------------------------------------------------------------------------------ */

/* A = Q R for a tall A: R in the upper triangle of `factors`, Q as reflectors below it. */
typedef struct {
  rk_matrix factors;
  double *tau;
} rk_qr;

/* Overwrite x (n) with beta and v[1 .. n - 1], where v[0] = 1 and the reflector I - tau v v' maps x
 * to (beta, 0, ..., 0). Returns tau. */
double rk_make_reflector(int n, double *x);

/* Householder QR (dgeqrf), which overwrites A. */
rk_qr rk_qr_factor(rk_matrix a);

/* Multiply C in place by the square Q, or Q', from the given side. */
void rk_qr_apply(rk_qr qr, rk_side side, rk_transpose transpose, rk_matrix c);

/* Eigenvalues and singular values ------------------------------------------------------------- */

/* A = P T P' with T tridiagonal; P is held as reflectors. */
typedef struct {
  rk_matrix reflectors;
  double *tau, *diagonal, *off_diagonal;
} rk_tridiagonal;

/* Householder reduction (dsytrd), which overwrites the symmetric A. */
rk_tridiagonal rk_tridiagonalise(rk_matrix a);

/* The eigenvalues, largest first, of the matrix that `t` came from. T is destroyed. */
rk_status rk_tridiagonal_find_eigenvalues(rk_tridiagonal t, double *values);

/* All eigenvalues, largest first, and the first `count` eigenvectors (dstevr). T is preserved.
 * `vectors` is n x n whatever `count` is. */
rk_status rk_tridiagonal_find_eigenpairs(rk_tridiagonal t, int count, double *values,
                                         rk_matrix vectors);

/* As rk_tridiagonal_find_eigenpairs(), for a symmetric A, which is destroyed. A small A is reduced
 * by Givens rotations (dsbev), which start no BLAS threads, so calls may alternate with parallel
 * regions. */
rk_status rk_find_eigenpairs(rk_matrix a, int count, double *values, rk_matrix vectors);

/* A = U diag(values) V' for a square A, which is destroyed. Values come largest first. */
rk_status rk_svd(rk_matrix a, double *values, rk_matrix u, rk_matrix v_transposed);

#endif
