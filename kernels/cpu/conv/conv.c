/* Convolution and its transpose, as an implicit matrix product: rows are the windows of a box, terms are
 * channels and taps, and b is the weight. An item of work is a box, a group and a block of panels. */
#include "conv/conv.h"

#include "conv/conv_products.h"
#include "conv/winograd.h"

enum { BOX_WINDOWS = 256, MOST_BOX_WINDOWS = 1024, PACKED_BAND = 8, FEW_BOXES = 4, FEWEST_TERMS = 32 };

typedef struct {
    conv_problem p;
    dg_boxes boxes;
    dg_layout layout;
    int64_t phases, panels;
    int has_gaps;                 /* some windows have no terms */
    int ends_in_tiles;            /* whole vectors go from the registers to the result */
    int is_in_place;              /* tiles read the source where it lies */
    int packs_late;               /* each item packs a chunk of weights just before it uses them */
    int64_t chunk;                /* input channels that are staged at a time */
    conv_staging staging;
    int64_t block, blocks;        /* panels that an item has, and such blocks in a group */
    int64_t band, bands;          /* input channels whose weights are packed at a time, and such bands */
    int64_t panel_bytes, sums_bytes; /* of a panel's weights, and of its sums for a box */
    /* A panel's weights go by phase, channel and tap. `terms` has that order for one chunk. */
    char *weights;
    int64_t *first_taps, *tap_numbers, *terms;
    size_t own_weights, staged, sums, rows, c_rows, end_rows, first_rows,
        source_pieces, result_pieces, task_bytes;
    atomic_int outcome;
} convolution;

/* Packs `count` inputs from `input` on, to place `at` among the `depth` inputs that `panel` holds. `filter`
 * has room for the rows of one input. */
static void pack_inputs(const convolution *job, char *panel, char *filter, int64_t at, int64_t depth,
                        int64_t group, int64_t input, int64_t count, int64_t output) {
    const conv_problem *p = &job->p;
    const int64_t taps = p->source.taps, row = p->panel_row;
    const int64_t outputs = least(p->panel_lanes, outputs_of(p, group) - output);
    if (!p->is_transposed || taps == 1)
        return dg_conv_read_weights(p, panel + at * taps * row, row, group, input, count, output, outputs);
    for (int64_t i = 0; i < count; i++) {
        dg_conv_read_weights(p, filter, row, group, input + i, 1, output, outputs);
        for (int64_t phase = 0; phase < job->phases; phase++) {
            const int64_t first = job->first_taps[phase], own = job->first_taps[phase + 1] - first;
            char *to = panel + (first * depth + (at + i) * own) * row;
            for (int64_t tap = 0; tap < own; tap++)
                memcpy(to + tap * row, filter + (taps - 1 - job->tap_numbers[first + tap]) * row,
                       (size_t)row);
        }
    }
}

static void pack_panels(void *context, int64_t begin, int64_t end) {
    convolution *job = context;
    const conv_problem *p = &job->p;
    char *filter = dg_scratch(DG_SCRATCH_TASK, (size_t)(p->source.taps * p->panel_row));
    if (!filter) job->outcome = CONV_NO_MEMORY;
    for (int64_t index = begin; filter && index < end; index++) {
        const int64_t group = index / job->panels / job->bands, panel = index % job->panels;
        const int64_t top = index / job->panels % job->bands * job->band;
        pack_inputs(job, job->weights + (group * job->panels + panel) * job->panel_bytes, filter, top,
                    p->inputs, group, top, least(job->band, p->inputs - top), panel * p->panel_lanes);
    }
}

typedef struct {
    dg_box box, next;
    dg_pieces source, result;
    char *weights, *staged, *sums;
    int64_t *rows, *c_rows, *end_rows, *first_rows; /* by phase */
    int64_t skipped_taps, kept_taps;                /* the last is 0 if all are used */
} prepared_box;

/* Near the edges of a transposed result, many taps of a large window reach nothing. Those along the outermost
 * axis are left out, where that saves enough. */
static void trim_taps(const conv_problem *p, prepared_box *b) {
    int axis = DEPTH;
    while (axis < WIDTH && p->source.axes[axis].taps == 1) axis++;
    const dg_axis *a = &p->source.axes[axis];
    const int64_t first = b->box.first[axis], inner = p->source.taps / a->taps;
    const int64_t low = most(divide_up(a->before - (first + b->box.extent[axis] - 1), a->dilation), 0);
    const int64_t kept = least(divide_up(a->size + a->before - first, a->dilation), a->taps) - low;
    if (a->spread == 1 && kept * inner >= FEWEST_TERMS && 4 * kept <= 3 * a->taps)
        b->skipped_taps = low * inner, b->kept_taps = kept * inner;
}

