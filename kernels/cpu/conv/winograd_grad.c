/* Training only.
 * The gradient of a 3 x 3 weight, as the adjoint of winograd.c: at each point, one matrix product sums the
 * transformed source times the transformed gradient over the squares. */
#include "conv/winograd_grad.h"

#include <math.h>

#include "conv/weight_items.h"
#include "conv/winograd_repair.h"
#include "conv/winograd_squares.h"

enum { BOX_SQUARES = 64, SEGMENT_SQUARES = 256, BLOCK_BYTES = 512 };

typedef struct {
    weight_job shared;
    square_grid source, result;
    dg_boxes boxes;
    int64_t squares; /* of the largest box */
    /* Each has a matrix for each point, this many bytes apart. */
    int64_t sources_point, grads_point, sums_point;
    size_t staged, sources, grads, sums, energies, filters, tables;
    atomic_llong *repairs;
} winograd_job;

/* The filters of an item, for one vector of outputs and one tap along the depth. */
typedef struct {
    const winograd_job *job;
    const weight_item *item;
    int64_t output, depth_tap;
} filter_squares;

static dg_terms terms_in_box(const filter_squares *at, int64_t input, const int64_t *tap, int64_t index) {
    const weight_item *item = at->item;
    const conv_problem *p = &at->job->shared.p;
    const dg_box box = dg_box_at(&at->job->source.windows, &at->job->boxes, index);
    dg_terms terms = {.source = source_planes(p, item->group, item->input + input, 1).data,
                      .factors = result_planes(p, item->group, at->output, 1).data};
    for (int axis = 0; axis < AXES; axis++) {
        const dg_axis *a = &p->result.axes[axis], *own = &p->source.axes[axis];
        const int64_t side = at->job->result.windows.axes[axis].stride, first = box.first[axis] * side;
        const int64_t end = least(first + box.extent[axis] * side, a->size);
        align_terms(&terms, p, axis, first, end, own->stride, tap[axis] * own->dilation, a->step);
    }
    return terms;
}

static int repair_tap(const dg_squares *squares, int64_t input, int row, int column, uint32_t lanes,
                      const void *enough, char *to) {
    const filter_squares *at = squares->context;
    const weight_item *item = at->item;
    const conv_problem *p = &at->job->shared.p;
    const int64_t tap[AXES] = {0, at->depth_tap, row, column};
    int64_t work = 0;
    /* Where a tap is small by chance, its first few terms show it. */
    for (uint32_t rest = lanes; rest; rest &= rest - 1) {
        const int lane = __builtin_ctz(rest);
        double wanted =
            p->loops->item == sizeof(float) ? ((const float *)enough)[lane] : ((const double *)enough)[lane];
        for (int64_t index = item->first_box; index < item->end_box && wanted > 0 && wanted < INFINITY; index++) {
            const dg_terms terms = terms_in_box(at, input, tap, index);
            work += dg_weigh_terms(p, &terms, lane * p->result.plane, &wanted);
        }
        if (wanted <= 0) lanes ^= 1u << lane;
    }
    double sums[MOST_LANES] = {0};
    for (int64_t index = item->first_box; lanes && index < item->end_box; index++)
        work += dg_add_terms(p, terms_in_box(at, input, tap, index), lanes, p->result.plane, sums);
    dg_store_sums(p, to, lanes, sums, NULL);
    return repairs_pay(p, at->job->repairs, work);
}

/* Transformed sources go by tap along the depth, vector of inputs, and square. Sums go by tap and input. */
typedef struct {
    int64_t *terms, *grad_rows, *rows, *c_rows, *filter_rows;
} tables;

