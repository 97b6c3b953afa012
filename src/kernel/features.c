#include "kernel/features.h"

#include <string.h>

/* A multiple of RK_POINT_BLOCK and of the rows in a task of rk_add_tall_product(). */
enum { BLOCK_ROWS = 768 };

typedef struct {
  rk_matrix values, features;
} block_workspace;

static block_workspace new_workspace(const rk_features *features) {
  const int rows = rk_min(BLOCK_ROWS, features->n) + 8; /* padding against cache-set conflicts */
  return (block_workspace){rk_new_matrix(rows, features->centres.n),
                           rk_new_matrix(rows, features->rank)};
}

/* The block of stored features, or of kernel values, that starts at row `first`. */
static rk_matrix get_source_block(const rk_features *features, int first,
                                  block_workspace workspace) {
  const int rows = rk_min(BLOCK_ROWS, features->n - first);
  if (features->stored.data) return rk_get_block(features->stored, first, 0, rows, features->rank);
  workspace.values.rows = rows;
  rk_kernel_fill_block(&features->kernel, features->x, features->centres, first, 0,
                       workspace.values);
  return workspace.values;
}

static rk_matrix compute_feature_block(const rk_features *features, int first, rk_matrix transform,
                                       block_workspace workspace) {
  const rk_matrix source = get_source_block(features, first, workspace);
  workspace.features.rows = source.rows;
  rk_clear_matrix(workspace.features);
  rk_add_tall_product(1, source, transform, features->kernel.threads, workspace.features);
  return workspace.features;
}

void rk_features_store(rk_features *features) {
  const rk_matrix stored = rk_new_matrix(features->n, features->rank);
  const void *mark = rk_mark_memory();
  block_workspace workspace = new_workspace(features);
  for (int first = 0; first < features->n; first += BLOCK_ROWS) {
    workspace.features = rk_get_block(stored, first, 0, 0, stored.cols);
    compute_feature_block(features, first, features->transform, workspace);
  }
  rk_release_memory(mark);
  features->stored = stored;
}

void rk_features_expand(const rk_features *features, rk_matrix theta, rk_matrix out) {
  rk_clear_matrix(out);
  rk_add_tall_product(1, features->transform, theta, features->kernel.threads, out);
}

void rk_features_apply(const rk_features *features, rk_matrix theta, rk_matrix out) {
  if (features->stored.data) {
    rk_clear_matrix(out);
    rk_add_tall_product(1, features->stored, theta, features->kernel.threads, out);
    return;
  }
  const void *mark = rk_mark_memory();
  const rk_matrix alpha = rk_new_matrix(features->centres.n, theta.cols);
  rk_features_expand(features, theta, alpha);
  rk_kernel_apply(&features->kernel, features->x, features->centres, alpha, out);
  rk_release_memory(mark);
}

/* out = K(centres, x) b, summed in chunks, because T would amplify the rounding error of one long
 * sum. An external kernel can only be evaluated as K(x, centres). */
static void apply_kernel_transpose(const rk_features *features, rk_matrix b, rk_matrix out) {
  const bool external = features->kernel.n_external > 0;
  const int chunk_rows = external ? BLOCK_ROWS : 4 * BLOCK_ROWS;
  const block_workspace workspace =
      external ? new_workspace(features) : (block_workspace){{0}, {0}};
  const rk_matrix partial_sum = rk_new_matrix(out.rows, out.cols);
  rk_clear_matrix(out);
  for (int first = 0; first < features->n; first += chunk_rows) {
    const rk_matrix rows =
        rk_get_block(b, first, 0, rk_min(chunk_rows, features->n - first), b.cols);
    const rk_points x = features->x,
                    chunk = {x.packed + rk_get_point_offset(first, x.width), rows.rows, x.width};
    rk_clear_matrix(partial_sum);
    if (external)
      rk_add_cross_product(get_source_block(features, first, workspace), NULL, rows,
                           features->kernel.threads, partial_sum);
    else
      rk_kernel_apply(&features->kernel, features->centres, chunk, rows, partial_sum);
    rk_axpy((size_t)out.rows * out.cols, 1, partial_sum.data, out.data);
  }
}

