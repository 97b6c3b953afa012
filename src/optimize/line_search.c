#include "optimize/line_search.h"

#include <stddef.h>

enum { MAX_BRACKET_POINTS = 11, MAX_REFINEMENTS = 10 };

/* Lattice spacings, in steps. Cross-validation is too noisy to resolve more. */
static const double SMOOTH_SPACING = 1.0 / 512, NOISY_SPACING = 1.0 / 8;

/* The cubic term moves a parabola's vertex by at most this, times the product of the vertex's
 * distances in log(lambda) from the two outer points. */
static const double CUBIC_ERROR = 0.1;

/* The relative error of the warm start's curvature. */
static const double CURVATURE_ERROR = 0.3;

/* Directions along the positions. */
enum { LARGER_LAMBDA = -1, SMALLER_LAMBDA = 1 };

/* The parabola best->value + curvature (x - vertex)^2 - decrease, for x measured from
 * best->position. There is no model unless the curvature is positive. */
typedef struct {
  const rk_search_point *best, *above, *below; /* the neighbours in lambda may be NULL */
  double curvature, vertex, decrease;
  double vertex_error;
} quadratic_model;

static double get_spacing(const rk_line_search *search) {
  return search->is_smooth ? SMOOTH_SPACING : NOISY_SPACING;
}

static double round_to_lattice(const rk_line_search *search, double position) {
  return round(position / get_spacing(search)) * get_spacing(search);
}

static double get_distance(const rk_search_point *a, const rk_search_point *b) {
  return fabs(a->position - b->position);
}

const rk_search_point *rk_evaluate_position(rk_line_search *search, double position) {
  rk_search_point *point = search->points + search->count++;
  point->position = position;
  point->is_reliable =
      search->evaluate(search->context, rk_position_to_lambda(search, position), &point->value);
  return point;
}

const rk_search_point *rk_find_best_point(const rk_line_search *search) {
  const rk_search_point *best = search->points, *end = best + search->count;
  for (const rk_search_point *point = best + 1; point < end; point++) {
    const double margin = point->position < best->position ? RK_TIE_TOLERANCE : -RK_TIE_TOLERANCE;
    if (point->value < best->value + margin) best = point;
  }
  return best;
}

/* The point nearest to `origin` in one direction, or NULL. */
static const rk_search_point *find_neighbour(const rk_line_search *search,
                                             const rk_search_point *origin, int direction) {
  const rk_search_point *nearest = NULL, *end = search->points + search->count;
  for (const rk_search_point *point = search->points; point < end; point++)
    if (direction * point->position > direction * origin->position &&
        (!nearest || get_distance(point, origin) < get_distance(nearest, origin)))
      nearest = point;
  return nearest;
}

/* Interpolate the best point, `near` and `far`. If `far` is NULL, the warm start's curvature
 * replaces it. */
static void fit_parabola(const rk_line_search *search, const rk_search_point *near,
                         const rk_search_point *far, quadratic_model *model) {
  const rk_search_point *best = model->best;
  const double curvature = search->warm_start.curvature * search->step * search->step;
  const double x1 = near->position - best->position, y1 = near->value - best->value;
  const double x2 = far ? far->position - best->position : -x1;
  const double y2 = far ? far->value - best->value : 2 * curvature * x1 * x1 - y1;
  model->curvature = (y2 / x2 - y1 / x1) / (x2 - x1);
  const double vertex = model->vertex = (x1 - y1 / x1 / model->curvature) / 2;
  model->decrease = model->curvature * vertex * vertex;
  model->vertex_error = far ? CUBIC_ERROR * search->step * fabs((vertex - x1) * (vertex - x2))
                            : CURVATURE_ERROR * fabs(vertex - x1 / 2);
}

/* A smooth criterion's model uses the two points nearest to the best, even if both are on one side.
 * Otherwise, or if that parabola is not convex, it uses one point from each side. */
static quadratic_model build_model(const rk_line_search *search) {
  const rk_search_point *best = rk_find_best_point(search);
  const rk_search_point *above = find_neighbour(search, best, LARGER_LAMBDA);
  const rk_search_point *below = find_neighbour(search, best, SMALLER_LAMBDA);
  quadratic_model model = {.best = best, .above = above, .below = below};
  const bool is_above_nearer =
      !below || (above && get_distance(above, best) < get_distance(below, best));
  const rk_search_point *near = is_above_nearer ? above : below;
  const rk_search_point *opposite = is_above_nearer ? below : above;
  if (!near) return model;
  const rk_search_point *next =
      find_neighbour(search, near, is_above_nearer ? LARGER_LAMBDA : SMALLER_LAMBDA);
  if (search->is_smooth &&
      (!opposite || (next && get_distance(next, best) < get_distance(opposite, best))))
    fit_parabola(search, near, next, &model);
  if (opposite && !(model.curvature > 0)) fit_parabola(search, near, opposite, &model);
  return model;
}

