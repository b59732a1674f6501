/* Convolutions that are 3 x 3 with stride 1 in their last two axes, by Winograd's F(4 x 4, 3 x 3): a
 * quarter of the multiplications.
 *
 * Squares of the source and the weights are transformed to 36 points. At each point one matrix product sums
 * over the channels, and the sums are transformed back. An item of work is a box of squares and a block of
 * panels. */
#include "conv/winograd.h"

#include "conv/winograd_repair.h"
#include "conv/winograd_squares.h"
#include "matmul/gemm.h"

enum {
    BOX_SQUARES = 48,
    FEWEST_BOX_SQUARES = 12,
    MOST_BOX_SQUARES = 64,
    SLAB_BYTES = 6 << 20, /* of transformed weights, at a time */
    FEWEST_CHANNELS = 16,
    SQUARE_WORK = 300,    /* to stage and transform a vector's worth of squares, in multiply-adds */
    WEIGHT_WORK = 500,
    READING_WORK = 400,
};

static atomic_int is_allowed = 1;

void dg_allow_winograd(int allowed) { is_allowed = allowed; }

static double winograd_work(const conv_problem *p) {
    const double squares = (double)grid_of(p, p->source, SQUARE_TAPS).windows.count * (double)residues_of(p);
    const double inputs = (double)filters_of(p), lanes = (double)p->loops->lanes;
    const double vectors = (double)divide_up(p->outputs, p->loops->lanes);
    double per_square = SQUARE_POINTS * inputs * vectors + SQUARE_WORK * (inputs / lanes + vectors);
    /* Packed weights need only be read, and that goes on beside the arithmetic. */
    if (p->packings)
        return (double)p->groups * fmax(squares * per_square, READING_WORK * inputs * vectors);
    return (double)p->groups * (squares * per_square + WEIGHT_WORK * inputs * vectors);
}

int dg_winograd_pays(const conv_problem *p) {
    const dg_axis *depth = &p->source.axes[DEPTH];
    if (depth->taps > MOST_DEPTH_TAPS || depth->spread != 1) return 0;
    for (const dg_axis *a = depth + 1; a < p->source.axes + AXES; a++)
        if (a->taps != 3 || a->stride != 1 || a->dilation > MOST_DILATION || a->spread != 1) return 0;
    /* It is less accurate, so it is used only where it saves much of a long time. */
    return is_allowed && least(p->inputs, p->outputs) >= FEWEST_CHANNELS &&
           direct_work(p) > 16 * THREAD_WORK && winograd_work(p) < 0.75 * direct_work(p);
}

typedef struct {
    conv_problem p;
    square_grid source, result;
    dg_boxes boxes;
    int64_t squares;                    /* of the largest box */
    int64_t group, first_panel, panels; /* the slab */
    int64_t blocks, slabs;              /* slabs is 0 if threads share the transformed weights */
    /* Each has a matrix for each point, this many bytes apart. */
    int64_t weights_point, sources_point, sums_point;
    char *weights;
    int64_t *rows, *terms, *c_rows, *weight_rows;
    size_t own_weights, staged, sources, energies, sums, task_bytes;
    atomic_llong *repairs;
    atomic_int outcome;
} winograd;

/* A panel's energies follow the rows of its first point. */
static char *weight_energies(const winograd *job, int64_t panel) {
    return job->weights + panel * SQUARE_POINTS * job->weights_point + filters_of(&job->p) * job->p.panel_row;
}

static void transform_weights(void *context, int64_t begin, int64_t end) {
    enum { FILTERS = MOST_DEPTH_TAPS, TAPS = FILTER_TAPS };
    const winograd *job = context;
    const conv_problem *p = &job->p;
    const int64_t vector = p->loops->vector, row = p->panel_row, order = p->is_transposed ? -1 : 1;
    const int64_t depth = p->source.axes[DEPTH].taps, chunk = FILTERS / depth;
    _Alignas(64) char filters[FILTERS * TAPS * MOST_PANEL_ROW];
    int64_t offsets[FILTERS];
    count_up(offsets, FILTERS, TAPS * row);
    for (int64_t panel = begin; panel < end; panel++) {
        const int64_t output = (job->first_panel + panel) * p->panel_lanes;
        const int64_t outputs = least(p->panel_lanes, p->outputs - output);
        memset(weight_energies(job, panel), 0, (size_t)row);
        for (int64_t input = 0; input < p->inputs; input += chunk) {
            const int64_t inputs = least(chunk, p->inputs - input);
            dg_conv_read_weights(p, filters, row, job->group, input, inputs, output, outputs);
            for (int64_t j = 0; j * p->loops->lanes < outputs; j++)
                p->loops->transform[WINOGRAD_WEIGHT](&(dg_squares){
                    .from = filters + (order < 0 ? (TAPS - 1) * row : 0) + j * vector,
                    .to = job->weights + panel * SQUARE_POINTS * job->weights_point + j * vector,
                    .from_squares = offsets,
                    .to_squares = job->weight_rows + input * depth,
                    .count = inputs * depth,
                    .from_row = order * 3 * row,
                    .from_column = order * row,
                    .to_row = SQUARE_TAPS * job->weights_point,
                    .to_column = job->weights_point,
                    .lane_energies = weight_energies(job, panel) + j * vector,
                });
        }
    }
}