static prepared_box prepare_box(const convolution *job, char *scratch, int64_t index) {
    const conv_problem *p = &job->p;
    prepared_box b = {
        .box = dg_box_at(&p->source, &job->boxes, index),
        .next = dg_box_at(&p->source, &job->boxes, least(index + 1, job->boxes.count - 1)),
        .weights = scratch + job->own_weights,
        .staged = scratch + job->staged,
        .sums = scratch + job->sums,
        .rows = (int64_t *)(scratch + job->rows),
        .c_rows = (int64_t *)(scratch + job->c_rows),
        .end_rows = (int64_t *)(scratch + job->end_rows),
        .first_rows = (int64_t *)(scratch + job->first_rows),
    };
    if (!job->is_in_place)
        b.source =
            dg_find_pieces(&p->source, &job->layout, &b.box, (dg_piece *)(scratch + job->source_pieces));
    b.result = result_pieces(&p->result, &b.box, (dg_piece *)(scratch + job->result_pieces));
    if (b.source.has_padding) memset(b.staged, 0, (size_t)job->staging.bytes);
    if (p->is_transposed && job->phases == 1 && !job->has_gaps) trim_taps(p, &b);
    b.first_rows[0] = 0;
    for (int64_t phase = 0, done = 0; phase < job->phases; phase++) {
        dg_number_windows(&p->source, &b.box, phase, p->panel_row, b.c_rows + done);
        if (job->ends_in_tiles) dg_place_windows(&p->source, &p->result, &b.box, phase, b.end_rows + done);
        done += dg_list_windows(&p->source, &job->layout, &b.box, phase, job->staging.unit, b.rows + done);
        b.first_rows[phase + 1] = done;
    }
    return b;
}

/* Adds a chunk's share to a panel's sums. `product` has all that the phases share, and b at the panel. */
static void add_chunk(const convolution *job, const prepared_box *b, dg_product product, int64_t input,
                      int64_t inputs) {
    const conv_problem *p = &job->p;
    const char *weights = product.b;
    const int64_t at = job->packs_late ? 0 : input, depth = job->packs_late ? inputs : p->inputs;
    for (int64_t phase = 0; phase < job->phases; phase++) {
        const int64_t first_tap = job->first_taps[phase], taps = job->first_taps[phase + 1] - first_tap;
        const int64_t first_row = b->first_rows[phase];
        product.b = weights + (first_tap * depth + at * taps) * p->panel_row;
        product.rows = b->rows + first_row;
        product.c_rows = b->c_rows + first_row;
        product.end_rows = b->end_rows + first_row;
        product.terms = job->terms + first_tap * job->chunk;
        product.row_count = b->first_rows[phase + 1] - first_row;
        product.term_count = inputs * taps;
        if (product.row_count && !b->kept_taps) multiply_in_chains(p->loops, &product);
        for (int64_t i = 0; b->kept_taps && i < inputs; i++) {
            dg_product part = product;
            part.b += (i * taps + b->skipped_taps) * p->panel_row;
            part.terms += i * taps + b->skipped_taps;
            part.term_count = b->kept_taps;
            part.adds |= i > 0;
            if (i + 1 < inputs) part.ending = NULL;
            multiply_in_chains(p->loops, &part);
        }
    }
}

/* Gives the address from which the offsets of rows and terms count. */
static const char *stage_chunk(const convolution *job, const prepared_box *b, dg_planes planes) {
    const conv_problem *p = &job->p;
    if (job->is_in_place) return planes.data + dg_box_start(&p->source, &b->box);
    stage_source(p, &job->staging, b->staged, planes, &b->source);
    return b->staged;
}

/* The chunk that is staged after the one that ends at `input`. */
static dg_lookahead next_chunk(const convolution *job, const prepared_box *b, int64_t group, int64_t input,
                               int64_t steps) {
    const conv_problem *p = &job->p;
    if (input == p->inputs) input = 0, group++;
    dg_planes planes = source_planes(p, group % p->groups, input, least(job->chunk, p->inputs - input));
    return dg_look_ahead(&p->source, group < p->groups ? &b->box : &b->next, planes, steps);
}

