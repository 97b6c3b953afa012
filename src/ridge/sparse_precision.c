#include "ridge/sparse_precision.h"

#include <math.h>
#include <string.h>

enum {
  FORM_BATCH = 16,       /* vectors that share one sparse triangular solve */
  BATCHES_PER_POLL = 64, /* of those */
  WORD_BITS = 64,
  POLL_ENTRIES = 1 << 24 /* entries of B that a factorisation visits between two polls */
};

/* A triangular solve drops entries below a fraction of its vector's 1-norm. On many sites that
 * changes a form by about 0.02%, far less than the incomplete factorisation does. On few it only
 * prevents underflow, which is slow. */
static const double FAST_FORM_TOLERANCE = 1e-4, EXACT_FORM_TOLERANCE = 1e-14;
enum { MAX_EXACT_FORM_SITES = 10000 };

/* A row of B. */
typedef struct {
  const int *indices;
  double *weights;
  int count;
} sparse_row;

static inline sparse_row get_row(const rk_sparse_precision *q, int i) {
  const size_t first = (size_t)i * q->sets.size;
  return (sparse_row){q->sets.indices + first, q->weights + first, rk_min(i, q->sets.size)};
}

static inline double gather_row(sparse_row row, const double *x) {
  double even = 0, odd = 0;
  int a = 0;
  for (; a + 1 < row.count; a += 2) {
    even += row.weights[a] * x[row.indices[a]];
    odd += row.weights[a + 1] * x[row.indices[a + 1]];
  }
  return even + odd + (a < row.count ? row.weights[a] * x[row.indices[a]] : 0);
}

static inline void scatter_row(sparse_row row, double factor, double *x) {
  for (int a = 0; a < row.count; a++) x[row.indices[a]] += factor * row.weights[a];
}

void rk_precision_whiten(const rk_sparse_precision *q, const double *x, double *out) {
  for (int i = 0; i < q->sets.count; i++)
    out[i] = (x[i] - gather_row(get_row(q, i), x)) / sqrt(q->variances[i]);
}

void rk_precision_multiply(const rk_sparse_precision *q, const double *x, double *out) {
  for (int i = 0; i < q->sets.count; i++) {
    out[i] = (x[i] - gather_row(get_row(q, i), x)) / q->variances[i];
    scatter_row(get_row(q, i), -out[i], out);
  }
}

void rk_precision_apply_root(const rk_sparse_precision *q, rk_transpose transpose, double *x) {
  if (transpose == RK_NO_TRANSPOSE) {
    for (int i = 0; i < q->sets.count; i++)
      x[i] = sqrt(q->variances[i]) * x[i] + gather_row(get_row(q, i), x);
    return;
  }
  for (int i = q->sets.count - 1; i >= 0; i--) {
    scatter_row(get_row(q, i), x[i], x);
    x[i] *= sqrt(q->variances[i]);
  }
}

/* Factorisation ------------------------------------------------------------------------------- */

/* slots[j] is 1 + the position of j among the current row's neighbours, or 0. Arrays by slot have a
 * dummy entry 0, which spares the inner loops a branch. */
static int *new_slots(const rk_sparse_precision *q) {
  return memset(rk_allocate(q->sets.count, sizeof(int)), 0, q->sets.count * sizeof(int));
}

/* Also prefetches the neighbours' own rows, which are scattered in memory. */
static void assign_slots(const rk_sparse_precision *q, sparse_row row, int *slots) {
  enum { LINE_DOUBLES = 8 };
  for (int a = 0; a < row.count; a++) {
    slots[row.indices[a]] = a + 1;
    const sparse_row other = get_row(q, row.indices[a]);
    for (int b = 0; b < other.count; b += LINE_DOUBLES) {
      __builtin_prefetch(other.weights + b);
      __builtin_prefetch(other.indices + b);
    }
  }
}

static void clear_slots(const rk_sparse_precision *q, int i, int *slots) {
  const sparse_row row = get_row(q, i);
  for (int a = 0; a < row.count; a++) slots[row.indices[a]] = 0;
  if (i % (int)(POLL_ENTRIES / (1 + (double)q->sets.size * q->sets.size) + 1) == 0)
    rk_poll_interrupt();
}

