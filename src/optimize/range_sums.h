/* Sums over fixed ranges of an array, and the transposed operation, in linear time and with no
 * subtraction: a difference of cumulative sums loses a small range that follows large values.
 *
 * The sums are the nodes of a directed acyclic graph. Node 0 is zero, nodes 1 to `leaf_count` are
 * the array, the next `leaf_count` are its cumulative sums within segments, and each later node is
 * the sum of two earlier ones. Each range is one node. */
#ifndef RK_RANGE_SUMS_H
#define RK_RANGE_SUMS_H

#include <limits.h>

/* A range or a leaf adds at most 8 nodes, so their indices fit an int. */
enum { RK_MAX_RANGES = INT_MAX / 16 };

typedef struct {
  int count, leaf_count;
  const int *first, *last; /* `count` each: 1-based and inclusive; empty if first > last */
  const int *segment; /* `leaf_count` ids. A range that is a prefix of a run of equal ids is the
                       * cheapest: a cumulative sum. */
} rk_ranges;

typedef struct {
  int left, right;
} rk_sum_operands;

typedef struct {
  int leaf_count, node_count;
  int *segment_start;        /* for each leaf, counted from 0 */
  rk_sum_operands *operands; /* of the nodes after the cumulative sums */
  int *range_nodes;          /* the node of each range */
  double *values;            /* of all nodes */
} rk_range_sums;

rk_range_sums rk_new_range_sums(rk_ranges ranges);

void rk_clear_range_sums(const rk_range_sums *sums);

/* Given the values of the leaves, overwrite each range's node with the sum over that range. */
void rk_sum_ranges(const rk_range_sums *sums);

/* The transpose. After rk_clear_range_sums(), add a value to each range's node; this then leaves
 * in each leaf the sum over the ranges that contain it. */
void rk_distribute_ranges(const rk_range_sums *sums);

#endif
