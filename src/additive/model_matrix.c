#include "additive/model_matrix.h"
#include "dense/dense.h"
#include "kernel/product.h"

#include <math.h>
#include <string.h>

/* A chunk has about CHUNK_VALUES nonzero entries, so that it stays in the L2 cache. */
enum { CHUNK_VALUES = 1 << 16, MIN_CHUNK_ROWS = 192, MAX_CHUNK_ROWS = 4096 };

/* The operations of a scattered update, in units of one in a dense product. */
static const double SCATTER_COST = 8;

/* The rows of X from `first` on. For each summand, each row has a start and its nonzero values. */
typedef struct {
  int first, rows;
  int **starts, *zeros;
  double **values, *workspace;
} chunk;

rk_spline_basis rk_new_spline_basis(int knot_count, const double *knots, const double *pieces,
                                    int rows) {
  const int cell_count = (int)fmin(4.0 * knot_count, 0.25 * rows + 1);
  int *guide = rk_allocate(cell_count, sizeof(int));
  rk_spline_basis basis = {.knots = knots,
                           .pieces = pieces,
                           .knot_count = knot_count,
                           .guide = guide,
                           .window = 1,
                           .cell_scale = cell_count / (knots[knot_count - 1] - knots[0]),
                           .last_cell = cell_count - 1};
  for (int cell = 0, end = 0; cell < cell_count; cell++) {
    guide[cell] = rk_max(end - 1, 0);
    while (end < knot_count && rk_find_cell(&basis, knots[end]) <= cell) end++;
    basis.window = rk_max(basis.window, end - guide[cell]);
  }
  for (int cell = 0; cell < cell_count; cell++)
    guide[cell] = rk_min(guide[cell], knot_count - basis.window);
  return basis;
}

static int count_runs(const rk_summand *summand) {
  return summand->margin_count == 2 ? RK_SPLINE_ORDER : 1;
}

static int count_nonzeros(const rk_summand *summand) {
  return summand->margin_count > 0 ? RK_SPLINE_ORDER * count_runs(summand) : summand->dense.cols;
}

static double count_row_nonzeros(const rk_model_matrix *x) {
  double count = 1;
  for (int s = 0; s < x->summand_count; s++) count += count_nonzeros(x->summands + s);
  return count;
}

static int choose_chunk_rows(const rk_model_matrix *x) {
  const int rows = rk_max((int)(CHUNK_VALUES / count_row_nonzeros(x)), MIN_CHUNK_ROWS);
  return rk_max(rk_min(rk_min(rows, MAX_CHUNK_ROWS), x->rows), 1);
}

/* Whether a summand is an ordinary matrix, whose products with another go to the block product. */
static bool is_dense(const rk_summand *summand) {
  return summand->margin_count == 0 && !summand->codes;
}

/* Whether it is one with no multipliers, whose products with vectors need no copy of its rows. */
static bool is_plain(const rk_summand *summand) {
  return is_dense(summand) && !summand->multipliers;
}

static chunk new_chunk(const rk_model_matrix *x) {
  const size_t rows = choose_chunk_rows(x);
  chunk result = {.starts = (int **)rk_allocate(x->summand_count, sizeof(int *)),
                  .zeros = memset(rk_allocate(rows, sizeof(int)), 0, rows * sizeof(int)),
                  .values = (double **)rk_allocate(x->summand_count, sizeof(double *))};
  int max_nonzeros = 1;
  for (int s = 0; s < x->summand_count; s++) {
    max_nonzeros = rk_max(max_nonzeros, count_nonzeros(x->summands + s));
    result.starts[s] = rk_allocate(rows, sizeof(int));
    result.values[s] = rk_allocate_doubles(rows * count_nonzeros(x->summands + s));
  }
  result.workspace = rk_allocate_doubles(rows * max_nonzeros);
  return result;
}

static rk_matrix get_dense_rows(const rk_summand *summand, const chunk *part) {
  return rk_get_block(summand->dense, part->first, 0, part->rows, summand->dense.cols);
}

static double get_multiplier(const rk_summand *summand, int row) {
  return summand->multipliers ? summand->multipliers[row] : 1;
}

