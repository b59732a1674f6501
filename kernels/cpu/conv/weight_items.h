/* How the work on a weight's gradient is shared out.
 *
 * The sum over all boxes is cut into segments, by the shapes alone. Each segment writes a whole gradient of
 * its own, and those are added in order. An item of work is a segment, a group, and blocks of inputs and
 * outputs; the blocks depend on the threads, but do not affect rounding. */
#ifndef DG_WEIGHT_ITEMS_H
#define DG_WEIGHT_ITEMS_H

#include "conv/conv_problem.h"

typedef struct {
    int64_t group, input, inputs, output, outputs;
    int64_t first_box, end_box;
    char *gradient; /* the segment's */
} weight_item;

typedef struct weight_job weight_job;
struct weight_job {
    conv_problem p;
    int64_t boxes, fewest_boxes; /* in all, and the fewest that are worth a segment */
    int64_t inputs, outputs;     /* of a block: the most that suit the method, then what is chosen */
    int64_t input_step;
    int64_t segments;
    size_t task_bytes;
    conv_outcome (*run)(const weight_job *job, const weight_item *item, char *scratch);
    char *partials;
    atomic_int outcome;
};

void dg_plan_weight_items(weight_job *job);
conv_outcome dg_run_weight_items(weight_job *job);

/* Writes a row of vectors for each of the item's inputs and taps to the gradient. */
void dg_write_weights(const conv_problem *p, const weight_item *item, const char *rows, int64_t row,
                      int64_t output, int64_t outputs);

/* The panel of the result's gradient that is read after the one that ends at `output`. */
static inline dg_lookahead next_grads(const conv_problem *p, const dg_windows *result,
                                      const weight_item *item, const dg_box *box, const dg_box *next,
                                      int64_t output, int64_t steps) {
    const int64_t end = item->output + item->outputs;
    if (output == end) output = item->output, box = next;
    return dg_look_ahead(result, box,
                         result_planes(p, item->group, output, least(p->panel_lanes, end - output)), steps);
}

#endif