static tables list_offsets(const winograd_job *job, int64_t inputs, int64_t *room) {
    const conv_problem *p = &job->shared.p;
    const int64_t lanes = p->loops->lanes, vector = p->loops->vector, squares = job->squares;
    const int64_t depth = p->source.axes[DEPTH].taps, vectors = divide_up(inputs, lanes);
    int64_t *rows = room + 2 * squares;
    const tables t = {room, room + squares, rows, rows + depth * inputs, rows + 2 * depth * inputs};
    count_up(t.terms, squares, vector);
    count_up(t.grad_rows, squares, p->panel_row);
    for (int64_t i = 0; i < inputs; i++) rows[i] = i / lanes * squares * vector + i % lanes * p->loops->item;
    repeat_taps(rows, inputs, depth, vectors * squares * vector);
    count_up(t.c_rows, depth * inputs, p->panel_row);
    count_up(t.filter_rows, inputs, p->source.taps * vector);
    return t;
}

/* Transforms the sums of one vector of outputs back, and writes them. Returns 0 if they are inaccurate. */
static int write_filters(const winograd_job *job, const weight_item *item, char *scratch, const tables *t,
                         const char *sums, int64_t output, int64_t squares) {
    const conv_problem *p = &job->shared.p;
    const int64_t vector = p->loops->vector;
    char *filters = scratch + job->filters, *energies = scratch + job->energies;
    for (int64_t tap = 0; tap < p->source.axes[DEPTH].taps; tap++)
        if (!p->loops->transform[WINOGRAD_WEIGHT_GRAD](&(dg_squares){
            .from = sums,
            .to = filters + tap * FILTER_TAPS * vector,
            .from_squares = t->c_rows + tap * item->inputs,
            .to_squares = t->filter_rows,
            .count = item->inputs,
            .from_row = SQUARE_TAPS * job->sums_point,
            .from_column = job->sums_point,
            .to_row = 3 * vector,
            .to_column = vector,
            .repair = repair_tap,
            .context = &(filter_squares){job, item, output, tap},
            .square_energies = energies + (1 + tap) * 2 * BLOCK_BYTES,
            .lane_energies = energies + (output - item->output) * p->loops->item,
            .terms = squares,
            .to_magnitudes = BLOCK_BYTES,
        }))
            return 0;
    dg_write_weights(p, item, filters, vector, output,
                     least(p->loops->lanes, item->output + item->outputs - output));
    return 1;
}

static conv_outcome run_item(const weight_job *shared, const weight_item *item, char *scratch) {
    const winograd_job *job = (const winograd_job *)shared;
    const conv_problem *p = &shared->p;
    const dg_window_loops *loops = p->loops;
    const int64_t lanes = loops->lanes, vector = loops->vector, depth = p->source.axes[DEPTH].taps;
    const tables t = list_offsets(job, item->inputs, (int64_t *)(scratch + job->tables));
    const dg_windows newest = at_depth_tap(&job->source, depth - 1);
    char *sources = scratch + job->sources, *grads = scratch + job->grads;
    char *energies = scratch + job->energies; /* two blocks for the gradient, and two for each tap */
    memset(energies, 0, (size_t)(1 + depth) * 2 * BLOCK_BYTES);
    int64_t all_squares = 0;

    for (int64_t index = item->first_box; index < item->end_box; index++) {
        const dg_box box = dg_box_at(&newest, &job->boxes, index);
        const dg_box next = dg_box_at(&newest, &job->boxes, least(index + 1, item->end_box - 1));
        for (int64_t tap = 0; tap < depth; tap++) {
            const staged_squares s =
                dg_find_squares(p, &job->source, scratch, job->staged, &box, tap, vector, 1);
            for (int64_t i = 0; i < item->inputs; i += lanes)
                dg_transform_planes(p, WINOGRAD_SOURCE, &s,
                                    source_planes(p, item->group, item->input + i, item->inputs - i),
                                    job->sources_point, (dg_squares){
                    .to = sources + t.rows[tap * item->inputs + i],
                    .to_squares = t.terms,
                    .lane_energies = energies + (1 + tap) * 2 * BLOCK_BYTES + i * loops->item,
                    .to_magnitudes = BLOCK_BYTES,
                });
        }
        const staged_squares s = dg_find_squares(p, &job->result, scratch, job->staged, &box, 0, vector, 1);
        all_squares += s.count;
        const int64_t steps = SQUARE_POINTS * tiles_of(p, depth * item->inputs);
        dg_lookahead ahead[2] = {0};
        char *sums = scratch + job->sums;
        for (int64_t done = 0; done < item->outputs;
             done += p->panel_lanes, sums += SQUARE_POINTS * job->sums_point) {
            const int64_t output = item->output + done, outputs = least(p->panel_lanes, item->outputs - done);
            const int vectors = (int)divide_up(outputs, lanes);
            for (int j = 0; j < vectors; j++)
                dg_transform_planes(p, WINOGRAD_RESULT_GRAD, &s,
                                    result_planes(p, item->group, output + j * lanes, outputs - j * lanes),
                                    job->grads_point, (dg_squares){
                    .to = grads + j * vector,
                    .to_squares = t.grad_rows,
                    .lane_energies = energies + done * loops->item + j * vector,
                    .to_magnitudes = BLOCK_BYTES,
                });
            ahead[0] = next_grads(p, &job->result.windows, item, &box, &next, output + outputs, steps);
            if (done + outputs == item->outputs)
                ahead[1] = dg_look_ahead(&newest, &next,
                                         source_planes(p, item->group, item->input, item->inputs), steps);
            dg_product product = {
                .rows = t.rows,
                .terms = t.terms,
                .c_rows = t.c_rows,
                .row_count = depth * item->inputs,
                .term_count = s.count,
                .b_row = p->panel_row,
                .vectors = vectors,
                .adds = index > item->first_box,
                .ahead = ahead,
            };
            for (int64_t point = 0; point < SQUARE_POINTS; point++) {
                product.a = sources + point * job->sources_point;
                product.b = grads + point * job->grads_point;
                product.c = sums + point * job->sums_point;
                loops->multiply(&product);
            }
            for (int j = 0; j < vectors && index + 1 == item->end_box; j++)
                if (!write_filters(job, item, scratch, &t, sums + j * vector, output + j * lanes,
                                   all_squares))
                    return CONV_INACCURATE;
        }
    }
    return CONV_DONE;
}

