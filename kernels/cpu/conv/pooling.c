/* Maximum and average pooling. An item of work is a box of windows in a vector's worth of planes. */
#include "conv/pooling.h"

#include <math.h>

enum { BOX_POSITIONS = 1024, FEWEST_BOX_WINDOWS = 64 };

typedef struct {
    const dg_window_loops *loops;
    const dg_array *x, *out, *positions; /* positions is NULL for means */
    const dg_arg *settings;
    dg_windows source, result;
    dg_boxes boxes;
    dg_layout layout;
    int64_t planes, blocks;
    int64_t *taps, *tap_positions, *labels;
    size_t staged, values, winners, tables, source_pieces, result_pieces, task_bytes;
    atomic_int out_of_memory;
} pooling;

/* For each window of a box: its divisor, or else its first tap in the source and the position of its tap 0.
 */
static void describe_windows(const pooling *job, const dg_box *box, double *divisors, int64_t *firsts,
                             int64_t *bases) {
    const dg_axis *d = &job->source.axes[DEPTH], *h = d + 1, *w = d + 2;
    for (int64_t z = box->first[DEPTH]; z < box->first[DEPTH] + box->extent[DEPTH]; z++) {
        for (int64_t y = box->first[HEIGHT]; y < box->first[HEIGHT] + box->extent[HEIGHT]; y++) {
            const int64_t left = box->first[WIDTH], right = left + box->extent[WIDTH];
            if (!job->positions) {
                double outer = divisor_along(&job->source, DEPTH, z, job->settings) *
                               divisor_along(&job->source, HEIGHT, y, job->settings);
                for (int64_t x = left; x < right; x++)
                    *divisors++ = outer * divisor_along(&job->source, WIDTH, x, job->settings);
                continue;
            }
            const int64_t first = (taps_before(d, z, 0) * h->taps + taps_before(h, y, 0)) * w->taps;
            const int64_t base =
                ((z * d->stride - d->before) * h->size + y * h->stride - h->before) * w->size;
            for (int64_t x = left; x < right; x++) {
                *firsts++ = first + taps_before(w, x, 0);
                *bases++ = base + x * w->stride - w->before;
            }
        }
    }
}

/* Where a position is not as wide as a lane, lanes hold the numbers of taps, which are resolved here. */
static void write_positions(const pooling *job, const char *winners, const int64_t *bases, int64_t plane,
                            int64_t planes, const dg_pieces *pieces) {
    const int64_t item = job->loops->item, lanes = job->loops->lanes;
    for (int64_t lane = 0; lane < planes; lane++) {
        for (const dg_piece *piece = pieces->items; piece < pieces->items + pieces->count; piece++) {
            int64_t to = (plane + lane) * job->result.count + piece->source / item;
            for (int64_t i = piece->staged; i < piece->staged + piece->count; i++, to++) {
                int64_t at = i * lanes + lane;
                int64_t tap = item == 4 ? ((const int32_t *)winners)[at] : ((const int64_t *)winners)[at];
                int64_t position = bases[i] + job->tap_positions[tap];
                if (job->positions->dtype == DG_INT32)
                    ((int32_t *)job->positions->data)[to] = (int32_t)position;
                else ((int64_t *)job->positions->data)[to] = position;
            }
        }
    }
}

static void fill_padding(const pooling *job, char *staged) {
    union {
        float narrow[16];
        double wide[8];
    } lowest;
    for (int lane = 0; lane < job->loops->lanes; lane++) {
        if (job->x->dtype == DG_FLOAT32) lowest.narrow[lane] = -INFINITY;
        else lowest.wide[lane] = -INFINITY;
    }
    job->loops->fill(staged, job->layout.positions, 1, (char *)&lowest,
                     job->positions ? job->loops->lanes : 0);
}

static void pool_box(const pooling *job, char *scratch, int64_t index, int64_t first_block,
                     int64_t end_block) {
    const dg_window_loops *loops = job->loops;
    const dg_box box = dg_box_at(&job->source, &job->boxes, index);
    const dg_layout dense = dg_layout_for(&job->result, &box);
    dg_pieces source =
        dg_find_pieces(&job->source, &job->layout, &box, (dg_piece *)(scratch + job->source_pieces));
    dg_pieces result = dg_find_pieces(&job->result, &dense, &box, (dg_piece *)(scratch + job->result_pieces));
    int64_t *windows = (int64_t *)(scratch + job->tables), *firsts = windows + box.count;
    int64_t *bases = firsts + box.count, *zeros = bases + box.count;
    double *divisors = (double *)firsts;
    dg_list_windows(&job->source, &job->layout, &box, 0, loops->vector, windows);
    describe_windows(job, &box, divisors, firsts, bases);
    const int by_tap = job->labels != job->tap_positions;
    if (by_tap) memset(zeros, 0, (size_t)box.count * sizeof *zeros);
    char *staged = scratch + job->staged;
    if (source.has_padding) fill_padding(job, staged);
    const dg_pooling task = {
        .staged = staged,
        .values = scratch + job->values,
        .winners = scratch + job->winners,
        .windows = windows,
        .taps = job->taps,
        .window_count = box.count,
        .tap_count = job->source.taps,
        .divisors = divisors,
        .labels = job->labels,
        .firsts = firsts,
        .bases = by_tap ? zeros : bases,
    };
    for (int64_t plane = first_block * loops->lanes; plane < end_block * loops->lanes;
         plane += loops->lanes) {
        const int64_t planes = least(loops->lanes, job->planes - plane), apart = job->result.plane;
        dg_planes from = {job->x->data + plane * job->source.plane, job->source.plane, planes};
        loops->interleave(staged, loops->vector, from, &source);
        (job->positions ? loops->maxima : loops->means)(&task);
        loops->deinterleave(task.values, loops->vector,
                            (dg_planes){job->out->data + plane * apart, apart, planes}, &result);
        if (by_tap) {
            write_positions(job, task.winners, bases, plane, planes, &result);
        } else if (job->positions) {
            dg_planes to = {job->positions->data + plane * apart, apart, planes};
            loops->deinterleave(task.winners, loops->vector, to, &result);
        }
    }
}

