#include "kernel/tree.h"

#include <math.h>
#include <string.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))

enum {
  MAX_LEAF_SIZE = 24,
  MAX_DEPTH = 32,
  TASK_QUERIES = 64,
  POLL_POINTS = 4096,  /* points or queries between two polls for an interrupt */
  NEIGHBOR_WORK = 2000 /* approximate operations to find one neighbour */
};

/* Each point's squared distance is multiplied by a pseudo-random factor up to 1 plus this. Ties on
 * a grid would otherwise be taken in a sweep, which makes long chains of dependent points. */
static const double DISTANCE_JITTER = 0.01;

static double *get_point(const rk_tree *tree, int position) {
  return tree->points + (size_t)position * tree->width;
}

static double *get_box(const rk_tree *tree, int node) {
  return tree->boxes + (size_t)node * 2 * tree->width;
}

static inline double get_smaller(double a, double b) {
  return a < b ? a : b;
}

static inline double get_larger(double a, double b) {
  return a > b ? a : b;
}

/* The squared distance. `width` is the tree's, and a constant in the common cases of a search. */
ALWAYS_INLINE double measure_point(const rk_tree *tree, int width, int position,
                                   const double *query) {
  const double *point = tree->points + (size_t)position * width;
  double sum = 0;
  for (int d = 0; d < width; d++)
    sum += get_smaller((point[d] - query[d]) * (point[d] - query[d]), tree->caps[d]);
  return sum;
}

/* A lower bound on measure_point() in a node. */
ALWAYS_INLINE double measure_box(const rk_tree *tree, int width, int node, const double *query) {
  const double *lower = tree->boxes + (size_t)node * 2 * width, *upper = lower + width;
  double sum = 0;
  for (int d = 0; d < width; d++) {
    const double gap = get_smaller(get_larger(query[d], lower[d]), upper[d]) - query[d];
    sum += get_smaller(gap * gap, tree->caps[d]);
  }
  return sum;
}

/* Construction -------------------------------------------------------------------------------- */

static void swap_points(const rk_tree *tree, int i, int j) {
  const int index = tree->indices[i];
  tree->indices[i] = tree->indices[j];
  tree->indices[j] = index;
  double *first = get_point(tree, i), *second = get_point(tree, j);
  for (int d = 0; d < tree->width; d++) {
    const double value = first[d];
    first[d] = second[d];
    second[d] = value;
  }
}

/* Quickselect, with pseudo-random pivots: partition [begin, end) about `middle` in coordinate d. */
static void partition_points(const rk_tree *tree, int d, int begin, int middle, int end) {
  for (int last = end - 1; begin < last;) {
    const uint64_t bits = rk_mix_bits((uint64_t)begin << 32 | (uint64_t)last);
    const double pivot = get_point(tree, begin + (int)(bits % (uint64_t)(last - begin + 1)))[d];
    int i = begin, j = last;
    while (i <= j) {
      while (get_point(tree, i)[d] < pivot) i++;
      while (get_point(tree, j)[d] > pivot) j--;
      if (i <= j) swap_points(tree, i++, j--);
    }
    if (j < middle) begin = i;
    if (middle < i) last = j;
  }
}

