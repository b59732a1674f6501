/* Pooling without positions, on channels that come last. Nothing is staged, and an item of work is a row of
 * windows: those of them that have the same taps in the source are pooled together. */
#include "conv/pooling.h"
#include "elementwise/map.h"

typedef struct {
    const dg_window_loops *loops;
    const dg_array *x, *out;
    const dg_arg *settings;
    dg_windows windows;
    int is_maximum;
    int64_t channels, most_taps;
    atomic_int out_of_memory;
} row_pooling;

/* Lists the taps of a window that fall in the source, and gives their number. */
static int64_t list_inner_taps(const dg_windows *windows, const int64_t *window, int64_t *taps) {
    int64_t count = 1;
    taps[0] = 0;
    for (int axis = WIDTH; axis >= BATCH; axis--) {
        const dg_axis *a = &windows->axes[axis];
        const int64_t first = taps_before(a, window[axis], 0), end = taps_before(a, window[axis], a->size);
        for (int64_t tap = end - 1; tap >= first; tap--)
            for (int64_t i = 0; i < count; i++)
                taps[(tap - first) * count + i] =
                    taps[i] + (window[axis] * a->stride + tap * a->dilation - a->before) * a->step;
        count *= end - first;
    }
    return count;
}

static void pool_rows(void *context, int64_t begin, int64_t end) {
    row_pooling *job = context;
    const dg_axis *d = &job->windows.axes[DEPTH], *h = d + 1, *w = d + 2;
    const int64_t position = job->channels * job->loops->item;
    /* The windows that lie wholly in the source. */
    const int64_t inner = divide_up(w->before, w->stride);
    const int64_t outer =
        least(divide_up(w->size + w->before - (w->taps - 1) * w->dilation, w->stride), w->count);
    int64_t *taps = dg_scratch(DG_SCRATCH_TASK, (size_t)job->most_taps * sizeof *taps);
    if (!taps) job->out_of_memory = 1;
    for (int64_t row = begin; taps && row < end; row++) {
        int64_t window[AXES] = {row / h->count / d->count, row / h->count % d->count, row % h->count, 0};
        for (int64_t count; window[WIDTH] < w->count; window[WIDTH] += count) {
            count = window[WIDTH] == inner ? most(outer - inner, 1) : 1;
            double divisor = !job->is_maximum;
            for (int axis = DEPTH; axis < AXES && !job->is_maximum; axis++)
                divisor *= divisor_along(&job->windows, axis, window[axis], job->settings);
            job->loops->pool_row(&(dg_row_pooling){
                .from = job->x->data,
                .to = job->out->data + (row * w->count + window[WIDTH]) * position,
                .taps = taps,
                .tap_count = list_inner_taps(&job->windows, window, taps),
                .window_count = count,
                .pitch = w->count > 1 ? w->stride * w->step : 0,
                .channels = job->channels,
                .divisor = divisor,
            });
        }
    }
}

static dg_status pool(const dg_array *out, const dg_array *x, const dg_arg *settings, int is_maximum) {
    if (!out->numel) return DG_SUCCESS;
    row_pooling job = {dg_window_loops_for(x->dtype), x, out, settings, windows_within(x, out, settings),
                       .is_maximum = is_maximum, .channels = x->shape[1], .most_taps = 1};
    for (int axis = 0; axis < AXES; axis++)
        job.most_taps *= least(job.windows.axes[axis].taps, job.windows.axes[axis].size);
    const int64_t across = job.windows.axes[WIDTH].count;
    const double work = (double)across * (double)job.most_taps * (double)most(job.channels, job.loops->lanes);
    dg_parallel_for(job.windows.count / across, (int64_t)(POOLING_GRAIN / work) + 1, pool_rows, &job);
    return job.out_of_memory ? DG_OUT_OF_MEMORY : DG_SUCCESS;
}

dg_status dg_average_rows(const dg_array *out, const dg_array *x, const dg_arg *settings) {
    dg_array rows = *out;
    rows.data = dg_scratch(DG_SCRATCH_KERNEL, (size_t)(out->numel * dg_itemsize(out->dtype)));
    if (!rows.data) return DG_OUT_OF_MEMORY;
    for (int axis = 2; axis < rows.rank; axis++) rows.strides[axis] *= rows.shape[1];
    rows.strides[1] = 1;
    dg_update_layout(&rows);
    const dg_status status = pool(&rows, x, settings, 0);
    dg_copy(out, &rows);
    return status;
}

static dg_status pool_channels_last(const dg_arg *args) {
    const dg_array out = dg_channels_second(args[0].array), x = dg_channels_second(args[1].array);
    return pool(&out, &x, args + 2, args[9].integer != 0);
}
DG_KERNEL("pool_channels_last", "tcIIII_ifi", DG_WIDE_FLOATS, pool_channels_last)