void rk_features_apply_transpose(const rk_features *features, rk_matrix b, rk_matrix out) {
  const int threads = features->kernel.threads;
  rk_clear_matrix(out);
  if (features->stored.data) {
    rk_add_cross_product(features->stored, NULL, b, threads, out);
    return;
  }
  const void *mark = rk_mark_memory();
  const rk_matrix products = rk_new_matrix(features->centres.n, b.cols);
  apply_kernel_transpose(features, b, products);
  rk_add_cross_product(features->transform, NULL, products, threads, out);
  rk_release_memory(mark);
}

void rk_features_normal_apply(const rk_features *features, const double *weights, rk_matrix theta,
                              double *values, rk_matrix out) {
  const void *mark = rk_mark_memory();
  const rk_matrix alpha = rk_new_matrix(features->centres.n, 1),
                  products = rk_new_matrix(alpha.rows, 1);
  rk_features_expand(features, theta, alpha);
  rk_kernel_normal_apply((rk_sample){features->kernel, features->centres}, features->x, weights,
                         alpha.data, values, products.data);
  rk_clear_matrix(out);
  rk_add_cross_product(features->transform, NULL, products, features->kernel.threads, out);
  rk_release_memory(mark);
}

static void add_moments(rk_matrix f, int first, int threads, rk_moments moments) {
  const int p = moments.null.cols, previous_rank = moments.previous_rank,
            count = moments.vectors.cols;
  const rk_matrix null = rk_get_block(moments.null, first, 0, f.rows, p);
  if (count > 0) {
    const rk_matrix vectors = rk_get_block(moments.vectors, first, 0, f.rows, count);
    rk_add_cross_product(null, NULL, vectors, threads,
                         rk_get_block(moments.products, 0, 0, p, count));
    rk_add_cross_product(f, NULL, vectors, threads,
                         rk_get_block(moments.products, p, 0, f.cols, count));
  }
  if (!moments.weights) return;
  const double *weights = moments.weights + first;
  if (previous_rank == 0) rk_add_gram(null, weights, 0, threads, moments.cross);
  rk_add_cross_product(
      rk_get_block(f, 0, previous_rank, f.rows, f.cols - previous_rank), weights, null, threads,
      rk_get_block(moments.cross, p + previous_rank, 0, f.cols - previous_rank, p));
  rk_add_gram(f, weights, previous_rank, threads,
              rk_get_block(moments.cross, p, p, f.cols, f.cols));
}

void rk_features_add_moments(const rk_features *features, rk_moments moments) {
  const void *mark = rk_mark_memory();
  const block_workspace workspace = new_workspace(features);
  for (int first = 0; first < features->n; first += BLOCK_ROWS) {
    const rk_matrix f =
        features->stored.data
            ? get_source_block(features, first, workspace)
            : compute_feature_block(features, first, features->transform, workspace);
    add_moments(f, first, features->kernel.threads, moments);
    rk_report_progress(features->progress, RK_STAGE_MOMENTS, (double)first / features->n);
  }
  rk_release_memory(mark);
}

/* L^-T, or T L^-T for computed features. */
static rk_matrix compute_whitening_transform(const rk_features *features, rk_matrix l) {
  const rk_matrix inverse = rk_new_matrix(l.rows, l.rows);
  rk_invert_transpose(l, inverse);
  if (features->stored.data) return inverse;
  const rk_matrix product = rk_new_matrix(features->centres.n, l.rows);
  rk_features_expand(features, inverse, product);
  return product;
}

void rk_features_compute_row_norms(const rk_features *features, rk_matrix l, double *out) {
  const void *mark = rk_mark_memory();
  const block_workspace workspace = new_workspace(features);
  const rk_matrix transform = compute_whitening_transform(features, l);
  memset(out, 0, features->n * sizeof(double));
  for (int first = 0; first < features->n; first += BLOCK_ROWS) {
    const rk_matrix block = compute_feature_block(features, first, transform, workspace);
    for (int j = 0; j < block.cols; j++) {
      const double *column = rk_get_column(block, j);
      for (int i = 0; i < block.rows; i++) out[first + i] += column[i] * column[i];
    }
  }
  rk_release_memory(mark);
}
