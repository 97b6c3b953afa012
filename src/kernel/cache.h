/* The dual solver's kernel cache, as in LIBSVM: columns of K on a subset of the rows.
 *
 * With few coordinates, recomputing a rarely used column is faster than storing it, so the cache
 * may have capacity 0. Results do not depend on its contents. Only the two constructors and
 * rk_cache_reserve() need the main thread. */
#ifndef RK_CACHE_H
#define RK_CACHE_H

#include "kernel/kernel.h"

typedef struct {
  rk_kernel kernel;
  rk_points x;
  rk_matrix full_matrix; /* K, stored only for an external kernel */
} rk_cache_source;

typedef struct {
  const rk_cache_source *source;
  int threads, n;
  const int *rows;                 /* the subset's indices in source->x, or NULL for all */
  double *packed;                  /* the subset's points */
  double *gathered;                /* workspace for the points of one block */
  double *storage;                 /* the cached columns */
  size_t capacity;                 /* of `storage`, in doubles */
  int *slot_of_column, used_slots; /* a slot is a column of `storage`; -1 if not cached */
  bool caches_blocks;              /* rk_cache_fill_block() also caches whole columns */
} rk_kernel_cache;

rk_cache_source rk_new_cache_source(rk_kernel kernel, rk_matrix x);

/* A cache of at most `max_bytes`, for subsets of up to `max_rows` rows. Set `shared` if several
 * folds or lambdas will use each subset. */
rk_kernel_cache rk_new_kernel_cache(const rk_cache_source *source, int max_rows, double max_bytes,
                                    bool shared);

/* Allocate workspace for blocks of `count` rows. */
void rk_cache_reserve(rk_kernel_cache *cache, int count);

/* Select the subset of `n` `rows`. Clears the cache unless both are unchanged. */
void rk_cache_select_rows(rk_kernel_cache *cache, int n, const int *rows);

/* out = K[index, index], for out.rows indices into the subset. */
void rk_cache_fill_block(rk_kernel_cache *cache, const int *index, rk_matrix out);

/* out += K[, index] v, on all rows of the subset. */
void rk_cache_add_product(rk_kernel_cache *cache, int count, const int *index, const double *v,
                          double *out);

#endif