static void transform_sources(const winograd *job, char *scratch, const dg_box *box) {
    const conv_problem *p = &job->p;
    const int64_t depth = p->source.axes[DEPTH].taps;
    memset(scratch + job->energies, 0, (size_t)(job->squares * p->loops->item));
    for (int64_t tap = 0; tap < depth; tap++) {
        const int64_t read = p->is_transposed ? depth - 1 - tap : tap;
        const staged_squares s =
            dg_find_squares(p, &job->source, scratch, job->staged, box, read, p->loops->vector, 1);
        for (int64_t input = 0; input < p->inputs; input += p->loops->lanes)
            dg_transform_planes(p, WINOGRAD_SOURCE, &s,
                                source_planes(p, job->group, input, p->inputs - input),
                                job->sources_point, (dg_squares){
                .to = scratch + job->sources + job->terms[input * depth + tap],
                .to_squares = job->rows,
                .square_energies = scratch + job->energies,
            });
    }
}

/* The squares of a box, for one vector of outputs. */
typedef struct {
    const winograd *job;
    const dg_box *box;
    int64_t output;
} result_squares;

static int repair_result(const dg_squares *squares, int64_t square, int row, int column, uint32_t lanes,
                         __attribute__((unused)) const void *enough, char *to) {
    const result_squares *at = squares->context;
    const conv_problem *p = &at->job->p;
    const int64_t within[AXES] = {0, 0, row, column};
    int64_t window[AXES];
    for (int axis = WIDTH; axis >= BATCH; square /= at->box->extent[axis--])
        window[axis] = at->box->first[axis] + square % at->box->extent[axis];
    for (int axis = WIDTH; axis >= HEIGHT; square /= p->source.axes[axis--].dilation) {
        const int64_t dilation = p->source.axes[axis].dilation;
        window[axis] = (window[axis] * SQUARE_SIDE + within[axis]) * dilation + square % dilation;
    }
    const int64_t item = p->loops->item, filter = p->source.taps * item, group = at->job->group;
    const int64_t output_step = p->is_transposed ? filter : p->inputs * filter;
    int64_t tap_step = p->is_transposed ? -item : item;
    /* The channels take the place of the batch. */
    dg_terms terms = {
        .source = source_planes(p, group, 0, p->inputs).data + window[BATCH] * p->source.axes[BATCH].step,
        .factors = p->weight + group * p->inputs * p->outputs * filter + at->output * output_step +
                   (p->is_transposed ? filter - item : 0),
        .counts[BATCH] = p->inputs,
        .source_steps[BATCH] = p->source.plane,
        .factor_steps[BATCH] = p->is_transposed ? p->outputs * filter : filter,
    };
    for (int axis = WIDTH; axis > BATCH; tap_step *= 3, axis--) {
        const dg_axis *a = &p->source.axes[axis];
        align_terms(&terms, p, axis, 0, a->taps, a->dilation, window[axis] * a->stride, tap_step);
    }
    double sums[MOST_LANES] = {0};
    const int64_t work = dg_add_terms(p, terms, lanes, output_step, sums);
    dg_store_sums(p, to, lanes, sums, squares->bias);
    return repairs_pay(p, at->job->repairs, work);
}

/* How many of a square's rows or columns lie in the image. */
static int64_t used_along(const conv_problem *p, int axis, int64_t window, int64_t residue) {
    const int64_t all = divide_up(p->result.axes[axis].size - residue, p->source.axes[axis].dilation);
    return least(most(all - window * SQUARE_SIDE, 0), SQUARE_SIDE);
}

