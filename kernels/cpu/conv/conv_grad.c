/* Training only.
 * The gradient of a convolution's weight. It is the product of conv.c with its tables swapped: rows are
 * channels and taps, terms are the windows of a box, and b is the result's gradient. */
#include "conv/weight_items.h"
#include "conv/winograd.h"
#include "conv/winograd_grad.h"

enum {
    SEGMENT_WINDOWS = 2048, /* enough to be worth one more partial gradient */
    LANEWISE_BOX_WINDOWS = 1024,
    BLOCK_ROWS = 384,
};

typedef struct {
    weight_job shared;
    dg_boxes boxes;
    dg_layout layout;
    conv_staging staging;
    int64_t sums_bytes;
    size_t staged, grads, sums, rows, c_rows, terms, source_pieces, result_pieces;
} direct_job;

static conv_outcome run_directly(const weight_job *shared, const weight_item *item, char *scratch) {
    const direct_job *job = (const direct_job *)shared;
    const conv_problem *p = &shared->p;
    char *staged = scratch + job->staged, *grads = scratch + job->grads, *sums = scratch + job->sums;
    int64_t *rows = (int64_t *)(scratch + job->rows), *c_rows = (int64_t *)(scratch + job->c_rows);
    int64_t *terms = (int64_t *)(scratch + job->terms);
    const int64_t taps = dg_list_taps(&p->source, &job->layout, 0, job->staging.unit, rows);
    repeat_taps(rows, taps, item->inputs, job->staging.apart);
    count_up(c_rows, item->inputs * taps, p->panel_row);
    const dg_planes planes = source_planes(p, item->group, item->input, item->inputs);
    const int64_t steps = tiles_of(p, item->inputs * taps) * divide_up(job->boxes.largest.count, MOST_TERMS);
    for (int64_t index = item->first_box; index < item->end_box; index++) {
        dg_box box = dg_box_at(&p->source, &job->boxes, index);
        dg_pieces source =
            dg_find_pieces(&p->source, &job->layout, &box, (dg_piece *)(scratch + job->source_pieces));
        dg_pieces result = result_pieces(&p->result, &box, (dg_piece *)(scratch + job->result_pieces));
        dg_list_windows(&p->source, &job->layout, &box, 0, job->staging.unit, terms);
        if (source.has_padding) memset(staged, 0, (size_t)job->staging.bytes);
        stage_source(p, &job->staging, staged, planes, &source);
        const dg_box next = dg_box_at(&p->source, &job->boxes, least(index + 1, item->end_box - 1));
        dg_lookahead ahead[2] = {
            dg_look_ahead(&p->source, &next, planes, steps * divide_up(item->outputs, p->panel_lanes))};
        for (int64_t done = 0, panel = 0; done < item->outputs; done += p->panel_lanes, panel++) {
            const int64_t output = item->output + done, outputs = least(p->panel_lanes, item->outputs - done);
            char *own = sums + panel * job->sums_bytes;
            p->loops->interleave(grads, p->panel_row, result_planes(p, item->group, output, outputs),
                                 &result);
            ahead[1] = next_grads(p, &p->result, item, &box, &next, output + outputs, steps);
            multiply_in_chains(p->loops, &(dg_product){
                .a = staged,
                .b = grads,
                .c = own,
                .rows = rows,
                .terms = terms,
                .c_rows = c_rows,
                .row_count = item->inputs * taps,
                .term_count = box.count,
                .b_row = p->panel_row,
                .vectors = (int)divide_up(outputs, p->loops->lanes),
                .is_lanewise = p->is_lanewise,
                .adds = index > item->first_box,
                .ahead = ahead,
            });
            if (index + 1 == item->end_box) dg_write_weights(p, item, own, p->panel_row, output, outputs);
        }
    }
    return CONV_DONE;
}

static conv_outcome sum_directly(const conv_problem *p) {
    direct_job job = {.shared = {.p = *p, .input_step = 1, .run = run_directly}};
    weight_job *shared = &job.shared;
    const int64_t level2 = dg_cache_bytes(2), taps = p->source.taps;
    job.boxes = dg_cut_into_boxes(&p->source, p->is_lanewise ? LANEWISE_BOX_WINDOWS : MOST_TERMS);
    job.layout = dg_layout_for(&p->source, &job.boxes.largest);
    if (!job.layout.positions) return CONV_NO_MEMORY;
    const int64_t windows = job.boxes.largest.count;
    const int64_t plane = odd_lines(job.layout.positions * p->loops->item);
    shared->boxes = job.boxes.count;
    shared->fewest_boxes = divide_up(SEGMENT_WINDOWS, windows);
    shared->inputs = even_part(p->inputs, least(BLOCK_ROWS / taps, level2 / 4 / plane));
    shared->outputs = level2 / 2 / (shared->inputs * taps * p->loops->item);
    dg_plan_weight_items(shared);

    size_t *bytes = &shared->task_bytes;
    const int64_t rows = shared->inputs * taps;
    job.sums_bytes = odd_lines((rows + p->loops->lanes) * p->panel_row);
    job.staging = staging_for(p, job.layout.positions, shared->inputs, 0);
    job.staged = reserve(bytes, 1, job.staging.bytes);
    job.grads = reserve(bytes, windows, p->panel_row);
    job.sums = reserve(bytes, shared->outputs / p->panel_lanes, job.sums_bytes);
    job.rows = reserve(bytes, rows, sizeof(int64_t));
    job.c_rows = reserve(bytes, rows, sizeof(int64_t));
    job.terms = reserve(bytes, windows, sizeof(int64_t));
    job.source_pieces = reserve(bytes, job.layout.most_pieces, sizeof(dg_piece));
    job.result_pieces = reserve(bytes, windows, sizeof(dg_piece));
    return dg_run_weight_items(shared);
}

static dg_status conv_weight_grad(const dg_arg *args) {
    const dg_array *out = args[0].array, *g = args[2].array;
    if (!out->numel) return DG_SUCCESS;
    if (!g->numel) {
        memset(out->data, 0, (size_t)(out->numel * dg_itemsize(out->dtype)));
        return DG_SUCCESS;
    }
    const conv_problem p = dg_conv_problem(args[1].array, g, out, args + 4, 0);
    if (dg_winograd_pays(&p) && dg_winograd_weight_grad(&p) == CONV_DONE) return DG_SUCCESS;
    return sum_directly(&p) == CONV_DONE ? DG_SUCCESS : DG_OUT_OF_MEMORY;
}

DG_KERNEL("conv_weight_grad", "tll_IIIi", DG_WIDE_FLOATS, conv_weight_grad)