/* Whether the vertex is within half a step, and either the minimum value is known to the tolerance
 * or the lattice has no closer point. That value is the vertex's for a smooth criterion, and
 * otherwise the best point's. A warm start from a sample serves only to choose lambda, so it is
 * then enough that the value at the vertex is within the tolerance of the minimum. */
static bool has_converged(const rk_line_search *search, quadratic_model model) {
  /* A sample's curvature can be out by a factor of four, so it guides a move but ends no search. */
  if (search->warm_start.is_from_sample && search->count < 3) return false;
  const double spacing = get_spacing(search), radius = fabs(model.vertex) + model.vertex_error;
  const double error =
      search->is_smooth && search->warm_start.is_from_sample
          ? model.curvature * model.vertex_error * model.vertex_error
          : model.curvature * radius * radius - (search->is_smooth ? model.decrease : 0);
  const bool is_narrow =
      !model.above || !model.below || get_distance(model.above, model.below) <= 0.5 + spacing;
  return model.curvature > 0 && fabs(model.vertex) <= 0.5 &&
         (error <= search->warm_start.min_gain || (radius < spacing / 2 && is_narrow));
}

/* Each move goes to the model's vertex, or else doubles the last, and is at most one step. Under
 * cross-validation, where the cost of a fit rises steeply as lambda falls, the first move is not
 * doubled. */
bool rk_bracket_minimum(rk_line_search *search) {
  const rk_warm_start start = search->warm_start;
  const bool is_near = !isnan(start.curvature) && !start.is_from_sample;
  const double min_move = !search->is_smooth ? 0.5 : is_near ? 0.125 : 0.25;
  double position = round_to_lattice(search, fmax(start.log_ratio, 0) / search->step);
  while (rk_position_to_lambda(search, position) >= search->lambda_min &&
         search->count < MAX_BRACKET_POINTS) {
    const rk_search_point *point = rk_evaluate_position(search, position);
    if (!point->is_reliable || !isfinite(point->value)) return false;
    const quadratic_model model = build_model(search);
    if ((model.above && model.below) || has_converged(search, model)) return true;
    const rk_search_point *best = model.best, *previous = model.above ? model.above : model.below;
    const int direction = model.above ? SMALLER_LAMBDA : LARGER_LAMBDA;
    const double last_move = previous ? get_distance(previous, best) : 0;
    const bool has_stalled =
        previous && last_move == 1 && previous->value - best->value < search->warm_start.min_gain;
    if (direction == SMALLER_LAMBDA ? has_stalled : best->position <= 0) return true;
    const double growth = search->is_smooth || search->count > 2 ? 2 : 1;
    const double move = model.curvature > 0 ? direction * model.vertex : growth * last_move;
    /* A long move that overshot the vertex is followed by one back to it. */
    const bool has_overshot = move < -min_move / 2 && move > -last_move / 2;
    position =
        best->position +
        direction * round_to_lattice(search, has_overshot ? move : fmin(fmax(move, min_move), 1));
  }
  return false;
}

/* Each evaluation is at the vertex. If that is within its own error of the best point, it would add
 * little, so the evaluation moves into the wider side of the bracket. */
void rk_refine_minimum(rk_line_search *search) {
  const double spacing = get_spacing(search), margin = spacing / 2;
  for (int round = 0; round < MAX_REFINEMENTS; round++) {
    const quadratic_model model = build_model(search);
    if (!model.above || !model.below || !(model.curvature > 0) || has_converged(search, model))
      return;
    const double left = -get_distance(model.above, model.best);
    const double right = get_distance(model.below, model.best),
                 wider = right > -left ? right : left;
    const double target = fabs(model.vertex) > model.vertex_error / 2
                              ? model.vertex
                              : copysign(fmax(model.vertex_error, spacing), wider);
    const bool is_new = fabs(target) >= margin && target > left + margin && target < right - margin;
    const double move = round_to_lattice(search, is_new ? target : wider / 4);
    if (move == 0) return;
    rk_evaluate_position(search, model.best->position + move);
  }
}

rk_local_minimum rk_estimate_minimum(const rk_line_search *search) {
  const quadratic_model model = build_model(search);
  const rk_search_point *best = model.best;
  const bool uses_vertex = search->is_smooth && best->is_reliable && has_converged(search, model);
  const bool is_interior = best->is_reliable && (model.below || uses_vertex);
  const double position =
      best->position + (uses_vertex ? round_to_lattice(search, model.vertex) : 0);
  return (rk_local_minimum){
      .lambda = rk_position_to_lambda(search, position),
      .value = best->value - (uses_vertex ? model.decrease : 0),
      .log_ratio = is_interior ? position * search->step : NAN,
      .curvature = is_interior ? model.curvature / (search->step * search->step) : NAN};
}