/* Set a node's box, and return the coordinate in which it is widest. */
static int bound_points(const rk_tree *tree, int node, int begin, int end) {
  double *lower = get_box(tree, node), *upper = lower + tree->width, max_extent = -1;
  int widest = 0;
  for (int d = 0; d < tree->width; d++) {
    double min = INFINITY, max = -INFINITY;
    for (int i = begin; i < end; i++) {
      min = get_smaller(get_point(tree, i)[d], min);
      max = get_larger(get_point(tree, i)[d], max);
    }
    lower[d] = min;
    upper[d] = max;
    const double extent = get_smaller((max - min) * (max - min), tree->caps[d]);
    if (extent > max_extent) widest = d;
    max_extent = get_larger(extent, max_extent);
  }
  return widest;
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is logarithmic
static void build_node(const rk_tree *tree, int node, int begin, int end) {
  const int widest = bound_points(tree, node, begin, end), middle = begin + (end - begin) / 2;
  if (node >= tree->leaf_count) {
    for (int i = begin + 1; i < end; i++)
      for (int j = i; j > begin && tree->indices[j - 1] > tree->indices[j]; j--)
        swap_points(tree, j - 1, j);
    tree->starts[node - tree->leaf_count] = begin;
    tree->min_index[node] = tree->indices[begin];
    return;
  }
  if (end - begin > POLL_POINTS) rk_poll_interrupt();
  partition_points(tree, widest, begin, middle, end);
  const int left = 2 * node, right = left + 1;
  build_node(tree, left, begin, middle);
  build_node(tree, right, middle, end);
  tree->min_index[node] = rk_min(tree->min_index[left], tree->min_index[right]);
}

rk_tree rk_new_tree(rk_metric_points points) {
  const int n = points.x.rows, width = points.x.cols;
  int leaf_count = 1;
  while (rk_ceil_div(n, leaf_count) > MAX_LEAF_SIZE) leaf_count *= 2;
  const rk_tree tree = {.n = n,
                        .width = width,
                        .leaf_count = leaf_count,
                        .caps = points.caps,
                        .points = rk_allocate_doubles((size_t)n * width),
                        .indices = rk_allocate(n, sizeof(int)),
                        .starts = rk_allocate(leaf_count + 1, sizeof(int)),
                        .boxes = rk_allocate_doubles((size_t)4 * leaf_count * width),
                        .min_index = rk_allocate((size_t)2 * leaf_count, sizeof(int))};
  for (int i = 0; i < n; i++) {
    tree.indices[i] = i;
    for (int d = 0; d < width; d++) get_point(&tree, i)[d] = rk_get_column(points.x, d)[i];
  }
  tree.starts[leaf_count] = n;
  build_node(&tree, 1, 0, n);
  return tree;
}

/* The maximin order --------------------------------------------------------------------------- */

/* A point and its squared distance from those already ordered, which is -1 once it is one of them.
 */
typedef struct {
  double distance;
  int position, index;
} candidate;

/* The tree is also the priority queue: each node holds its farthest point. */
typedef struct {
  const rk_tree *tree;
  double *distances, *factors; /* by position; each distance includes its factor */
  candidate *farthest;
  const double *query;
  int query_position;
} maximin_state;

static inline candidate select_farther(candidate a, candidate b) {
  return b.distance > a.distance || (b.distance == a.distance && b.index < a.index) ? b : a;
}

/* Lower the distances in a node, which has the positions [begin, end), to those from the query. */
// NOLINTNEXTLINE(misc-no-recursion): the depth is logarithmic
static void update_distances(const maximin_state *state, int node, int begin, int end) {
  const rk_tree *tree = state->tree;
  const bool has_query = begin <= state->query_position && state->query_position < end;
  if (!has_query &&
      measure_box(tree, tree->width, node, state->query) > state->farthest[node].distance)
    return;
  if (!has_query && state->farthest[node].distance == 0) return;
  if (node >= tree->leaf_count) {
    candidate farthest = {-1, begin, tree->indices[begin]};
    for (int i = begin; i < end; i++) {
      const double distance = state->factors[i] * measure_point(tree, tree->width, i, state->query);
      state->distances[i] = get_smaller(distance, state->distances[i]);
      if (state->distances[i] > farthest.distance)
        farthest = (candidate){state->distances[i], i, tree->indices[i]};
    }
    state->farthest[node] = farthest;
    return;
  }
  const int middle = begin + (end - begin) / 2, left = 2 * node, right = left + 1;
  update_distances(state, left, begin, middle);
  update_distances(state, right, middle, end);
  state->farthest[node] = select_farther(state->farthest[left], state->farthest[right]);
}

static int find_central_position(const rk_tree *tree) {
  const double *box = get_box(tree, 1);
  double *centre = rk_allocate_doubles(tree->width);
  for (int d = 0; d < tree->width; d++) centre[d] = box[d] / 2 + box[tree->width + d] / 2;
  candidate best = {-INFINITY, 0, tree->n};
  for (int i = 0; i < tree->n; i++)
    best = select_farther(
        best, (candidate){-measure_point(tree, tree->width, i, centre), i, tree->indices[i]});
  return best.position;
}

void rk_tree_order_maximin(const rk_tree *tree, int *order) {
  const void *mark = rk_mark_memory();
  maximin_state state = {.tree = tree,
                         .distances = rk_allocate_doubles(tree->n),
                         .factors = rk_allocate_doubles(tree->n),
                         .farthest = rk_allocate((size_t)2 * tree->leaf_count, sizeof(candidate)),
                         .query_position = find_central_position(tree)};
  for (int i = 0; i < tree->n; i++) {
    state.distances[i] = INFINITY;
    state.factors[i] =
        1 + DISTANCE_JITTER * (double)(rk_mix_bits(tree->indices[i]) >> 11) * 0x1p-53;
  }
  for (int k = 0; k < 2 * tree->leaf_count; k++) state.farthest[k] = (candidate){INFINITY, 0, 0};
  for (int k = 0; k < tree->n; k++) {
    order[k] = tree->indices[state.query_position];
    state.distances[state.query_position] = -1;
    state.query = get_point(tree, state.query_position);
    update_distances(&state, 1, 0, tree->n);
    state.query_position = state.farthest[1].position;
    if (k % POLL_POINTS == 0) rk_poll_interrupt();
  }
  rk_release_memory(mark);
}

/* Nearest neighbours -------------------------------------------------------------------------- */

/* One search for one query. Entries before `first` come from earlier searches, and those in
 * [first, last] are sorted by distance and then index. An unused entry is at infinite distance and
 * has the index `limit`. */
typedef struct {
  const rk_tree *tree;
  double *query, *distances;
  int *indices;
  int first, last, limit;
} search_state;

static inline bool precedes_entry(const search_state *state, double distance, int index, int k) {
  return distance < state->distances[k] ||
         (distance == state->distances[k] && index < state->indices[k]);
}

ALWAYS_INLINE void insert_neighbor(const search_state *state, double distance, int index) {
  int matches = 0;
  RK_VECTOR_SUM(matches)
  for (int k = 0; k < state->first; k++) matches += state->indices[k] == index;
  if (matches > 0) return;
  int k = state->last;
  for (; k > state->first && precedes_entry(state, distance, index, k - 1); k--) {
    state->distances[k] = state->distances[k - 1];
    state->indices[k] = state->indices[k - 1];
  }
  state->distances[k] = distance;
  state->indices[k] = index;
}

/* The points within the current radius are listed first, with no branch to mispredict. */
ALWAYS_INLINE void search_leaf(const search_state *state, int width, int leaf) {
  const rk_tree *tree = state->tree;
  const double radius = state->distances[state->last];
  double distances[MAX_LEAF_SIZE] = {0};
  int indices[MAX_LEAF_SIZE] = {0}, count = 0;
  for (int i = tree->starts[leaf], end = tree->starts[leaf + 1];
       i < end && tree->indices[i] < state->limit; i++) {
    distances[count] = measure_point(tree, width, i, state->query);
    indices[count] = tree->indices[i];
    count += distances[count] <= radius;
  }
  for (int k = 0; k < count; k++)
    if (precedes_entry(state, distances[k], indices[k], state->last))
      insert_neighbor(state, distances[k], indices[k]);
}

/* Depth first, into the nearer child first. The stack has a node of each depth at most. */
ALWAYS_INLINE void search_with_width(search_state state, int width) {
  const rk_tree *tree = state.tree;
  int nodes[MAX_DEPTH] = {1};
  double bounds[MAX_DEPTH] = {0};
  for (int depth = 0; depth >= 0; depth--) {
    int node = nodes[depth];
    double bound = bounds[depth];
    while (tree->min_index[node] < state.limit &&
           precedes_entry(&state, bound, tree->min_index[node], state.last)) {
      if (node >= tree->leaf_count) {
        search_leaf(&state, width, node - tree->leaf_count);
        break;
      }
      const double left = measure_box(tree, width, 2 * node, state.query);
      const double right = measure_box(tree, width, 2 * node + 1, state.query);
      node = 2 * node + (right < left);
      bound = get_smaller(left, right);
      nodes[depth] = node ^ 1;
      bounds[depth++] = get_larger(left, right);
    }
  }
}

static void search_tree(search_state state) {
  if (state.tree->width == 1)
    search_with_width(state, 1);
  else if (state.tree->width == 2)
    search_with_width(state, 2);
  else
    search_with_width(state, state.tree->width);
}

/* `state` has the workspace, and the query's `size` entries of the output as its `indices`. */
static void run_searches(search_state state, const rk_queries *queries, int row, int size) {
  for (int d = 0; d < state.tree->width; d++) state.query[d] = rk_get_column(queries->x, d)[row];
  state.first = 0;
  for (const rk_search *s = queries->searches; s < queries->searches + queries->search_count; s++) {
    state.limit = queries->limits ? rk_min(s->limit, queries->limits[row]) : s->limit;
    state.last = state.first + s->count - 1;
    for (int k = state.first; k <= state.last; k++) {
      state.distances[k] = INFINITY;
      state.indices[k] = state.limit;
    }
    if (s->count > 0) search_tree(state);
    while (state.first <= state.last && state.indices[state.first] < state.limit) state.first++;
  }
  for (int k = state.first; k < size; k++) state.indices[k] = -1;
}

int *rk_tree_sort_queries(const rk_tree *tree, rk_matrix x) {
  int *order = rk_allocate(x.rows, sizeof(int));
  const void *mark = rk_mark_memory();
  int *leaves = rk_allocate(x.rows, sizeof(int));
  int *starts = rk_allocate(tree->leaf_count + 1, sizeof(int));
  double *query = rk_allocate_doubles(tree->width);
  memset(starts, 0, (tree->leaf_count + 1) * sizeof(int));
  for (int i = 0; i < x.rows; i++) {
    for (int d = 0; d < tree->width; d++) query[d] = rk_get_column(x, d)[i];
    int node = 1;
    while (node < tree->leaf_count)
      node = 2 * node + (measure_box(tree, tree->width, 2 * node + 1, query) <
                         measure_box(tree, tree->width, 2 * node, query));
    leaves[i] = node - tree->leaf_count;
    starts[leaves[i] + 1]++;
  }
  for (int leaf = 0; leaf < tree->leaf_count; leaf++) starts[leaf + 1] += starts[leaf];
  for (int i = 0; i < x.rows; i++) order[starts[leaves[i]]++] = i;
  rk_release_memory(mark);
  return order;
}

void rk_tree_find_neighbors(const rk_tree *tree, rk_queries queries, int *neighbors) {
  const void *mark = rk_mark_memory();
  const int n = queries.x.rows, *order = queries.order;
  int size = 0;
  for (int s = 0; s < queries.search_count; s++) size += queries.searches[s].count;
  const int team = rk_choose_thread_count(queries.threads, (double)NEIGHBOR_WORK * n * size);
  double **workspaces = rk_allocate(team, sizeof(double *));
  for (int t = 0; t < team; t++) workspaces[t] = rk_allocate_doubles((size_t)size + tree->width);
  for (int begin = 0; begin < n; begin += rk_min(POLL_POINTS, n - begin)) {
    const int count = rk_min(POLL_POINTS, n - begin), task_count = rk_ceil_div(count, TASK_QUERIES);
    RK_PARALLEL_FOR(team)
    for (int task = 0; task < task_count; task++) {
      double *workspace = workspaces[rk_get_thread_index()];
      search_state state = {.tree = tree, .query = workspace + size, .distances = workspace};
      for (int k = task * TASK_QUERIES; k < rk_min((task + 1) * TASK_QUERIES, count); k++) {
        state.indices = neighbors + (size_t)order[begin + k] * size;
        run_searches(state, &queries, order[begin + k], size);
      }
    }
    rk_poll_interrupt();
  }
  rk_release_memory(mark);
}