conv_outcome dg_winograd_weight_grad(const conv_problem *p) {
    const int64_t lanes = p->loops->lanes, vector = p->loops->vector, depth = p->source.axes[DEPTH].taps;
    atomic_llong repairs = 0;
    winograd_job job = {
        .repairs = &repairs,
        .shared = {.p = *p, .input_step = lanes, .run = run_item},
        .source = grid_of(p, p->source, SQUARE_TAPS),
        .result = grid_of(p, p->result, SQUARE_SIDE),
    };
    weight_job *shared = &job.shared;
    job.boxes = dg_cut_into_boxes(&job.source.windows, BOX_SQUARES / residues_of(p));
    const int64_t squares = job.squares = job.boxes.largest.count * residues_of(p);
    shared->boxes = job.boxes.count;
    shared->fewest_boxes = divide_up(SEGMENT_SQUARES, squares);
    shared->outputs = BLOCK_BYTES / p->loops->item;
    shared->inputs = BLOCK_BYTES / p->loops->item / depth;
    dg_plan_weight_items(shared);

    size_t *bytes = &shared->task_bytes;
    const int64_t filters = depth * shared->inputs;
    lay_out_grid(p, &job.source, &job.boxes.largest, bytes);
    lay_out_grid(p, &job.result, &job.boxes.largest, bytes);
    job.sources_point = odd_lines(filters / lanes * squares * vector);
    job.grads_point = odd_lines(squares * p->panel_row);
    job.sums_point = odd_lines(filters * p->panel_row);
    job.staged = reserve(bytes, job.source.layout.positions, vector);
    job.sources = reserve(bytes, SQUARE_POINTS, job.sources_point);
    job.grads = reserve(bytes, SQUARE_POINTS, job.grads_point);
    job.sums = reserve(bytes, shared->outputs / p->panel_lanes * SQUARE_POINTS, job.sums_point);
    job.energies = reserve(bytes, 1 + depth, 2 * BLOCK_BYTES);
    job.filters = reserve(bytes, filters * FILTER_TAPS + lanes, vector);
    job.tables = reserve(bytes, 2 * squares + 3 * filters, sizeof(int64_t));
    return dg_run_weight_items(shared);
}
