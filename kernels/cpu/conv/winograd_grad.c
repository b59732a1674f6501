/* Training only.
 * The gradient of a 3 x 3 weight, as the adjoint of winograd.c: at each point, one matrix product sums the
 * transformed source times the transformed gradient over the squares. */
#include "conv/winograd_grad.h"

#include "conv/weight_items.h"
#include "conv/winograd_repair.h"

enum { BOX_SQUARES = 64, SEGMENT_SQUARES = 256, BLOCK_BYTES = 512, TAPS = 9 };

typedef struct {
    dg_windows windows;
    dg_layout layout;
    size_t squares, pieces;
} operand;

typedef struct {
    weight_job shared;
    operand source, result;
    dg_boxes boxes;
    /* Each has a matrix for each point, this many bytes apart. */
    int64_t sources_point, grads_point, sums_point;
    size_t staged, sources, grads, sums, energies, filters, tables;
    atomic_llong *repairs;
} winograd_job;

typedef struct {
    char *staged;
    int64_t row, count;
    int64_t *squares;
    dg_pieces pieces;
} staging;

static staging prepare(const winograd_job *job, const operand *o, char *scratch, const dg_box *box) {
    const int64_t vector = job->shared.p.loops->vector;
    staging s = {scratch + job->staged, o->layout.step[HEIGHT] * vector, box->count,
                 (int64_t *)(scratch + o->squares),
                 dg_find_pieces(&o->windows, &o->layout, box, (dg_piece *)(scratch + o->pieces))};
    dg_list_windows(&o->windows, &o->layout, box, 0, vector, s.squares);
    if (s.pieces.has_padding) memset(s.staged, 0, (size_t)(o->layout.positions * vector));
    return s;
}

/* Stages a vector's worth of planes, and transforms their squares. */
static void transform(const dg_window_loops *loops, int kind, const staging *s, dg_planes planes, char *to,
                      const int64_t *to_squares, int64_t point, char *energies) {
    planes.count = least(planes.count, loops->lanes);
    loops->interleave(s->staged, loops->vector, planes, &s->pieces);
    loops->transform[kind](&(dg_squares){
        .from = s->staged,
        .to = to,
        .from_squares = s->squares,
        .to_squares = to_squares,
        .count = s->count,
        .from_row = s->row,
        .from_column = loops->vector,
        .to_row = SQUARE_TAPS * point,
        .to_column = point,
        .lane_energies = energies,
    });
}

/* The filters of an item, for one vector of outputs. */
typedef struct {
    const winograd_job *job;
    const weight_item *item;
    int64_t output;
} filter_squares;

static int repair_tap(const dg_squares *squares, int64_t input, int row, int column, uint32_t lanes,
                      char *to) {
    const filter_squares *at = squares->context;
    const weight_item *item = at->item;
    const conv_problem *p = &at->job->shared.p;
    const int64_t tap[AXES] = {0, 0, row, column};
    double sums[MOST_LANES] = {0};
    int64_t work = 0;
    for (int64_t index = item->first_box; index < item->end_box; index++) {
        const dg_box box = dg_box_at(&at->job->source.windows, &at->job->boxes, index);
        dg_terms terms = {.source = source_planes(p, item->group, item->input + input, 1).data,
                          .factors = result_planes(p, item->group, at->output, 1).data};
        for (int axis = 0; axis < AXES; axis++) {
            const dg_axis *a = &p->result.axes[axis];
            const int64_t side = axis < HEIGHT ? 1 : SQUARE_SIDE, first = box.first[axis] * side;
            const int64_t end = least(first + box.extent[axis] * side, a->size);
            align_terms(&terms, p, axis, first, end, tap[axis], a->step);
        }
        work += dg_add_terms(p, terms, lanes, p->result.plane, sums);
    }
    dg_store_sums(p, to, lanes, sums, NULL);
    return repairs_pay(p, at->job->repairs, work);
}

