/* The graph of range_sums.h. The leaves are cut into blocks. A range that spans blocks is a suffix
 * of one, a run of whole blocks and a prefix of another, and the run is two entries of a disjoint
 * sparse table. With b blocks that table has b log2(b) entries: under 4 for each leaf. */
#include "optimize/range_sums.h"

#include "runtime/runtime.h"

#include <string.h>

enum { BLOCK_SIZE = 8 };

/* Node indices. Leaves and blocks are counted from 0 here. */
typedef struct {
  int block_count;
  int *prefix, *suffix; /* for each leaf: the sum from its block's start, and to its block's end */
  int *table; /* at [level, block]: the sum from the block to the middle of its aligned group of
               * 2^(level + 1) blocks */
} block_index;

/* While `operands` is NULL, nodes are only counted. */
static int add_node(rk_range_sums *sums, int left, int right) {
  if (left == 0 || right == 0) return left + right;
  if (sums->operands)
    sums->operands[sums->node_count - 2 * sums->leaf_count - 1] = (rk_sum_operands){left, right};
  return sums->node_count++;
}

static int compute_floor_log2(int value) {
  int level = 0;
  while (value >>= 1) level++;
  return level;
}

static block_index build_block_index(rk_range_sums *sums) {
  const int leaf_count = sums->leaf_count, block_count = (leaf_count - 1) / BLOCK_SIZE + 1;
  const int level_count = compute_floor_log2(block_count) + 1;
  int *prefix = rk_allocate(leaf_count, sizeof(int)),
      *suffix = rk_allocate(leaf_count, sizeof(int));
  int *table = rk_allocate((size_t)level_count * block_count, sizeof(int));
  for (int block = 0; block < block_count; block++) {
    const int start = block * BLOCK_SIZE, end = rk_min(start + BLOCK_SIZE, leaf_count);
    for (int t = start, node = 0; t < end; t++) prefix[t] = node = add_node(sums, node, t + 1);
    for (int t = end - 1, node = 0; t >= start; t--) suffix[t] = node = add_node(sums, node, t + 1);
    table[block] = suffix[start];
  }
  for (int level = 1; level < level_count; level++) {
    const int half = 1 << level;
    int *entries = table + (size_t)level * block_count;
    for (int middle = half; middle < block_count; middle += 2 * half) {
      for (int block = middle - 1, node = 0; block >= middle - half; block--)
        entries[block] = node = add_node(sums, node, table[block]);
      for (int block = middle, node = 0; block < rk_min(middle + half, block_count); block++)
        entries[block] = node = add_node(sums, node, table[block]);
    }
  }
  return (block_index){block_count, prefix, suffix, table};
}

/* The node of the leaves `first` to `last`, counted from 0. Builds `index` on its first use. */
static int add_range(rk_range_sums *sums, block_index *index, int first, int last) {
  int node = 0;
  if (last - first < 2 || first / BLOCK_SIZE == last / BLOCK_SIZE) {
    for (int t = first; t <= last; t++) node = add_node(sums, node, t + 1);
    return node;
  }
  if (!index->table) *index = build_block_index(sums);
  const int first_block = first / BLOCK_SIZE + 1, last_block = last / BLOCK_SIZE - 1;
  if (first_block == last_block) node = index->table[first_block];
  if (first_block < last_block) {
    const int level = compute_floor_log2(first_block ^ last_block);
    const int *entries = index->table + (size_t)level * index->block_count;
    node = add_node(sums, entries[first_block], entries[last_block]);
  }
  return add_node(sums, add_node(sums, index->suffix[first], node), index->prefix[last]);
}

static void build_graph(rk_range_sums *sums, rk_ranges ranges) {
  block_index index = {0};
  sums->node_count = 2 * sums->leaf_count + 1;
  for (int i = 0; i < ranges.count; i++) {
    const int first = ranges.first[i] - 1, last = ranges.last[i] - 1;
    const bool is_prefix = first <= last && first == sums->segment_start[last];
    sums->range_nodes[i] =
        is_prefix ? sums->leaf_count + 1 + last : add_range(sums, &index, first, last);
  }
}

rk_range_sums rk_new_range_sums(rk_ranges ranges) {
  rk_range_sums sums = {.leaf_count = ranges.leaf_count,
                        .segment_start = rk_allocate(ranges.leaf_count, sizeof(int)),
                        .range_nodes = rk_allocate(ranges.count, sizeof(int))};
  for (int t = 0; t < ranges.leaf_count; t++) {
    const bool continues = t > 0 && ranges.segment[t] == ranges.segment[t - 1];
    sums.segment_start[t] = continues ? sums.segment_start[t - 1] : t;
  }
  build_graph(&sums, ranges);
  sums.operands = rk_allocate(sums.node_count - 2 * sums.leaf_count, sizeof(rk_sum_operands));
  sums.values = rk_allocate_doubles(sums.node_count);
  build_graph(&sums, ranges);
  return sums;
}

void rk_clear_range_sums(const rk_range_sums *sums) {
  memset(sums->values, 0, sums->node_count * sizeof(double));
}

void rk_sum_ranges(const rk_range_sums *sums) {
  double *values = sums->values, *cumulative = values + sums->leaf_count + 1, sum = 0;
  const int start = 2 * sums->leaf_count + 1;
  values[0] = 0;
  for (int t = 0; t < sums->leaf_count; t++) {
    if (sums->segment_start[t] == t) sum = 0;
    cumulative[t] = sum += values[t + 1];
  }
  for (int node = start; node < sums->node_count; node++) {
    const rk_sum_operands operands = sums->operands[node - start];
    values[node] = values[operands.left] + values[operands.right];
  }
}

void rk_distribute_ranges(const rk_range_sums *sums) {
  double *values = sums->values, *cumulative = values + sums->leaf_count + 1, sum = 0;
  const int start = 2 * sums->leaf_count + 1;
  for (int node = sums->node_count - 1; node >= start; node--) {
    const rk_sum_operands operands = sums->operands[node - start];
    const double value = values[node];
    values[operands.left] += value;
    values[operands.right] += value;
  }
  for (int t = sums->leaf_count - 1; t >= 0; t--) {
    values[t + 1] += sum += cumulative[t];
    if (sums->segment_start[t] == t) sum = 0;
  }
}