/* The weights of a chunk and a panel, before they are packed. */
static dg_lookahead unpacked_weights(const convolution *job, int64_t group, int64_t input, int64_t output,
                                     int64_t steps) {
    const conv_problem *p = &job->p;
    const int64_t inputs = least(job->chunk, p->inputs - input), filter = p->source.taps * p->loops->item;
    const int64_t outputs = least(p->panel_lanes, outputs_of(p, group) - output);
    if (inputs < 1 || p->is_lanewise) return (dg_lookahead){0};
    const char *weight = p->weight + group * p->inputs * p->outputs * filter;
    dg_lookahead ahead = {weight + (output * p->inputs + input) * filter, 0, inputs * filter,
                          p->inputs * filter, outputs, 0};
    if (p->is_transposed)
        ahead = (dg_lookahead){weight + (input * p->outputs + output) * filter, 0, outputs * filter,
                               p->outputs * filter, inputs, 0};
    ahead.per_step = least(divide_up(divide_up(ahead.span, 64) * ahead.stretches, most(steps, 1)), 32);
    return ahead;
}

static void convolve_block(const convolution *job, const prepared_box *b, int64_t group,
                           int64_t first_panel) {
    const conv_problem *p = &job->p;
    const dg_window_loops *loops = p->loops;
    const int64_t panels = least(job->block, job->panels - first_panel), steps = tiles_of(p, b->box.count);
    const int64_t start = dg_box_start(&p->result, &b->box), filter = p->source.taps * p->panel_row;
    const char *weights =
        job->packs_late ? b->weights : job->weights + (group * job->panels + first_panel) * job->panel_bytes;
    /* One pass runs even with no inputs, for the bias. */
    for (int64_t input = 0; input == 0 || input < p->inputs; input += job->chunk) {
        const int64_t inputs = least(job->chunk, p->inputs - input), end = input + inputs;
        const char *source = stage_chunk(job, b, source_planes(p, group, input, inputs));
        dg_lookahead ahead[2] = {next_chunk(job, b, group, end, panels * steps)};
        for (int64_t i = 0; i < panels; i++) {
            const int64_t output = (first_panel + i) * p->panel_lanes;
            const int64_t outputs = least(p->panel_lanes, outputs_of(p, group) - output);
            char *sums = b->sums + (job->chunk < p->inputs ? i : 0) * job->sums_bytes;
            _Alignas(64) char bias[MOST_PANEL_ROW];
            if (input == 0) {
                const int64_t rows = job->has_gaps ? b->box.count : 1,
                              vectors = p->panel_lanes / loops->lanes;
                fill_with_bias(p, job->has_gaps ? sums : bias, rows, vectors, group, output, outputs);
            }
            const dg_planes result = result_planes(p, group, output, outputs);
            const dg_ending ending = ending_at(p, result.data + start);
            const int ends_in_tiles = end == p->inputs && job->ends_in_tiles && outputs % loops->lanes == 0;
            const int finishes = end == p->inputs && !ends_in_tiles;
            if (job->packs_late) {
                pack_inputs(job, b->weights, b->weights + inputs * filter, 0, inputs, group, input,
                            inputs, output);
                ahead[1] = i + 1 < panels
                               ? unpacked_weights(job, group, input, output + outputs, steps)
                               : unpacked_weights(job, group, end, first_panel * p->panel_lanes, steps);
            }
            if (finishes) ahead[1] = dg_look_ahead(&p->result, &b->box, result, steps);
            /* Packed weights are seldom in a near cache, so each product fetches those of the next. */
            const int64_t next = i + 1 < panels     ? (i + 1) * job->panel_bytes + input * filter
                                 : end < p->inputs ? end * filter
                                                   : panels * job->panel_bytes;
            add_chunk(job, b, (dg_product){
                .a = source,
                .b = weights + (job->packs_late ? 0 : i * job->panel_bytes),
                .c = sums,
                .b_row = p->panel_row,
                .vectors = (int)divide_up(outputs, loops->lanes),
                .is_lanewise = p->is_lanewise,
                .adds = input > 0 || job->has_gaps,
                .bias = p->bias ? bias : NULL,
                .ahead = ahead,
                .next_b = p->packings && job->phases == 1 ? weights + next : NULL,
                .ending = ends_in_tiles ? &ending : NULL,
            }, input, inputs);
            if (finishes) dg_conv_finish(p, sums, p->panel_row, b->box.count, result, &b->result);
        }
    }
}