static void pool_items(void *context, int64_t begin, int64_t end) {
    pooling *job = context;
    char *scratch = dg_scratch(DG_SCRATCH_TASK, job->task_bytes);
    if (!scratch) job->out_of_memory = 1;
    for (int64_t count; scratch && begin < end; begin += count) {
        const int64_t block = begin % job->blocks;
        count = least(end - begin, job->blocks - block);
        pool_box(job, scratch, begin / job->blocks, block, block + count);
    }
}

/* Each tap's staged offset, and its position in a plane relative to tap 0. */
static int list_taps(pooling *job) {
    const int64_t taps = job->source.taps;
    job->taps = dg_scratch(DG_SCRATCH_KERNEL, 3 * (size_t)taps * sizeof(int64_t));
    if (!job->taps) return 0;
    job->labels = job->tap_positions = job->taps + taps;
    dg_list_taps(&job->source, &job->layout, 0, job->loops->vector, job->taps);
    if (!job->positions) return 1;
    dg_layout plane = {0};
    for (int axis = 0; axis < AXES; axis++) plane.step[axis] = job->source.axes[axis].step / job->loops->item;
    dg_list_taps(&job->source, &plane, 0, 1, job->tap_positions);
    if (dg_itemsize(job->positions->dtype) != job->loops->item)
        dg_number_taps(&job->source, 0, 1, job->labels = job->tap_positions + taps);
    return 1;
}

dg_status dg_pool_planes(const dg_array *out, const dg_array *positions, const dg_array *x,
                         const dg_arg *settings) {
    if (!out->numel) return DG_SUCCESS;
    const dg_array image = as_one_image(out);
    pooling job = {dg_window_loops_for(x->dtype),
                   x,
                   out,
                   positions,
                   settings,
                   pooling_windows(x, out, settings),
                   dg_single_positions(&image),
                   .planes = image.shape[1]};
    int64_t windows = BOX_POSITIONS;
    for (int axis = 0; axis < AXES; axis++)
        windows /= least(job.source.axes[axis].stride, job.source.axes[axis].taps);
    job.boxes = dg_cut_into_boxes(&job.source, most(windows, FEWEST_BOX_WINDOWS));
    job.layout = dg_layout_for(&job.source, &job.boxes.largest);
    if (!job.layout.positions || job.source.taps > INT32_MAX || !list_taps(&job)) return DG_OUT_OF_MEMORY;
    windows = job.boxes.largest.count;
    const int64_t lanes = job.loops->lanes, vector = job.loops->vector;
    job.blocks = divide_up(job.planes, lanes);
    job.staged = reserve(&job.task_bytes, job.layout.positions, vector);
    job.values = reserve(&job.task_bytes, windows + lanes, vector);
    job.winners = reserve(&job.task_bytes, windows + lanes, vector);
    job.tables = reserve(&job.task_bytes, 4 * windows, sizeof(int64_t));
    job.source_pieces = reserve(&job.task_bytes, job.layout.most_pieces, sizeof(dg_piece));
    job.result_pieces = reserve(&job.task_bytes, windows, sizeof(dg_piece));
    const int64_t grain = 4 * POOLING_GRAIN / (windows * job.source.taps * lanes) + 1;
    dg_parallel_for(job.boxes.count * job.blocks, grain, pool_items, &job);
    return job.out_of_memory ? DG_OUT_OF_MEMORY : DG_SUCCESS;
}

static dg_status max_pool(const dg_arg *args) {
    return dg_pool_planes(args[0].array, args[1].array, args[2].array, args + 3);
}
static dg_status avg_pool(const dg_arg *args) { return dg_pool_planes(args[0].array, NULL, args[1].array, args + 2); }

DG_KERNEL("max_pool", "ttcIIII_", DG_BIT(DG_FLOAT64), max_pool)
DG_KERNEL("avg_pool", "tcIIII_if", DG_BIT(DG_FLOAT64), avg_pool)