static void evaluate_tensor(const rk_summand *summand, const chunk *part, int *starts,
                            double *values) {
  enum { BATCH = 64, ORDER = RK_SPLINE_ORDER };
  int margin_starts[RK_MAX_MARGINS][BATCH];
  double margins[RK_MAX_MARGINS][BATCH * ORDER];
  for (int first = 0; first < part->rows; first += BATCH) {
    const int count = rk_min(BATCH, part->rows - first);
    for (int m = 0; m < RK_MAX_MARGINS; m++)
      rk_simd_get_current()->evaluate_splines(summand->margins[m], count,
                                              summand->x[m] + part->first + first, margin_starts[m],
                                              margins[m]);
    for (int i = 0; i < count; i++) {
      starts[first + i] =
          margin_starts[0][i] + margin_starts[1][i] * (summand->margins[0].knot_count + 2);
      for (int k = 0; k < ORDER; k++)
        for (int j = 0; j < ORDER; j++)
          *values++ = margins[0][i * ORDER + j] * margins[1][i * ORDER + k];
    }
  }
}

static void evaluate_summand(const rk_model_matrix *x, int index, const chunk *part) {
  const rk_summand *summand = x->summands + index;
  const int width = count_nonzeros(summand);
  int *starts = part->starts[index];
  double *values = part->values[index];
  if (summand->margin_count == 0) {
    memset(starts, 0, part->rows * sizeof(int));
    rk_dense_transpose(get_dense_rows(summand, part), rk_wrap_matrix(values, width, part->rows));
  } else if (summand->margin_count == 1) {
    rk_simd_get_current()->evaluate_splines(summand->margins[0], part->rows,
                                            summand->x[0] + part->first, starts, values);
  } else {
    evaluate_tensor(summand, part, starts, values);
  }
  for (int i = 0; (summand->codes || summand->multipliers) && i < part->rows; i++) {
    const int code = summand->codes ? summand->codes[part->first + i] : 1;
    const double factor = code > 0 ? get_multiplier(summand, part->first + i) : 0;
    starts[i] += rk_max(code - 1, 0) * summand->level_size;
    for (int k = 0; factor != 1 && k < width; k++) values[(size_t)i * width + k] *= factor;
  }
}

/* A summand's run, with its columns counted from `origin`. */
static rk_runs get_run(const rk_model_matrix *x, const chunk *part, int index, int run,
                       int origin) {
  const rk_summand *summand = x->summands + index;
  const int stride = count_nonzeros(summand), width = stride / count_runs(summand);
  return (rk_runs){part->starts[index], part->values[index] + (size_t)run * width,
                   summand->offset - origin + run * (summand->margins[0].knot_count + 2), width,
                   stride};
}

/* Two summands' runs, and the part of a bordered matrix that their products belong to. */
static rk_run_pair get_run_pair(const rk_model_matrix *x, const chunk *part, int a, int b,
                                int index, rk_bordered matrix) {
  const int origin = x->summands[a].offset >= matrix.border.rows ? matrix.border.rows : 0;
  const rk_matrix target =
      x->summands[a].offset >= matrix.border.rows ? rk_view_band(matrix) : matrix.border;
  const int a_runs = count_runs(x->summands + a);
  return (rk_run_pair){get_run(x, part, a, index % a_runs, origin),
                       get_run(x, part, b, index / a_runs, origin), part->rows, target.data,
                       target.stride};
}

static int count_run_pairs(const rk_model_matrix *x, int a, int b) {
  return count_runs(x->summands + a) * count_runs(x->summands + b);
}

static rk_matrix get_cross_block(rk_bordered matrix, const rk_summand *a, const rk_summand *b) {
  return rk_get_block(matrix.border, a->offset, b->offset, a->dense.cols, b->dense.cols);
}

/* Products by row ----------------------------------------------------------------------------- */

typedef void chunk_visitor(const rk_model_matrix *x, const chunk *part, const void *context);

/* Visit the chunks on several threads. `row_work` is the operations for one row. */
static void visit_chunks(const rk_model_matrix *x, double row_work, chunk_visitor *visit,
                         const void *context) {
  const void *mark = rk_mark_memory();
  const int chunk_rows = choose_chunk_rows(x), chunk_count = rk_ceil_div(x->rows, chunk_rows);
  const int thread_count = rk_choose_thread_count(x->threads, row_work * x->rows);
  const int batch_size = thread_count * rk_max((int)(RK_POLL_WORK / row_work / chunk_rows), 1);
  chunk *parts = rk_allocate(thread_count, sizeof(chunk));
  for (int t = 0; t < thread_count; t++) parts[t] = new_chunk(x);
  for (int batch = 0; batch < chunk_count; batch += batch_size) {
    const int end = rk_min(batch + batch_size, chunk_count);
    RK_PARALLEL_FOR(thread_count)
    for (int k = batch; k < end; k++) {
      chunk part = parts[rk_get_thread_index()];
      part.first = k * chunk_rows;
      part.rows = rk_min(chunk_rows, x->rows - part.first);
      visit(x, &part, context);
    }
    rk_poll_interrupt();
  }
  rk_release_memory(mark);
}

