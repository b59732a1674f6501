/* Pooling of float32 with a window in each lane, where the windows of a row are one or two elements apart.
 * Nothing is staged: a load may run past its row, and those lanes are masked. Other shapes go to pooling.c. */
#include "conv/pooling.h"
#include "simd/shuffles.h"

enum { MOST_TAPS = 256 };

typedef struct {
    const float *x;
    float *out, *divisors; /* the factors along the width, and then along the height */
    int32_t *positions;    /* NULL for means */
    int64_t elements;
    dg_axis h, w;
} line_pooling;

/* One window at a time, where a vector would leave the tensor, or has met a NaN. */
static void pool_singly(const line_pooling *job, int64_t line, int64_t window, int64_t end) {
    const dg_axis *h = &job->h, *w = &job->w;
    const int64_t y = line % h->count, top = y * h->stride - h->before;
    const float *plane = job->x + line / h->count * h->size * w->size;
    for (; window < end; window++) {
        const int64_t left = window * w->stride - w->before, to = line * w->count + window;
        int64_t winner = most(top, 0) * w->size + most(left, 0);
        float sum = 0, best = -INFINITY;
        for (int64_t row = most(top, 0); row < least(top + h->taps, h->size); row++)
            for (int64_t column = most(left, 0); column < least(left + w->taps, w->size); column++) {
                const float value = plane[row * w->size + column];
                sum += value;
                if (!(value <= best) && best == best) best = value, winner = row * w->size + column;
            }
        job->out[to] = job->positions ? best : sum / (job->divisors[w->count + y] * job->divisors[window]);
        if (job->positions) job->positions[to] = (int32_t)winner;
    }
}

/* A line is a row of windows. */
DG_INLINE void pool_lines_of(const line_pooling *shared, int64_t line, int64_t end, int is_maximum, int stride,
                             int taps) {
    const line_pooling job = *shared;
    const int64_t width = job.w.size, last_load = job.elements - taps + 1 - stride * LANES(float);
    const vf32 outside = v_splat(float, is_maximum ? -INFINITY : 0);
    for (int64_t plane = line / job.h.count * job.h.size * width, y = line % job.h.count; line < end; line++) {
        const int64_t top = y * job.h.stride - job.h.before;
        const int64_t first = most(top, 0) * width, last = (least(top + job.h.taps, job.h.size) - 1) * width;
        for (int64_t window = 0; window < job.w.count; window += LANES(float)) {
            const int64_t left = window * stride - job.w.before, lanes = least(job.w.count - window, LANES(float));
            const int64_t to = line * job.w.count + window;
            if (__builtin_expect(plane + first + left < 0 || plane + last + left > last_load, 0)) {
                pool_singly(shared, line, window, window + lanes);
                continue;
            }
            const vi32 lefts = v_iota(int32_t) * stride + (int32_t)left;
            vi32 winner = v_max(lefts, v_splat(int32_t, 0)) + (int32_t)first;
            vf32 best = outside, sum = v_splat(float, 0);
            for (int64_t row = first; row <= last; row += width)
                for (int tap = 0; tap < taps; tap++) {
                    const float *from = job.x + (plane + row + left + tap);
                    const vi32 is_inside = (vu32)(lefts + tap) < (uint32_t)width;
                    vf32 value = v_load(from), skipped;
                    if (stride == 2) v_unzip(value, v_load(from + LANES(float)), &value, &skipped);
                    value = v_select(is_inside, value, outside);
                    /* Among maxima, only a NaN makes this sum one. */
                    sum += is_maximum ? v_abs(value) : value;
                    winner = v_select(value > best, lefts + tap + (int32_t)row, winner);
                    best = v_max_or_second(value, best);
                }
            if (!is_maximum) {
                const vf32 divisors =
                    job.divisors[job.w.count + y] * v_load_partial(job.divisors + window, lanes, 1);
                v_store_partial(job.out + to, sum / divisors, lanes);
            } else if (v_any(sum != sum)) pool_singly(shared, line, window, window + lanes);
            else v_store_partial(job.out + to, best, lanes), v_store_partial(job.positions + to, winner, lanes);
        }
        if (++y == job.h.count) y = 0, plane += job.h.size * width;
    }
}

/* With a constant count of taps, their masks are made once for all rows. */
#define FOR_STRIDE(is_maximum, stride)                                            \
    (taps == 3             ? pool_lines_of(job, begin, end, is_maximum, stride, 3) \
     : taps == 2 && stride == 2 ? pool_lines_of(job, begin, end, is_maximum, 2, 2) \
                           : pool_lines_of(job, begin, end, is_maximum, stride, taps))

static void pool_lines(void *context, int64_t begin, int64_t end) {
    const line_pooling *job = context;
    const int taps = (int)job->w.taps;
    if (job->positions) job->w.stride == 1 ? FOR_STRIDE(1, 1) : FOR_STRIDE(1, 2);
    else job->w.stride == 1 ? FOR_STRIDE(0, 1) : FOR_STRIDE(0, 2);
}

static dg_status pool(const dg_array *out, const dg_array *positions, const dg_array *x, const dg_arg *settings) {
    if (!out->numel) return DG_SUCCESS;
    if (!x->contiguous) return dg_average_rows(out, x, settings);
    const dg_windows windows = pooling_windows(x, out, settings);
    const dg_axis h = windows.axes[HEIGHT], w = windows.axes[WIDTH];
    const int fills_lanes = 2 * w.count > LANES(float) || x->shape[0] * x->shape[1] < LANES(float);
    if (x->rank > 4 || w.stride > 2 || w.dilation * h.dilation > 1 || h.taps * w.taps > MOST_TAPS || !fills_lanes ||
        windows.plane > UINT32_MAX) {
        /* Where the rows of windows tile a plane, each can count as one, which fills the lanes of a few. */
        dg_array bands[2] = {*out, *x};
        const int tiles = x->rank == 4 && !positions && x->shape[0] * x->shape[1] < LANES(float) && !h.before &&
                          h.dilation == 1 && h.taps == h.stride && h.size == h.count * h.stride;
        for (dg_array *a = bands; tiles && a < bands + 2; a++)
            a->shape[1] *= h.count, a->shape[2] /= h.count, dg_make_contiguous(a);
        return dg_pool_planes(bands, positions, bands + 1, settings);
    }
    line_pooling job = {(float *)x->data, (float *)out->data, .elements = x->numel, h, w};
    if (positions) job.positions = (int32_t *)positions->data;
    else {
        float *next = job.divisors = dg_scratch(DG_SCRATCH_KERNEL, (size_t)(h.count + w.count) * sizeof(float));
        if (!next) return DG_OUT_OF_MEMORY;
        for (int axis = WIDTH; axis >= HEIGHT; axis--)
            for (int64_t window = 0; window < windows.axes[axis].count; window++)
                *next++ = (float)divisor_along(&windows, axis, window, settings);
    }
    const int64_t work = most(w.count, LANES(float)) * windows.taps;
    dg_parallel_for(out->numel / w.count, POOLING_GRAIN / work + 1, pool_lines, &job);
    return DG_SUCCESS;
}

static dg_status max_pool(const dg_arg *args) { return pool(args[0].array, args[1].array, args[2].array,
                                                            args + 3); }
static dg_status avg_pool(const dg_arg *args) { return pool(args[0].array, NULL, args[1].array, args + 2); }

DG_KERNEL("max_pool", "ttcIIII_", DG_BIT(DG_FLOAT32), max_pool)
DG_KERNEL("avg_pool", "tlIIII_if", DG_BIT(DG_FLOAT32), avg_pool)