/* Rows are eliminated from last to first. The Schur complement is lambda Q of the remaining rows
 * plus a matrix E, which `out` holds for those rows. Working with E avoids cancellation where D is
 * small. If row i has the weights b, the precision s = lambda / D_i, and in E the diagonal e and
 * the row h, then its pivot is p = s + e, its new weights are c = (s b - h) / p, and E gains s b b'
 * - p c c' = r b' + c h',    r = s (e b + h) / p. Entries outside the pattern are dropped. */
void rk_precision_add_diagonal(const rk_sparse_precision *q, double lambda, const double *diagonal,
                               rk_sparse_precision *out) {
  const void *mark = rk_mark_memory();
  const int n = q->sets.count, size = q->sets.size;
  int *slots = new_slots(q);
  double *b = rk_allocate_zeros(size + 1), *h = rk_allocate_zeros(size + 1);
  memset(out->weights, 0, (size_t)n * size * sizeof(double));
  memcpy(out->variances, diagonal, n * sizeof(double));
  for (int i = n - 1; i >= 0; i--) {
    const sparse_row row = get_row(out, i);
    assign_slots(out, row, slots);
    /* The exact e is at least diagonal[i], so this bound keeps every pivot positive. */
    const double e = fmax(out->variances[i], diagonal[i]), s = lambda / q->variances[i];
    const double variance = out->variances[i] = 1 / (s + e);
    memcpy(b + 1, get_row(q, i).weights, row.count * sizeof(double));
    memcpy(h + 1, row.weights, row.count * sizeof(double));
    for (int a = 1; a <= row.count; a++) {
      const double r = s * variance * (e * b[a] + h[a]), c = variance * (s * b[a] - h[a]);
      const sparse_row other = get_row(out, row.indices[a - 1]);
      for (int k = 0; k < other.count; k++) {
        const int slot = slots[other.indices[k]];
        other.weights[k] += r * b[slot] + c * h[slot];
      }
      row.weights[a - 1] = c;
      out->variances[row.indices[a - 1]] += r * b[a] + c * h[a];
    }
    clear_slots(q, i, slots);
  }
  rk_release_memory(mark);
}

/* The covariance S has S_ij = sum_k b_k S_kj for each neighbour j of i. Entries of S outside the
 * pattern are taken as 0, which is the adjoint of dropping them from the factorisation. */
void rk_precision_invert_diagonal(const rk_sparse_precision *q, double *out) {
  const void *mark = rk_mark_memory();
  const int n = q->sets.count, size = q->sets.size;
  const rk_sparse_precision covariance = {q->sets, rk_allocate_doubles((size_t)n * size), out};
  int *slots = new_slots(q);
  double *b = rk_allocate_zeros(size + 1), *sums = rk_allocate_doubles(size + 1);
  for (int i = 0; i < n; i++) {
    const sparse_row row = get_row(q, i);
    assign_slots(&covariance, row, slots);
    memcpy(b + 1, row.weights, row.count * sizeof(double));
    memset(sums, 0, (row.count + 1) * sizeof(double));
    for (int a = 1; a <= row.count; a++) {
      const sparse_row other = get_row(&covariance, row.indices[a - 1]);
      const double b_a = b[a];
      double sum = b_a * out[row.indices[a - 1]];
      for (int k = 0; k < other.count; k++) {
        const int slot = slots[other.indices[k]];
        sum += b[slot] * other.weights[k];
        sums[slot] += b_a * other.weights[k];
      }
      sums[a] += sum;
    }
    memcpy(get_row(&covariance, i).weights, sums + 1, row.count * sizeof(double));
    out[i] = q->variances[i] + rk_inner_product(row.count, b + 1, sums + 1);
    clear_slots(q, i, slots);
  }
  rk_release_memory(mark);
}

/* Sparse vectors ------------------------------------------------------------------------------ */

void rk_gather_neighbors(rk_sparse_vectors vectors, const double *x, double *out) {
  for (int k = 0; k < vectors.sets.count; k++) {
    const int *indices = rk_get_neighbors(vectors.sets, k);
    const double *values = vectors.values + (size_t)k * vectors.sets.size;
    double sum = 0;
    for (int a = 0; a < vectors.sets.size && indices[a] >= 0; a++) sum += values[a] * x[indices[a]];
    out[k] = sum;
  }
}

void rk_scatter_neighbors(rk_sparse_vectors vectors, const double *x, double *out) {
  for (int k = 0; k < vectors.sets.count; k++) {
    const int *indices = rk_get_neighbors(vectors.sets, k);
    const double *values = vectors.values + (size_t)k * vectors.sets.size;
    for (int a = 0; x[k] != 0 && a < vectors.sets.size && indices[a] >= 0; a++)
      out[indices[a]] += x[k] * values[a];
  }
}