typedef struct {
  rk_matrix b, out;
} product_job;

static void add_chunk_product(const rk_model_matrix *x, const chunk *part, const void *context) {
  const product_job *job = context;
  const double one = 1;
  rk_run_pair pair = {.b = {part->zeros, &one, .width = 1}, .rows = part->rows};
  for (int s = 0; s < x->summand_count; s++) {
    const rk_summand *summand = x->summands + s;
    if (!is_plain(summand)) evaluate_summand(x, s, part);
    for (int j = 0; j < job->b.cols; j++) {
      double *out = rk_get_column(job->out, j) + part->first;
      pair.matrix = rk_get_column(job->b, j);
      if (is_plain(summand)) {
        rk_combine_columns(get_dense_rows(summand, part), summand->dense.cols, NULL,
                           pair.matrix + summand->offset, 1, out);
        continue;
      }
      for (int run = 0; run < count_runs(summand); run++) {
        pair.a = get_run(x, part, s, run, 0);
        rk_simd_get_current()->add_run_forms(&pair, 1, out);
      }
    }
  }
}

void rk_model_matrix_apply(const rk_model_matrix *x, rk_matrix b, rk_matrix out) {
  visit_chunks(x, SCATTER_COST * count_row_nonzeros(x) * (b.cols + 4), add_chunk_product,
               &(product_job){b, out});
}

typedef struct {
  rk_bordered v;
  double *out;
} variance_job;

static void add_dense_variances(const rk_summand *a, const rk_summand *b, const chunk *part,
                                double factor, const variance_job *job) {
  const rk_matrix product = rk_wrap_matrix(part->workspace, part->rows, b->dense.cols);
  rk_clear_matrix(product);
  rk_dense_add_product(factor, get_dense_rows(a, part), get_cross_block(job->v, a, b), product.cols,
                       product);
  for (int j = 0; j < product.cols; j++)
    for (int i = 0, row = part->first; i < part->rows; i++, row++)
      job->out[row] += rk_get_column(product, j)[i] * rk_get_column(b->dense, j)[row] *
                       get_multiplier(a, row) * get_multiplier(b, row);
}

static void add_chunk_variances(const rk_model_matrix *x, const chunk *part, const void *context) {
  const variance_job *job = context;
  for (int s = 0; s < x->summand_count; s++) evaluate_summand(x, s, part);
  for (int b = 0; b < x->summand_count; b++)
    for (int a = 0; a <= b; a++) {
      const double factor = a == b ? 1 : 2;
      if (is_dense(x->summands + a) && is_dense(x->summands + b)) {
        add_dense_variances(x->summands + a, x->summands + b, part, factor, job);
        continue;
      }
      for (int k = 0; k < count_run_pairs(x, a, b); k++) {
        const rk_run_pair pair = get_run_pair(x, part, a, b, k, job->v);
        rk_simd_get_current()->add_run_forms(&pair, factor, job->out + part->first);
      }
    }
}

void rk_model_matrix_add_variances(const rk_model_matrix *x, rk_bordered v, double *out) {
  const double nonzeros = count_row_nonzeros(x);
  visit_chunks(x, nonzeros * (nonzeros + 4 * SCATTER_COST), add_chunk_variances,
               &(variance_job){v, out});
}

/* Sums over the rows -------------------------------------------------------------------------- */

/* The index after the last summand of the block that starts at summand `first`; or `first` if no
 * block starts there. */
static int find_block_end(const rk_model_matrix *x, int first) {
  const int offset = x->summands[first].offset;
  int end = first;
  if (first > 0 && x->summands[first - 1].offset == offset) return end;
  while (end < x->summand_count && x->summands[end].offset == offset) end++;
  return end;
}

