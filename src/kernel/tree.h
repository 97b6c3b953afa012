/* A k-d tree, for a coarse-to-fine order of points and their nearest predecessors in it. Ties are
 * broken by index, so no result depends on the tree's shape or on the number of threads. */
#ifndef RK_TREE_H
#define RK_TREE_H

#include "linalg/linalg.h"

/* A point in each row of `x`. The squared distance is the sum of min((x_d - z_d)^2, caps[d]), so a
 * finite cap makes a coordinate a factor's code. */
typedef struct {
  rk_matrix x;
  const double *caps;
} rk_metric_points;

/* Node 1 is the root, the children of node k are 2 k and 2 k + 1, and all leaves have one depth. A
 * node's points are consecutive, and a leaf's are sorted by index. */
typedef struct {
  int n, width, leaf_count;
  const double *caps;
  double *points; /* n * width, point by point */
  int *indices;   /* n: each point's row in `x` */
  int *starts;    /* leaf_count + 1: each leaf's first point */
  double *boxes;  /* for each node, `width` lower bounds and then `width` upper bounds */
  int *min_index; /* for each node */
} rk_tree;

rk_tree rk_new_tree(rk_metric_points points);

/* The maximin order: the point nearest the centre of the bounding box, and then always the point
 * farthest from all before it, to within 0.5%. `order` gets n indices. */
void rk_tree_order_maximin(const rk_tree *tree, int *order);

/* Each search adds to a query's neighbours the `count` nearest points that it lacks, among those
 * with an index below `limit`. */
typedef struct {
  int count, limit;
} rk_search;

typedef struct {
  rk_matrix x;       /* a query in each row */
  const int *limits; /* for each query, a further limit on the indices; or NULL */
  const int *order;  /* from rk_tree_sort_queries() */
  const rk_search *searches;
  int search_count, threads;
} rk_queries;

/* `neighbors` has, for each query, as many entries as the searches' counts sum to. Each search
 * appends its indices by increasing distance, and unused entries at the end are -1. */
void rk_tree_find_neighbors(const rk_tree *tree, rk_queries queries, int *neighbors);

/* The rows of `x` in the order of the leaves that contain them, so that consecutive rows are near.
 */
int *rk_tree_sort_queries(const rk_tree *tree, rk_matrix x);

#endif
