/* R's declarations of BLAS and LAPACK, and the constants that Fortran takes by address. */
#ifndef RK_FORTRAN_H
#define RK_FORTRAN_H

#define USE_FC_LEN_T
#include <Rconfig.h>

#include <R_ext/BLAS.h>
#include <R_ext/Lapack.h>

#include "linalg/linalg.h"

static const int UNIT_STRIDE = 1;
static const double ONE = 1, ZERO = 0, MINUS_ONE = -1;

static inline const char *get_transpose_code(rk_transpose transpose) {
  return transpose == RK_TRANSPOSE ? "T" : "N";
}

/* LAPACK's `lwork` for applying Householder reflectors to `vector_count` vectors. It uses the
 * blocked algorithm only if `lwork` allows, and blocking is slower for up to MAX_UNBLOCKED
 * vectors. */
static inline int get_reflector_workspace_size(int vector_count) {
  enum { MAX_UNBLOCKED = 8, BLOCK_SIZE = 64 };
  return vector_count <= MAX_UNBLOCKED ? MAX_UNBLOCKED
                                       : BLOCK_SIZE * (vector_count + BLOCK_SIZE + 1);
}

#endif
