/* Gradients of pooling. One thread does a whole plane, so overlapping windows add up in a fixed order. */
#include "pooling.h"

typedef struct {
    const dg_array *out, *g, *positions;
    int64_t size, count; /* elements in a plane of out, and of g */
    dg_windows windows;
    const dg_arg *settings;
    atomic_int failed;
    _Atomic int64_t bad_position;
} pooling_grad;

#define MAX_POOL_GRAD(name, T, I)                                                  \
    static void name(void *context, int64_t begin, int64_t end) {                  \
        pooling_grad *job = context;                                               \
        const int64_t size = job->size, count = job->count;                        \
        for (int64_t plane = begin; plane < end; plane++) {                        \
            T *out = (T *)job->out->data + plane * size;                           \
            const T *g = (const T *)job->g->data + plane * count;                  \
            const I *positions = (const I *)job->positions->data + plane * count;  \
            if (size) memset(out, 0, (size_t)size * sizeof(T));                    \
            for (int64_t i = 0; i < count; i++) {                                  \
                if ((uint64_t)(int64_t)positions[i] >= (uint64_t)size) {           \
                    job->bad_position = positions[i];                              \
                    job->failed = 1;                                               \
                    return;                                                        \
                }                                                                  \
                out[positions[i]] += g[i];                                         \
            }                                                                      \
        }                                                                          \
    }
MAX_POOL_GRAD(route_f32_i32, float, int32_t)
MAX_POOL_GRAD(route_f32_i64, float, int64_t)
MAX_POOL_GRAD(route_f64_i32, double, int32_t)
MAX_POOL_GRAD(route_f64_i64, double, int64_t)

/* A row of g is divided once, and then added along each row of taps, a tap at a time. */
#define AVG_POOL_GRAD(name, T)                                                                              \
    static void name##_along_row(T *out, const T *shares, const dg_axis *w, const int64_t *ranges) {        \
        for (int64_t tap = 0, stride = w->stride; tap < w->taps; tap++) {                                   \
            const int64_t low = ranges[2 * tap], high = ranges[2 * tap + 1];                                \
            const int64_t start = tap * w->dilation - w->before;                                            \
            if (stride == 1)                                                                                \
                for (int64_t x = low; x < high; x++) out[start + x] += shares[x];                           \
            else                                                                                            \
                for (int64_t x = low; x < high; x++) out[start + x * stride] += shares[x];                  \
        }                                                                                                   \
    }                                                                                                       \
    static void name(void *context, int64_t begin, int64_t end) {                                           \
        pooling_grad *job = context;                                                                        \
        const dg_axis *d = &job->windows.axes[DEPTH], *h = d + 1, *w = d + 2;                               \
        int64_t *ranges = dg_scratch(DG_SCRATCH_TASK, (size_t)(w->taps + w->count) * 16);                   \
        if (!ranges) {                                                                                      \
            job->failed = 1;                                                                                \
            return;                                                                                         \
        }                                                                                                   \
        list_ranges(w, ranges);                                                                             \
        T *divisors = (T *)(ranges + 2 * w->taps), *shares = divisors + w->count;                           \
        for (int64_t x = 0; x < w->count; x++)                                                              \
            divisors[x] = (T)divisor_along(&job->windows, WIDTH, x, job->settings);                         \
        const T *g = (const T *)job->g->data + begin * job->count;                                          \
        for (int64_t plane = begin; plane < end; plane++) {                                                 \
            T *out = (T *)job->out->data + plane * job->size;                                               \
            memset(out, 0, (size_t)job->size * sizeof(T));                                                  \
            for (int64_t z = 0; z < d->count; z++) {                                                        \
                for (int64_t y = 0; y < h->count; y++, g += w->count) {                                     \
                    const T outer = (T)(divisor_along(&job->windows, DEPTH, z, job->settings) *             \
                                        divisor_along(&job->windows, HEIGHT, y, job->settings));            \
                    for (int64_t x = 0; x < w->count; x++) shares[x] = g[x] / (outer * divisors[x]);        \
                    EACH_READ(layer, d, z) EACH_READ(row, h, y)                                             \
                        name##_along_row(out + (layer * h->size + row) * w->size, shares, w, ranges);       \
                }                                                                                           \
            }                                                                                               \
        }                                                                                                   \
    }

#define EACH_READ(at, a, window)                                                                   \
    for (int64_t start = window * a->stride - a->before,                                           \
                 at = start + taps_before(a, window, 0) * a->dilation,                             \
                 stop = least(start + a->taps * a->dilation, a->size);                             \
         at < stop; at += a->dilation)

/* For each tap, the windows from and up to which it falls in the source. */
static void list_ranges(const dg_axis *a, int64_t *ranges) {
    for (int64_t tap = 0; tap < a->taps; tap++) {
        ranges[2 * tap] = most(divide_up(a->before - tap * a->dilation, a->stride), 0);
        ranges[2 * tap + 1] = least(divide_up(a->size + a->before - tap * a->dilation, a->stride), a->count);
    }
}

AVG_POOL_GRAD(share_f32, float)
AVG_POOL_GRAD(share_f64, double)

static void run_planes(pooling_grad *job, dg_task task) {
    const int64_t planes = job->out->shape[0] * job->out->shape[1];
    if (!planes) return;
    job->size = job->out->numel / planes;
    job->count = job->g->numel / planes;
    dg_parallel_for(planes, POOLING_GRAIN / (job->size + 1) + 1, task, job);
}

static dg_status max_pool_grad(const dg_arg *args) {
    static const dg_task tasks[2][2] = {{route_f32_i32, route_f32_i64}, {route_f64_i32, route_f64_i64}};
    pooling_grad job = {.out = args[0].array, .g = args[1].array, .positions = args[2].array};
    run_planes(&job, tasks[job.g->dtype == DG_FLOAT64][job.positions->dtype == DG_INT64]);
    return job.failed ? DG_INDEX_ERROR(job.bad_position, job.size) : DG_SUCCESS;
}

static dg_status avg_pool_grad(const dg_arg *args) {
    pooling_grad job = {.out = args[0].array, .g = args[1].array, .settings = args + 3};
    job.windows = pooling_windows(job.out, job.g, job.settings);
    run_planes(&job, job.g->dtype == DG_FLOAT32 ? share_f32 : share_f64);
    return job.failed ? DG_OUT_OF_MEMORY : DG_SUCCESS;
}

DG_KERNEL("max_pool_grad", "tcc_", DG_WIDE_FLOATS, max_pool_grad)
DG_KERNEL("avg_pool_grad", "tc_IIII_if", DG_WIDE_FLOATS, avg_pool_grad)