static conv_outcome run_item(const weight_job *shared, const weight_item *item, char *scratch) {
    const winograd_job *job = (const winograd_job *)shared;
    const conv_problem *p = &shared->p;
    const dg_window_loops *loops = p->loops;
    const int64_t lanes = loops->lanes, vector = loops->vector, squares = job->boxes.largest.count;
    char *sources = scratch + job->sources, *grads = scratch + job->grads, *filters = scratch + job->filters;
    /* Transformed sources go by vector of inputs, and then by square. */
    int64_t *terms = (int64_t *)(scratch + job->tables), *grad_rows = terms + squares,
            *rows = grad_rows + squares;
    int64_t *c_rows = rows + item->inputs, *filter_rows = c_rows + item->inputs;
    count_up(terms, squares, vector);
    count_up(grad_rows, squares, p->panel_row);
    for (int64_t i = 0; i < item->inputs; i++)
        rows[i] = i / lanes * squares * vector + i % lanes * loops->item;
    count_up(c_rows, item->inputs, p->panel_row);
    count_up(filter_rows, item->inputs, TAPS * vector);
    char *source_energies = scratch + job->energies, *grad_energies = source_energies + BLOCK_BYTES;
    memset(source_energies, 0, 2 * BLOCK_BYTES);
    int64_t all_squares = 0;

    for (int64_t index = item->first_box; index < item->end_box; index++) {
        const dg_box box = dg_box_at(&job->source.windows, &job->boxes, index);
        all_squares += box.count;
        staging s = prepare(job, &job->source, scratch, &box);
        for (int64_t i = 0; i < item->inputs; i += lanes)
            transform(loops, WINOGRAD_SOURCE, &s,
                      source_planes(p, item->group, item->input + i, item->inputs - i), sources + rows[i],
                      terms, job->sources_point, source_energies + i * loops->item);
        s = prepare(job, &job->result, scratch, &box);
        const dg_box next = dg_box_at(&job->source.windows, &job->boxes, least(index + 1, item->end_box - 1));
        const int64_t steps = SQUARE_POINTS * tiles_of(p, item->inputs);
        dg_lookahead ahead[2] = {0};
        char *sums = scratch + job->sums;
        for (int64_t done = 0; done < item->outputs;
             done += p->panel_lanes, sums += SQUARE_POINTS * job->sums_point) {
            const int64_t output = item->output + done, outputs = least(p->panel_lanes, item->outputs - done);
            const int vectors = (int)divide_up(outputs, lanes);
            char *energies = grad_energies + done * loops->item;
            for (int j = 0; j < vectors; j++)
                transform(loops, WINOGRAD_RESULT_GRAD, &s,
                          result_planes(p, item->group, output + j * lanes, outputs - j * lanes),
                          grads + j * vector, grad_rows, job->grads_point, energies + j * vector);
            ahead[0] = next_grads(p, &job->result.windows, item, &box, &next, output + outputs, steps);
            if (done + outputs == item->outputs)
                ahead[1] = dg_look_ahead(&job->source.windows, &next,
                                         source_planes(p, item->group, item->input, item->inputs), steps);
            for (int64_t point = 0; point < SQUARE_POINTS; point++)
                loops->multiply(&(dg_product){
                    .a = sources + point * job->sources_point,
                    .b = grads + point * job->grads_point,
                    .c = sums + point * job->sums_point,
                    .rows = rows,
                    .terms = terms,
                    .c_rows = c_rows,
                    .row_count = item->inputs,
                    .term_count = box.count,
                    .b_row = p->panel_row,
                    .vectors = vectors,
                    .adds = index > item->first_box,
                    .ahead = ahead,
                });
            for (int j = 0; j < vectors && index + 1 == item->end_box; j++) {
                if (!loops->transform[WINOGRAD_WEIGHT_GRAD](&(dg_squares){
                    .from = sums + j * vector,
                    .to = filters,
                    .from_squares = c_rows,
                    .to_squares = filter_rows,
                    .count = item->inputs,
                    .from_row = SQUARE_TAPS * job->sums_point,
                    .from_column = job->sums_point,
                    .to_row = 3 * vector,
                    .to_column = vector,
                    .repair = repair_tap,
                    .context = &(filter_squares){job, item, output + j * lanes},
                    .square_energies = source_energies,
                    .lane_energies = energies + j * vector,
                    .terms = all_squares,
                }))
                    return CONV_INACCURATE;
                dg_write_weights(p, item, filters, vector, output + j * lanes,
                                 least(lanes, outputs - j * lanes));
            }
        }
    }
    return CONV_DONE;
}

static void lay_out(operand *o, const dg_box *largest, size_t *bytes) {
    o->layout = dg_layout_for(&o->windows, largest);
    o->squares = reserve(bytes, largest->count, sizeof(int64_t));
    o->pieces = reserve(bytes, o->layout.most_pieces, sizeof(dg_piece));
}

conv_outcome dg_winograd_weight_grad(const conv_problem *p) {
    const int64_t lanes = p->loops->lanes, vector = p->loops->vector;
    atomic_llong repairs = 0;
    winograd_job job = {
        .repairs = &repairs,
        .shared = {.p = *p, .input_step = lanes, .run = run_item},
        .source.windows = dg_square_windows(&p->source, SQUARE_SIDE, SQUARE_TAPS),
        .result.windows = dg_square_windows(&p->result, SQUARE_SIDE, SQUARE_SIDE),
    };
    weight_job *shared = &job.shared;
    job.boxes = dg_cut_into_boxes(&job.source.windows, BOX_SQUARES);
    const int64_t squares = job.boxes.largest.count;
    shared->boxes = job.boxes.count;
    shared->fewest_boxes = divide_up(SEGMENT_SQUARES, squares);
    shared->inputs = shared->outputs = BLOCK_BYTES / p->loops->item;
    dg_plan_weight_items(shared);

    size_t *bytes = &shared->task_bytes;
    lay_out(&job.source, &job.boxes.largest, bytes);
    lay_out(&job.result, &job.boxes.largest, bytes);
    job.sources_point = odd_lines(shared->inputs / lanes * squares * vector);
    job.grads_point = odd_lines(squares * p->panel_row);
    job.sums_point = odd_lines(shared->inputs * p->panel_row);
    job.staged = reserve(bytes, job.source.layout.positions, vector);
    job.sources = reserve(bytes, SQUARE_POINTS, job.sources_point);
    job.grads = reserve(bytes, SQUARE_POINTS, job.grads_point);
    job.sums = reserve(bytes, shared->outputs / p->panel_lanes * SQUARE_POINTS, job.sums_point);
    job.energies = reserve(bytes, 2, BLOCK_BYTES);
    job.filters = reserve(bytes, shared->inputs * TAPS + lanes, vector);
    job.tables = reserve(bytes, 2 * squares + 3 * shared->inputs, sizeof(int64_t));
    return dg_run_weight_items(shared);
}