static void mark_unused(const conv_problem *p, const dg_box *box, uint16_t *unused) {
    const int64_t height = box->extent[HEIGHT], width = box->extent[WIDTH];
    const int64_t wide = p->source.axes[WIDTH].dilation;
    for (int64_t residue = 0; residue < residues_of(p); residue++, unused += box->count) {
        for (int64_t h = 0; h < height; h++) {
            const int64_t rows = used_along(p, HEIGHT, box->first[HEIGHT] + h, residue / wide);
            for (int64_t w = 0; w < width; w++) {
                const unsigned row = (1u << used_along(p, WIDTH, box->first[WIDTH] + w, residue % wide)) - 1;
                unused[h * width + w] = (uint16_t)~(row * (0x1111u >> SQUARE_SIDE * (SQUARE_SIDE - rows)));
            }
        }
        for (int64_t i = height * width; i < box->count; i++) unused[i] = unused[i - height * width];
    }
}

static int convolve_box(const winograd *job, char *scratch, const dg_box *box, const dg_box *next,
                        int64_t first_panel, int64_t end_panel) {
    const conv_problem *p = &job->p;
    const dg_window_loops *loops = p->loops;
    const int64_t lanes = loops->lanes, vector = loops->vector;
    char *sums = scratch + job->sums;
    const staged_squares s = dg_find_squares(p, &job->result, scratch, job->staged, box, 0, p->panel_row, 0);
    const dg_windows newest = at_depth_tap(&job->source, p->source.axes[DEPTH].taps - 1);
    const int64_t steps = SQUARE_POINTS * tiles_of(p, s.count);
    dg_lookahead ahead[2] = {0};
    uint16_t unused[MOST_BOX_SQUARES];
    mark_unused(p, box, unused);
    for (int64_t panel = first_panel; panel < end_panel; panel++) {
        const int64_t output = (job->first_panel + panel) * p->panel_lanes;
        const dg_planes result =
            result_planes(p, job->group, output, least(p->panel_lanes, p->outputs - output));
        const int vectors = (int)divide_up(result.count, lanes);
        ahead[0] = dg_look_ahead(&job->result.windows, box, result, steps);
        if (panel + 1 == end_panel)
            ahead[1] = dg_look_ahead(&newest, next, source_planes(p, job->group, 0, p->inputs), steps);
        const char *weights = job->weights + panel * SQUARE_POINTS * job->weights_point;
        dg_product product = {
            .rows = job->rows,
            .terms = job->terms,
            .c_rows = job->c_rows,
            .row_count = s.count,
            .term_count = filters_of(p),
            .b_row = p->panel_row,
            .vectors = vectors,
            .ahead = ahead,
        };
        for (int64_t point = 0; point < SQUARE_POINTS; point++, weights += job->weights_point) {
            product.a = scratch + job->sources + point * job->sources_point;
            product.b = weights;
            product.c = sums + point * job->sums_point;
            product.next_b = weights + job->weights_point;
            multiply_in_chains(loops, &product);
        }
        _Alignas(64) char bias[MOST_PANEL_ROW];
        fill_with_bias(p, bias, 1, vectors, job->group, output, result.count);
        for (int j = 0; j < vectors; j++) {
            if (!loops->transform[WINOGRAD_RESULT](&(dg_squares){
                .from = sums + j * vector,
                .to = s.staged + j * vector,
                .from_squares = job->c_rows,
                .to_squares = s.offsets,
                .count = s.count,
                .from_row = SQUARE_TAPS * job->sums_point,
                .from_column = job->sums_point,
                .to_row = s.row,
                .to_column = s.column,
                .bias = bias + j * vector,
                .repair = repair_result,
                .context = &(result_squares){job, box, output + j * lanes},
                .unused = unused,
                .square_energies = scratch + job->energies,
                .lane_energies = weight_energies(job, panel) + j * vector,
                .terms = filters_of(p),
            }))
                return 0;
        }
        dg_conv_finish(p, s.staged, p->panel_row, job->result.layout.positions, result, &s.pieces);
    }
    return 1;
}

