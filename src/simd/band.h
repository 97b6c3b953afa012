/* The sums that score a ridge fit, from a symmetric band matrix S, with a lambda in each lane. */
#ifndef RK_BAND_H
#define RK_BAND_H

#include "simd/product.h"

#include <stdbool.h>

/* A wider band makes the reduction to it little faster, and each lambda costs its square. */
enum { RK_BANDWIDTH = RK_PRODUCT_ROWS };

/* For M = (I + S / lambda)^-1. If M is not positive definite, `is_definite` alone is meaningful. */
typedef struct {
  double trace, log_determinant; /* of M, and of its inverse */
  double quadratic_form;         /* z'M z */
  double squared_norm;           /* z'M M z */
  bool is_definite;
} rk_band_sums;

typedef struct {
  int n, count;          /* the rows of S; the lambdas, at most one for each lane */
  const double *entries; /* S[j + k, j] is entries[k + j * (RK_BANDWIDTH + 1)] */
  const double *z, *lambdas;
  rk_band_sums *out;
} rk_band_job;

#endif
