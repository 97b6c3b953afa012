#include "kernel/cache.h"

#include <math.h>
#include <string.h>

enum {
  UNCACHED_BATCH = 256,       /* columns per batch without a cache */
  CACHED_BATCH = 32,          /* columns per batch with one, and so its minimum capacity */
  MIN_CACHED_WIDTH = 32,      /* coordinates from which caching speeds up even a single fit */
  CPU_CACHE_ENTRIES = 1 << 22 /* approximate entries that fit in the CPU cache */
};

rk_cache_source rk_new_cache_source(rk_kernel kernel, rk_matrix x) {
  rk_sample sample = {kernel, rk_pack_points(x, 1)};
  if (x.cols >= MIN_CACHED_WIDTH) rk_prescale_points(&sample, (rk_points){0});
  rk_cache_source source = {.kernel = sample.kernel, .x = sample.x};
  if (kernel.n_external == 0) return source;
  source.full_matrix = rk_new_matrix(x.rows, x.rows);
  rk_kernel_fill_symmetric(&source.kernel, source.x, source.full_matrix);
  return source;
}

rk_kernel_cache rk_new_kernel_cache(const rk_cache_source *source, int max_rows, double max_bytes,
                                    bool shared) {
  rk_kernel_cache cache = {.source = source, .threads = 1, .n = -1};
  cache.packed = rk_allocate_doubles((size_t)rk_pad_to_block(max_rows) * source->x.width);
  cache.slot_of_column = rk_allocate(max_rows, sizeof(int));
  const double column_size = rk_pad_to_block(max_rows),
               entries = column_size * rk_max(max_rows, CACHED_BATCH);
  const bool reads_full_matrix = source->full_matrix.data && max_rows == source->x.n;
  cache.caches_blocks = shared || source->x.width >= MIN_CACHED_WIDTH;
  const bool is_worthwhile = cache.caches_blocks || entries <= CPU_CACHE_ENTRIES;
  const double capacity = fmin(entries, max_bytes / sizeof(double));
  if (source->full_matrix.data ? !reads_full_matrix
                               : is_worthwhile && capacity >= column_size * CACHED_BATCH)
    cache.capacity = (size_t)fmax(capacity, column_size * CACHED_BATCH);
  cache.storage = rk_allocate_doubles(cache.capacity);
  return cache;
}

void rk_cache_reserve(rk_kernel_cache *cache, int count) {
  cache->gathered = rk_allocate_doubles((size_t)rk_pad_to_block(rk_max(count, UNCACHED_BATCH)) *
                                        cache->source->x.width);
}

static int get_source_row(const rk_kernel_cache *cache, int i) {
  return cache->rows ? cache->rows[i] : i;
}

static void clear_cache(rk_kernel_cache *cache) {
  for (int i = 0; i < cache->n; i++) cache->slot_of_column[i] = -1;
  cache->used_slots = 0;
}

void rk_cache_select_rows(rk_kernel_cache *cache, int n, const int *rows) {
  if (cache->n == n && cache->rows == rows) return;
  cache->n = n;
  cache->rows = rows;
  if (rows) rk_gather_points(cache->source->x, n, rows, cache->packed);
  clear_cache(cache);
}

static rk_points get_subset_points(const rk_kernel_cache *cache) {
  return (rk_points){cache->rows ? cache->packed : cache->source->x.packed, cache->n,
                     cache->source->x.width};
}

static rk_points gather_points(const rk_kernel_cache *cache, int count, const int *index) {
  return rk_gather_points(get_subset_points(cache), count, index, cache->gathered);
}

/* out += K(x, z) v, or out = K(x, z) if `v` is NULL. */
static void evaluate_kernel(const rk_kernel_cache *cache, rk_points x, rk_points z, const double *v,
                            rk_matrix out) {
  rk_kernel kernel = cache->source->kernel;
  kernel.threads = cache->threads;
  rk_kernel_run_tiles(&kernel, (rk_tile_job){.x = x,
                                             .z = z,
                                             .region = {0, x.n, 0, z.n},
                                             .v = v,
                                             .vectors = v != NULL,
                                             .out = out.data,
                                             .out_stride = out.stride});
}