static void convolve_boxes(void *context, int64_t begin, int64_t end) {
    winograd *job = context;
    char *scratch = dg_scratch(DG_SCRATCH_TASK, job->task_bytes);
    if (!scratch) job->outcome = CONV_NO_MEMORY;
    for (int64_t count; begin < end && job->outcome == CONV_DONE; begin += count) {
        const int64_t index = begin / job->blocks, block = begin % job->blocks;
        count = least(end - begin, job->blocks - block);
        dg_box box = dg_box_at(&job->source.windows, &job->boxes, index);
        dg_box next = dg_box_at(&job->source.windows, &job->boxes, least(index + 1, job->boxes.count - 1));
        transform_sources(job, scratch, &box);
        if (!convolve_box(job, scratch, &box, &next, job->panels * block / job->blocks,
                          job->panels * (block + count) / job->blocks))
            job->outcome = CONV_INACCURATE;
    }
}

/* An item of work is a slab, whose weights this thread transforms for itself, and all the boxes. */
static void convolve_slabs(void *context, int64_t begin, int64_t end) {
    winograd *shared = context, job = *shared;
    char *scratch = dg_scratch(DG_SCRATCH_TASK, job.task_bytes);
    if (!scratch) shared->outcome = CONV_NO_MEMORY;
    const int64_t panels = divide_up(job.p.outputs, job.p.panel_lanes);
    for (int64_t slab = begin; slab < end && shared->outcome == CONV_DONE; slab++) {
        job.weights = scratch + job.own_weights;
        job.first_panel = panels * slab / job.slabs;
        job.panels = panels * (slab + 1) / job.slabs - job.first_panel;
        transform_weights(&job, 0, job.panels);
        for (int64_t index = 0; index < job.boxes.count; index++) {
            const dg_box box = dg_box_at(&job.source.windows, &job.boxes, index);
            if (job.boxes.count > 1 || slab == begin) transform_sources(&job, scratch, &box);
            if (!convolve_box(&job, scratch, &box, &box, 0, job.panels)) shared->outcome = CONV_INACCURATE;
        }
    }
}

static int64_t strip_bytes(const conv_problem *p) {
    return p->source.axes[DEPTH].taps * divide_up(p->inputs, p->loops->lanes) * GEMM_TILE_ROWS *
        p->loops->vector;
}

/* Neither boxes nor slabs affect rounding. */
static void plan(winograd *job) {
    const conv_problem *p = &job->p;
    job->source = grid_of(p, p->source, SQUARE_TAPS);
    job->result = grid_of(p, p->result, SQUARE_SIDE);
    const int64_t residues = residues_of(p), all = job->source.windows.count * residues;
    const int64_t threads = dg_num_threads(), share = divide_up(all, threads);
    /* Each box reads all the weights. Where they outweigh the source, threads take panels instead. */
    const int by_panels = p->outputs >= all;
    const int64_t most_bytes =
        MOST_BOX_SQUARES * SQUARE_POINTS * (filters_of(p) * p->loops->item + p->panel_row);
    const int64_t room = most_bytes < dg_cache_bytes(2) * 2 / 3 ? MOST_BOX_SQUARES : BOX_SQUARES;
    const int64_t even_box = most(even_part(share, room), FEWEST_BOX_SQUARES);
    const int64_t windows = (by_panels ? MOST_BOX_SQUARES : even_box) / residues;
    job->boxes = dg_cut_into_boxes(&job->source.windows, most(windows, 1));
    const int64_t panels = divide_up(p->outputs, p->panel_lanes);
    job->blocks = by_panels && job->boxes.count % threads ? least(threads, panels) : 1;
    lay_out_grid(p, &job->source, &job->boxes.largest, &job->task_bytes);
    lay_out_grid(p, &job->result, &job->boxes.largest, &job->task_bytes);
    const int64_t squares = job->squares = job->boxes.largest.count * residues;
    job->weights_point = odd_lines((filters_of(p) + 1) * p->panel_row);
    job->sources_point = odd_lines(divide_up(squares, GEMM_TILE_ROWS) * strip_bytes(p));
    job->sums_point = odd_lines(squares * p->panel_row);

    if (by_panels && !p->packings) {
        /* The sources of a lone box serve from slab to slab, which can then be as small as a panel. */
        const int64_t panel_bytes = SQUARE_POINTS * job->weights_point;
        const int64_t widest = job->boxes.count == 1 ? 1 : most(SLAB_BYTES / 2 / panel_bytes, 1);
        job->slabs = least(divide_up(panels, widest * threads) * threads, panels);
        job->own_weights = reserve(&job->task_bytes, divide_up(panels, job->slabs), panel_bytes);
    }
    job->staged = reserve(&job->task_bytes, job->source.layout.positions + p->loops->lanes, p->panel_row);
    job->sources = reserve(&job->task_bytes, SQUARE_POINTS, job->sources_point);
    job->energies = reserve(&job->task_bytes, squares, p->loops->item);
    job->sums = reserve(&job->task_bytes, SQUARE_POINTS, job->sums_point);
}

