/* Sums of a matrix over many subsets of its columns. */
#ifndef RK_SUBSETS_H
#define RK_SUBSETS_H

#include <stddef.h>
#include <stdint.h>

/* Rows in a strip of the matrix, and columns in a bit mask. */
enum { RK_STRIP_ROWS = 16, RK_WORD_BITS = 32 };

/* sums[i + RK_STRIP_ROWS * k] += the sum of strip[i + j * stride] over the bits j set in words[k],
 * for k < count. */
typedef void rk_subset_adder(const double *strip, size_t stride, int count, const uint32_t *words,
                             double *sums);

#endif