/* Cache the `count` columns in `index`, write their `slots`, and return the storage as a matrix. On
 * overflow, every column is evicted. */
static rk_matrix fetch_columns(rk_kernel_cache *cache, int count, const int *index, int *slots) {
  const rk_matrix full_matrix = cache->source->full_matrix;
  const int stride = rk_pad_to_block(cache->n);
  const rk_matrix columns = {cache->storage, cache->n, (int)(cache->capacity / stride), stride};
  int missing[CACHED_BATCH], n_missing = 0;
  for (int j = 0; j < count; j++) n_missing += cache->slot_of_column[index[j]] < 0;
  if (cache->used_slots + n_missing > columns.cols) clear_cache(cache);
  n_missing = 0;
  for (int j = 0; j < count; j++) {
    if (cache->slot_of_column[index[j]] < 0) {
      cache->slot_of_column[index[j]] = cache->used_slots + n_missing;
      missing[n_missing++] = index[j];
    }
    slots[j] = cache->slot_of_column[index[j]];
  }
  const rk_matrix new_columns = rk_get_block(columns, 0, cache->used_slots, cache->n, n_missing);
  cache->used_slots += n_missing;
  if (!full_matrix.data && n_missing > 0)
    evaluate_kernel(cache, get_subset_points(cache), gather_points(cache, n_missing, missing), NULL,
                    new_columns);
  for (int j = 0; full_matrix.data && j < n_missing; j++) {
    const double *column = rk_get_column(full_matrix, get_source_row(cache, missing[j]));
    for (int i = 0; i < cache->n; i++)
      rk_get_column(new_columns, j)[i] = column[get_source_row(cache, i)];
  }
  return columns;
}

void rk_cache_fill_block(rk_kernel_cache *cache, const int *index, rk_matrix out) {
  const rk_matrix full_matrix = cache->source->full_matrix;
  if (full_matrix.data) {
    for (int j = 0; j < out.cols; j++) {
      const double *column = rk_get_column(full_matrix, get_source_row(cache, index[j]));
      for (int i = 0; i < out.rows; i++)
        rk_get_column(out, j)[i] = column[get_source_row(cache, index[i])];
    }
  } else if (cache->capacity > 0 && cache->caches_blocks) {
    for (int first = 0; first < out.cols; first += CACHED_BATCH) {
      int slots[CACHED_BATCH];
      const int count = rk_min(CACHED_BATCH, out.cols - first);
      const rk_matrix columns = fetch_columns(cache, count, index + first, slots);
      for (int j = 0; j < count; j++)
        for (int i = 0; i < out.rows; i++)
          rk_get_column(out, first + j)[i] = rk_get_column(columns, slots[j])[index[i]];
    }
  } else {
    const rk_points points = gather_points(cache, out.rows, index);
    evaluate_kernel(cache, points, points, NULL, out);
  }
}

void rk_cache_add_product(rk_kernel_cache *cache, int count, const int *index, const double *v,
                          double *out) {
  if (cache->capacity == 0 && cache->source->full_matrix.data) {
    rk_combine_columns(cache->source->full_matrix, count, index, v, cache->threads, out);
    return;
  }
  const int batch = cache->capacity > 0 ? CACHED_BATCH : UNCACHED_BATCH;
  for (int first = 0; first < count; first += batch) {
    const int size = rk_min(batch, count - first);
    if (cache->capacity > 0) {
      int slots[CACHED_BATCH];
      const rk_matrix columns = fetch_columns(cache, size, index + first, slots);
      rk_combine_columns(columns, size, slots, v + first, cache->threads, out);
    } else {
      evaluate_kernel(cache, get_subset_points(cache), gather_points(cache, size, index + first),
                      v + first, rk_wrap_matrix(out, cache->n, 1));
    }
  }
}