static void convolve_items(void *context, int64_t begin, int64_t end) {
    convolution *job = context;
    char *scratch = dg_scratch(DG_SCRATCH_TASK, job->task_bytes);
    if (!scratch) {
        job->outcome = CONV_NO_MEMORY;
        return;
    }
    const int64_t per_box = job->p.groups * job->blocks;
    for (int64_t index = begin; index < end;) {
        const prepared_box b = prepare_box(job, scratch, index / per_box);
        for (int64_t rest = index % per_box; rest < per_box && index < end; rest++, index++)
            convolve_block(job, &b, rest / job->blocks, rest % job->blocks * job->block);
    }
}

/* A chunk's weights for one panel stay in the level 1 cache, and its staged channels in level 2. */
static void plan_chunks(convolution *job, int64_t phase_taps) {
    const conv_problem *p = &job->p;
    const int64_t item = p->loops->item, lanes = p->loops->lanes, room = dg_cache_bytes(2) / 4;
    const int64_t terms = least(most(dg_cache_bytes(1) / 2 / p->panel_row, MOST_TERMS / 2), MOST_TERMS);
    const int64_t positions = job->layout.positions, deepest = terms / phase_taps;
    const int64_t fitting = least(deepest, room / odd_lines(positions * item));
    const int has_rows = has_channels_last(p, &p->source) && p->inputs >= lanes;
    if ((job->is_in_place = has_rows && dg_stays_inside(&p->source))) {
        job->chunk = even_part(p->inputs, deepest);
        job->layout = dg_layout_in_place(&p->source);
        job->staging = (conv_staging){.unit = 1, .apart = item};
        return;
    }
    const int64_t step = has_rows ? lanes : 1;
    job->chunk = least(even_part(divide_up(p->inputs, step), fitting / step) * step, most(p->inputs, 1));
    job->staging = staging_for(p, positions, job->chunk, has_rows);
}

/* The sums stay in the level 2 cache. Of all this only `chunk` affects rounding, and only `block` depends on
 * the threads. */
static int plan(convolution *job) {
    const conv_problem *p = &job->p;
    const int64_t level2 = dg_cache_bytes(2);
    int64_t windows = p->is_lanewise && !has_channels_last(p, &p->result) ? MOST_BOX_WINDOWS : BOX_WINDOWS;
    int64_t phase_taps = 1;
    double residues = 1;
    for (const dg_axis *a = p->source.axes; a < p->source.axes + AXES; a++) {
        windows = least(windows * a->spread, MOST_BOX_WINDOWS * least(a->spread, 4));
        residues *= (double)a->spread;
        phase_taps *= divide_up(a->taps, a->spread);
    }
    job->boxes = dg_cut_into_boxes(&p->source, windows);
    job->panels = divide_up(p->outputs, p->panel_lanes);
    const int64_t items = job->boxes.count * p->groups * job->panels;
    if (items == 1 || items == 3) /* which threads could not share evenly */
        job->boxes = dg_cut_into_boxes(&p->source, most((job->boxes.largest.count + 1) / 2, BOX_WINDOWS / 4));
    job->packs_late = !p->packings && job->boxes.count <= FEW_BOXES;
    job->layout = dg_layout_for(&p->source, &job->boxes.largest);
    if (!job->layout.positions) return 0;
    windows = job->boxes.largest.count;
    job->phases = dg_phase_count(&p->source);
    job->has_gaps = !p->inputs || (double)job->phases < residues;
    job->ends_in_tiles = has_channels_last(p, &p->result) && !job->has_gaps;
    job->panel_bytes = odd_lines(p->inputs * p->source.taps * p->panel_row);
    plan_chunks(job, phase_taps);
    job->band = p->is_transposed ? PACKED_BAND : most(p->inputs, 1);
    job->bands = divide_up(p->inputs, job->band);
    job->sums_bytes = odd_lines((windows + p->loops->lanes) * p->panel_row);
    int64_t threads = dg_num_threads(),
            blocks = divide_up(threads > 1 ? 4 * threads : 1, job->boxes.count * p->groups);
    job->block = even_part(job->panels, least(level2 / 2 / job->sums_bytes, job->panels / blocks));
    job->blocks = divide_up(job->panels, job->block);

    job->own_weights =
        reserve(&job->task_bytes, job->packs_late ? job->chunk + 1 : 0, p->source.taps * p->panel_row);
    job->staged = reserve(&job->task_bytes, 1, job->staging.bytes);
    job->sums = reserve(&job->task_bytes, job->block, job->sums_bytes);
    job->rows = reserve(&job->task_bytes, windows, sizeof(int64_t));
    job->c_rows = reserve(&job->task_bytes, windows, sizeof(int64_t));
    job->end_rows = reserve(&job->task_bytes, windows, sizeof(int64_t));
    job->first_rows = reserve(&job->task_bytes, job->phases + 1, sizeof(int64_t));
    job->source_pieces = reserve(&job->task_bytes, job->layout.most_pieces, sizeof(dg_piece));
    job->result_pieces = reserve(&job->task_bytes, windows, sizeof(dg_piece));
    return 1;
}