static void add_block_vectors(const rk_model_matrix *x, const chunk *part, int block,
                              const rk_model_moments *moments) {
  const double one = 1;
  rk_run_pair pair = {.b = {part->zeros, &one, .width = 1}, .rows = part->rows};
  for (int s = block; s < find_block_end(x, block); s++) {
    const rk_summand *summand = x->summands + s;
    if (moments->weights || !is_plain(summand)) evaluate_summand(x, s, part);
    for (int j = 0; j < moments->vectors.cols; j++) {
      const double *vector = rk_get_column(moments->vectors, j) + part->first;
      pair.matrix = rk_get_column(moments->products, j);
      for (int k = 0; is_plain(summand) && k < summand->dense.cols; k++)
        pair.matrix[summand->offset + k] +=
            rk_inner_product(part->rows, rk_get_column(summand->dense, k) + part->first, vector);
      for (int run = 0; !is_plain(summand) && run < count_runs(summand); run++) {
        pair.a = get_run(x, part, s, run, 0);
        rk_simd_get_current()->add_run_products(&pair, vector);
      }
    }
  }
}

/* Each pair of blocks has its own part of `cross`, so a pair is a task for one thread. */
static void add_block_products(const rk_model_matrix *x, const chunk *part, int a_block,
                               int b_block, const rk_model_moments *moments) {
  for (int a = a_block; a < find_block_end(x, a_block); a++)
    for (int b = b_block; b < find_block_end(x, b_block); b++) {
      if (is_dense(x->summands + a) && is_dense(x->summands + b)) continue;
      for (int k = 0; k < count_run_pairs(x, a, b); k++) {
        const rk_run_pair pair = get_run_pair(x, part, a, b, k, moments->cross);
        rk_simd_get_current()->add_run_products(&pair, moments->weights + part->first);
      }
    }
}

static void add_dense_products(const rk_model_matrix *x, const rk_summand *a, const rk_summand *b,
                               const rk_model_moments *moments) {
  const void *mark = rk_mark_memory();
  const double *weights = moments->weights;
  if (a->multipliers || b->multipliers) {
    double *scaled = rk_allocate_doubles(x->rows);
    for (int i = 0; i < x->rows; i++)
      scaled[i] = weights[i] * get_multiplier(a, i) * get_multiplier(b, i);
    weights = scaled;
  }
  const rk_matrix cross = get_cross_block(moments->cross, a, b);
  if (a == b)
    rk_add_gram(a->dense, weights, 0, x->threads, cross);
  else
    rk_add_cross_product(a->dense, weights, b->dense, x->threads, cross);
  rk_release_memory(mark);
}

/* A diagonal block is complete in its lower triangle, and the other blocks in the upper one. */
static void symmetrise_cross(const rk_model_matrix *x, rk_matrix border) {
  for (int j = 0, s = 0; j < border.rows; j++) {
    while (s + 1 < x->summand_count && x->summands[s + 1].offset <= j) s++;
    for (int i = 0; i < j; i++) {
      double *upper = rk_get_column(border, j) + i, *lower = rk_get_column(border, i) + j;
      *upper = *lower = i < x->summands[s].offset ? *upper : *lower;
    }
  }
}

void rk_model_matrix_add_moments(const rk_model_matrix *x, rk_model_moments moments) {
  if (x->summand_count == 0) return;
  const void *mark = rk_mark_memory();
  const int count = x->summand_count, chunk_rows = choose_chunk_rows(x);
  const double nonzeros = count_row_nonzeros(x);
  const int thread_count = rk_choose_thread_count(
      x->threads, SCATTER_COST * nonzeros * (moments.vectors.cols + 4) * x->rows);
  chunk part = new_chunk(x);
  for (; part.first < x->rows; part.first += part.rows) {
    part.rows = rk_min(chunk_rows, x->rows - part.first);
    RK_PARALLEL_FOR(thread_count)
    for (int block = 0; block < count; block++) add_block_vectors(x, &part, block, &moments);
    if (moments.weights) {
      RK_PARALLEL_FOR(thread_count)
      for (int task = 0; task < count * count; task++)
        if (task / count <= task % count)
          add_block_products(x, &part, task / count, task % count, &moments);
    }
    rk_poll_interrupt();
  }
  rk_release_memory(mark);
  if (!moments.weights) return;
  for (const rk_summand *a = x->summands; a < x->summands + count; a++)
    for (const rk_summand *b = x->summands; b < x->summands + count; b++)
      if (a->offset <= b->offset && is_dense(a) && is_dense(b))
        add_dense_products(x, a, b, &moments);
  symmetrise_cross(x, moments.cross.border);
}
