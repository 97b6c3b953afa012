#include "kernel/conditionals.h"
#include "simd/simd.h"

#include <math.h>
#include <string.h>

/* The nugget of an absent neighbour, which makes it independent of the rest. */
static const double ABSENT_NUGGET = 1e150;

/* A task is a multiple of RK_MAX_LANES targets with about this many operations. */
static const double TASK_WORK = 1e7;
enum { TASKS_PER_POLL = 64 };

/* One pass over the targets, with either `visit` or `write_adjoints`. */
typedef struct {
  const rk_conditionals *conditionals;
  const rk_simd *simd;
  rk_conditional_visitor *visit;
  rk_adjoint_source *write_adjoints;
  void *context;
} conditional_pass;

static rk_conditional_job new_job(const rk_conditionals *conditionals, size_t lanes) {
  const rk_kernel *kernel = &conditionals->kernel;
  const int size = conditionals->sets.size, width = conditionals->x.cols;
  const size_t length = lanes * (size + 1);
  return (rk_conditional_job){.base_kernels = kernel->base_kernels,
                              .terms = kernel->terms,
                              .n_terms = kernel->n_terms,
                              .width = width,
                              .size = size,
                              .x = rk_allocate_doubles(length * width),
                              .nuggets = rk_allocate_doubles(length),
                              .cross = conditionals->cross ? rk_allocate_doubles(length) : NULL,
                              .weights = rk_allocate_doubles(length),
                              .adjoint = rk_allocate_doubles(length),
                              .gradient = rk_allocate_doubles(lanes * (width + kernel->n_terms)),
                              .workspace = rk_allocate_doubles(lanes * RK_CONDITIONAL_TRIANGLES *
                                                               rk_count_triangle_vectors(size))};
}

static void load_lane(const rk_conditionals *conditionals, int target, size_t lane, size_t lanes,
                      const rk_conditional_job *job) {
  const int *neighbors = rk_get_neighbors(conditionals->sets, target);
  const size_t size = job->size, width = job->width;
  for (size_t a = 0; a <= size; a++) {
    const bool is_neighbor = a < size && neighbors[a] >= 0;
    const rk_matrix *points = is_neighbor ? &conditionals->x : &conditionals->targets;
    const double *point = points->data + (is_neighbor ? neighbors[a] : target);
    for (size_t d = 0; d < width; d++)
      job->x[(a * width + d) * lanes + lane] = point[d * points->stride];
    job->nuggets[a * lanes + lane] =
        is_neighbor ? conditionals->nuggets[neighbors[a]] : ABSENT_NUGGET;
    if (job->cross)
      job->cross[a * lanes + lane] = is_neighbor ? conditionals->cross[target * size + a] : 0;
  }
  job->nuggets[size * lanes + lane] = conditionals->target_nuggets[target];
}

/* The targets in [begin, end), whose part of any gradient goes to `gradient`. */
static void run_task(const conditional_pass *pass, const rk_conditional_job *job, int begin,
                     int end, double *gradient) {
  const int lanes = pass->simd->lanes, parameter_count = job->width + job->n_terms;
  memset(job->gradient, 0, (size_t)lanes * parameter_count * sizeof(double));
  for (int first = begin; first < end; first += lanes) {
    const int count = rk_min(lanes, end - first);
    for (int lane = 0; lane < lanes; lane++)
      load_lane(pass->conditionals, first + rk_min(lane, count - 1), lane, lanes, job);
    pass->simd->compute_conditional(job);
    for (int lane = 0; pass->visit && lane < count; lane++)
      pass->visit(pass->context, first + lane, job->weights + lane, lanes);
    if (!pass->write_adjoints) continue;
    memset(job->adjoint, 0, (size_t)lanes * (job->size + 1) * sizeof(double));
    for (int lane = 0; lane < count; lane++)
      pass->write_adjoints(pass->context, first + lane, job->adjoint + lane, lanes);
    pass->simd->add_conditional_gradient(job);
  }
  for (int k = 0; k < parameter_count; k++)
    gradient[k] = rk_sum(lanes, job->gradient + (size_t)k * lanes);
}

static void run_pass(conditional_pass pass, double *gradient) {
  const void *mark = rk_mark_memory();
  const rk_conditionals *conditionals = pass.conditionals;
  const int n = conditionals->sets.count, width = conditionals->x.cols;
  const double size = conditionals->sets.size + 1.0;
  const double work =
      size * size *
      (size / 3 + rk_estimate_entry_work(&conditionals->kernel, (rk_points){.width = width}));
  const int task_size = RK_MAX_LANES * (int)ceil(TASK_WORK / RK_MAX_LANES / work);
  const int task_count = rk_ceil_div(n, task_size);
  const int team = rk_choose_thread_count(conditionals->kernel.threads, work * n);
  const rk_matrix sums = rk_new_matrix(width + conditionals->kernel.n_terms, TASKS_PER_POLL);
  rk_conditional_job *jobs = rk_allocate(team, sizeof *jobs);
  pass.simd = rk_simd_get_current();
  for (int t = 0; t < team; t++) jobs[t] = new_job(conditionals, pass.simd->lanes);
  if (gradient) memset(gradient, 0, sums.rows * sizeof(double));
  /* Sets so large that one vector of them exceeds TASK_WORK are polled for more often. */
  const int batch_size =
      rk_min(TASKS_PER_POLL, rk_max(team, (int)(RK_POLL_WORK / work / task_size)));
  for (int first = 0; first < task_count; first += batch_size) {
    const int count = rk_min(batch_size, task_count - first);
    RK_PARALLEL_FOR(team)
    for (int task = 0; task < count; task++) {
      const int begin = (first + task) * task_size;
      run_task(&pass, jobs + rk_get_thread_index(), begin, begin + rk_min(task_size, n - begin),
               rk_get_column(sums, task));
    }
    for (int task = 0; gradient && task < count; task++)
      rk_axpy(sums.rows, 1, rk_get_column(sums, task), gradient);
    rk_poll_interrupt();
  }
  rk_release_memory(mark);
}

void rk_visit_conditionals(const rk_conditionals *conditionals, rk_conditional_visitor *visit,
                           void *context) {
  run_pass((conditional_pass){.conditionals = conditionals, .visit = visit, .context = context},
           NULL);
}

typedef struct {
  rk_neighbor_sets sets;
  double *weights, *variances;
} conditional_storage;

static void store_conditional(void *context, int target, const double *values, int stride) {
  const conditional_storage *storage = context;
  const int *neighbors = rk_get_neighbors(storage->sets, target);
  const size_t size = storage->sets.size;
  for (size_t a = 0; a < size; a++)
    storage->weights[target * size + a] = neighbors[a] >= 0 ? values[a * stride] : 0;
  storage->variances[target] = values[size * stride];
}

void rk_compute_conditionals(const rk_conditionals *conditionals, double *weights,
                             double *variances) {
  rk_visit_conditionals(conditionals, store_conditional,
                        &(conditional_storage){conditionals->sets, weights, variances});
}

void rk_differentiate_conditionals(const rk_conditionals *conditionals,
                                   rk_adjoint_source *write_adjoints, void *context,
                                   double *gradient) {
  run_pass((conditional_pass){.conditionals = conditionals,
                              .write_adjoints = write_adjoints,
                              .context = context},
           gradient);
}