/* Transformed sources lie in the order in which tiles read them: by strip, vector, tap and square. */
static void list_offsets(winograd *job, int64_t *tables) {
    const conv_problem *p = &job->p;
    const int64_t squares = job->squares, lanes = p->loops->lanes, vector = p->loops->vector;
    const int64_t strip = strip_bytes(p), depth = p->source.axes[DEPTH].taps;
    job->rows = tables;
    job->c_rows = job->rows + squares;
    job->terms = job->c_rows + squares;
    job->weight_rows = job->terms + filters_of(p);
    for (int64_t i = 0; i < squares; i++)
        job->rows[i] = i / GEMM_TILE_ROWS * strip + i % GEMM_TILE_ROWS * vector;
    for (int64_t k = 0; k < p->inputs; k++)
        for (int64_t tap = 0; tap < depth; tap++)
            job->terms[k * depth + tap] =
                (k / lanes * depth + tap) * GEMM_TILE_ROWS * vector + k % lanes * p->loops->item;
    count_up(job->c_rows, squares, p->panel_row);
    count_up(job->weight_rows, filters_of(p), p->panel_row);
}

static double slab_vectors(const winograd *job) {
    return (double)(job->panels * filters_of(&job->p) * job->p.panel_lanes / job->p.loops->lanes);
}

static void transform_slab(winograd *job) {
    run_items(job->panels, slab_vectors(job) * WEIGHT_WORK, transform_weights, job);
}

/* The transformed weights of all groups, made once for all calls. */
static char *packed_weights(winograd *job, int64_t panels) {
    const conv_problem *p = &job->p;
    const int64_t group_bytes = panels * SQUARE_POINTS * job->weights_point;
    int is_new;
    char *packed = packing_for(p, PACKED_WINOGRAD, (size_t)(p->groups * group_bytes), &is_new);
    if (!packed || !is_new) return packed;
    for (job->group = 0, job->panels = panels; job->group < p->groups; job->group++) {
        job->weights = packed + job->group * group_bytes;
        transform_slab(job);
    }
    return dg_keep_packing(p->packings, PACKED_WINOGRAD, packed);
}

conv_outcome dg_winograd(const conv_problem *p) {
    atomic_llong repairs = 0;
    winograd job = {.p = *p, .repairs = &repairs};
    plan(&job);
    const int64_t panels = divide_up(p->outputs, p->panel_lanes),
                  panel_bytes = SQUARE_POINTS * job.weights_point;
    const int64_t slab = p->packings ? panels : even_part(panels, SLAB_BYTES / panel_bytes);
    size_t bytes = 0, weights = reserve(&bytes, p->packings || job.slabs ? 0 : slab, panel_bytes);
    size_t tables = reserve(&bytes, 2 * (job.squares + filters_of(p)), sizeof(int64_t));
    char *scratch = dg_scratch(DG_SCRATCH_KERNEL, bytes);
    if (!scratch) return CONV_NO_MEMORY;
    list_offsets(&job, (int64_t *)(scratch + tables));
    char *packed = p->packings ? packed_weights(&job, panels) : NULL;
    if (p->packings && !packed) return CONV_NO_MEMORY;
    for (job.group = 0; job.group < p->groups; job.group++) {
        if (job.slabs) {
            run_items(job.slabs, winograd_work(p) / (double)p->groups, convolve_slabs, &job);
            continue;
        }
        job.weights = packed ? packed + job.group * panels * panel_bytes : scratch + weights;
        for (job.first_panel = 0; job.first_panel < panels && job.outcome == CONV_DONE;
             job.first_panel += slab) {
            job.panels = least(slab, panels - job.first_panel);
            if (!packed) transform_slab(&job);
            const double squares = (double)(job.boxes.count * job.squares);
            run_items(job.boxes.count * job.blocks, slab_vectors(&job) * SQUARE_POINTS * squares,
                      convolve_boxes, &job);
        }
    }
    return job.outcome;
}