/* Into `scratch`, or else once for all calls. */
static void pack_weights(convolution *job, char *scratch) {
    const conv_problem *p = &job->p;
    const int64_t panels = p->groups * job->panels, bytes = panels * job->panel_bytes;
    const int form = p->is_lanewise && p->panel_row > p->loops->vector ? PACKED_WIDE_LANES : PACKED_DIRECT;
    int is_new = 1;
    job->weights = p->packings ? packing_for(p, form, (size_t)bytes, &is_new) : scratch;
    if (!job->weights) job->outcome = CONV_NO_MEMORY;
    if (!job->weights || !is_new) return;
    if (job->bands) run_items(panels * job->bands, (double)bytes / 4, pack_panels, job);
    if (!p->packings) return;
    if (job->outcome == CONV_DONE) job->weights = dg_keep_packing(p->packings, form, job->weights);
    else free(job->weights);
}

static conv_outcome convolve_directly(const conv_problem *p) {
    convolution job = {.p = *p};
    if (!plan(&job)) return CONV_NO_MEMORY;
    const int64_t taps = p->source.taps;
    const int64_t shared_panels = p->packings || job.packs_late ? 0 : p->groups * job.panels;
    size_t bytes = 0, weights = reserve(&bytes, shared_panels, job.panel_bytes);
    size_t tables = reserve(&bytes, job.phases + 1 + taps + taps * job.chunk, sizeof(int64_t));
    char *scratch = dg_scratch(DG_SCRATCH_KERNEL, bytes);
    if (!scratch) return CONV_NO_MEMORY;
    job.first_taps = (int64_t *)(scratch + tables);
    job.tap_numbers = job.first_taps + job.phases + 1;
    job.terms = job.tap_numbers + taps;
    job.first_taps[0] = 0;
    for (int64_t phase = 0, done = 0; phase < job.phases; phase++) {
        int64_t *terms = job.terms + done * job.chunk;
        int64_t count = dg_list_taps(&p->source, &job.layout, phase, job.staging.unit, terms);
        repeat_taps(terms, count, job.chunk, job.staging.apart);
        dg_number_taps(&p->source, phase, 1, job.tap_numbers + done);
        job.first_taps[phase + 1] = done += count;
    }
    if (!job.packs_late) pack_weights(&job, scratch + weights);
    if (job.outcome == CONV_DONE)
        run_items(job.boxes.count * p->groups * job.blocks, direct_work(p), convolve_items, &job);
    return job.outcome;
}

dg_status dg_convolve(const conv_problem *p) {
    /* Winograd's method gives up on data that it would spread to other windows; see winograd_repair.h. */
    if (dg_winograd_pays(p) && dg_winograd(p) == CONV_DONE) return DG_SUCCESS;
    return convolve_directly(p) == CONV_DONE ? DG_SUCCESS : DG_OUT_OF_MEMORY;
}

static dg_status convolve(const dg_arg *args, int is_transposed) {
    const dg_array *out = args[0].array, *bias = args[3].array;
    if (!out->numel) return DG_SUCCESS;
    conv_problem p = dg_conv_problem(args[1].array, out, args[2].array, args + 4, is_transposed);
    p.bias = bias ? bias->data : NULL;
    if (args[1].array->contiguous && dg_suits_matmul(&p)) return dg_multiply_images(&p);
    if (args[1].array->contiguous && dg_suits_patches(&p)) return dg_multiply_patches(&p);
    if (args[1].array->contiguous && !dg_winograd_pays(&p) && dg_sharing_pays(&p)) return dg_share_out(&p);
    return dg_convolve(&p);
}

static dg_status conv(const dg_arg *args) { return convolve(args, 0); }
static dg_status conv_transpose(const dg_arg *args) { return convolve(args, 1); }

DG_KERNEL("conv", "tlccIIIi", DG_WIDE_FLOATS, conv)
DG_KERNEL("conv_transpose", "tlccIIIi", DG_WIDE_FLOATS, conv_transpose)