/* A batch of vectors, interleaved, and a bit for each index at which any may be nonzero. Both are
 * zero between batches. */
typedef struct {
  double *values;
  uint64_t *is_nonzero;
} form_workspace;

static inline double *mark_entry(form_workspace workspace, int index) {
  workspace.is_nonzero[(unsigned)index / WORD_BITS] |= UINT64_C(1) << (unsigned)index % WORD_BITS;
  return workspace.values + (size_t)index * FORM_BATCH;
}

/* R'v is nonzero only at the ancestors of v's indices, which near vectors mostly share. An entry
 * at or below its own vector's threshold is not passed on to them. */
static void compute_batch_forms(const rk_sparse_precision *q, form_workspace workspace,
                                const double *thresholds, double *forms) {
  for (int word = (q->sets.count - 1) / WORD_BITS; word >= 0; word--) {
    while (workspace.is_nonzero[word]) {
      const int bit = WORD_BITS - 1 - __builtin_clzll(workspace.is_nonzero[word]);
      const int i = word * WORD_BITS + bit;
      double x[FORM_BATCH], *entry = workspace.values + (size_t)i * FORM_BATCH;
      memcpy(x, entry, sizeof x);
      memset(entry, 0, sizeof x);
      workspace.is_nonzero[word] ^= UINT64_C(1) << bit;
      double total = 0;
      for (int k = 0; k < FORM_BATCH; k++) {
        forms[k] += q->variances[i] * x[k] * x[k];
        x[k] = fabs(x[k]) > thresholds[k] ? x[k] : 0;
        total += fabs(x[k]);
      }
      if (total == 0) continue;
      const sparse_row row = get_row(q, i);
      for (int a = 0; a < row.count; a++) {
        double *target = mark_entry(workspace, row.indices[a]);
        const double weight = row.weights[a];
        RK_SIMD_LOOP
        for (int k = 0; k < FORM_BATCH; k++) target[k] += weight * x[k];
      }
    }
  }
}

void rk_precision_compute_forms(const rk_sparse_precision *q, rk_sparse_vectors vectors,
                                int threads, double *out) {
  const void *mark = rk_mark_memory();
  const int n = q->sets.count, count = vectors.sets.count, size = vectors.sets.size;
  const int batch_count = rk_ceil_div(count, FORM_BATCH), words = rk_ceil_div(n, WORD_BITS);
  const int team = rk_choose_thread_count(threads, fmin(n, 4000) * q->sets.size * count);
  const double tolerance = n > MAX_EXACT_FORM_SITES ? FAST_FORM_TOLERANCE : EXACT_FORM_TOLERANCE;
  form_workspace *workspaces = rk_allocate(team, sizeof *workspaces);
  for (int t = 0; t < team; t++)
    workspaces[t] =
        (form_workspace){rk_allocate_zeros((size_t)n * FORM_BATCH),
                         memset(rk_allocate(words, sizeof(uint64_t)), 0, words * sizeof(uint64_t))};
  for (int first = 0; first < batch_count; first += BATCHES_PER_POLL) {
    const int end = rk_min(first + BATCHES_PER_POLL, batch_count);
    RK_PARALLEL_FOR(team)
    for (int batch = first; batch < end; batch++) {
      const form_workspace workspace = workspaces[rk_get_thread_index()];
      const int *members = vectors.order + (size_t)batch * FORM_BATCH;
      const int member_count = rk_min(FORM_BATCH, count - batch * FORM_BATCH);
      double forms[FORM_BATCH] = {0}, thresholds[FORM_BATCH] = {0};
      for (int k = 0; k < member_count; k++) {
        const int *indices = rk_get_neighbors(vectors.sets, members[k] - 1);
        const double *values = vectors.values + (size_t)(members[k] - 1) * size;
        for (int a = 0; a < size && indices[a] >= 0; a++) {
          mark_entry(workspace, indices[a])[k] += values[a];
          thresholds[k] += tolerance * fabs(values[a]);
        }
      }
      compute_batch_forms(q, workspace, thresholds, forms);
      for (int k = 0; k < member_count; k++) out[members[k] - 1] = forms[k];
    }
    rk_poll_interrupt();
  }
  rk_release_memory(mark);
}
