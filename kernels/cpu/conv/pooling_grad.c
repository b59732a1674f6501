/* Training only.
 * Gradients of pooling. One thread does a whole plane, so overlapping windows add up in a fixed order. */
#include "conv/pooling.h"

/* The positions that a window reads along an axis, and its factor of the divisor. */
typedef struct {
    int64_t first, end;
    double divisor;
} reach;

typedef struct {
    const dg_array *out, *g, *positions;
    int64_t size, count; /* elements in a plane of out, and of g */
    dg_windows windows;
    const dg_arg *settings;
    reach *reaches[AXES + 1];
    atomic_int failed;
    _Atomic int64_t bad_position;
} pooling_grad;

#define MAX_POOL_GRAD(name, T, I)                                                 \
    static void name(void *context, int64_t begin, int64_t end) {                 \
        pooling_grad *job = context;                                              \
        const int64_t size = job->size, count = job->count;                       \
        for (int64_t plane = begin; plane < end; plane++) {                       \
            T *out = (T *)job->out->data + plane * size;                          \
            const T *g = (const T *)job->g->data + plane * count;                 \
            const I *positions = (const I *)job->positions->data + plane * count; \
            if (size) memset(out, 0, (size_t)size * sizeof(T));                   \
            for (int64_t i = 0; i < count; i++) {                                 \
                if ((uint64_t)(int64_t)positions[i] >= (uint64_t)size) {          \
                    job->bad_position = positions[i];                             \
                    job->failed = 1;                                              \
                    return;                                                       \
                }                                                                 \
                out[positions[i]] += g[i];                                        \
            }                                                                     \
        }                                                                         \
    }
MAX_POOL_GRAD(route_f32_i32, float, int32_t)
MAX_POOL_GRAD(route_f32_i64, float, int64_t)
MAX_POOL_GRAD(route_f64_i32, double, int32_t)
MAX_POOL_GRAD(route_f64_i64, double, int64_t)

static reach *list_reaches(const pooling_grad *job, int axis, reach *reaches) {
    const dg_axis *a = &job->windows.axes[axis];
    for (int64_t window = 0; window < a->count; window++) {
        int64_t start = window * a->stride - a->before;
        *reaches++ = (reach){start + taps_before(a, window, 0) * a->dilation,
                             least(start + a->taps * a->dilation, a->size),
                             divisor_along(&job->windows, axis, window, job->settings)};
    }
    return reaches;
}

#define EACH_READ(at, r, a) for (int64_t at = (r)->first; at < (r)->end; at += (a)->dilation)

/* A row of g is spread along the width once, and that line is added to each row that its windows read. */
#define AVG_POOL_GRAD(name, T)                                                                           \
    static void name##_row(T *out, T *line, const T *g, const pooling_grad *job, const reach *z,         \
                           const reach *y) {                                                             \
        const dg_axis *d = &job->windows.axes[DEPTH], *h = d + 1, *w = d + 2;                            \
        const reach *across = job->reaches[WIDTH];                                                       \
        const double outer = z->divisor * y->divisor;                                                    \
        memset(line, 0, (size_t)w->size * sizeof(T));                                                    \
        for (int64_t x = 0; x < w->count; x++) {                                                         \
            const T share = g[x] / (T)(outer * across[x].divisor);                                       \
            EACH_READ(column, across + x, w) line[column] += share;                                      \
        }                                                                                                \
        EACH_READ(layer, z, d) EACH_READ(row, y, h) {                                                    \
            T *restrict to = out + (layer * h->size + row) * w->size;                                    \
            for (int64_t x = 0; x < w->size; x++) to[x] += line[x];                                      \
        }                                                                                                \
    }                                                                                                    \
    static void name(void *context, int64_t begin, int64_t end) {                                        \
        pooling_grad *job = context;                                                                     \
        const dg_axis *w = &job->windows.axes[WIDTH];                                                    \
        T *line = dg_scratch(DG_SCRATCH_TASK, (size_t)w->size * sizeof(T));                              \
        if (!line) job->failed = 1;                                                                      \
        const T *g = (const T *)job->g->data + begin * job->count;                                       \
        for (int64_t plane = begin; line && plane < end; plane++) {                                      \
            T *out = (T *)job->out->data + plane * job->size;                                            \
            memset(out, 0, (size_t)job->size * sizeof(T));                                               \
            for (const reach *z = job->reaches[DEPTH]; z < job->reaches[HEIGHT]; z++)                    \
                for (const reach *y = job->reaches[HEIGHT]; y < job->reaches[WIDTH]; y++, g += w->count) \
                    name##_row(out, line, g, job, z, y);                                                 \
        }                                                                                                \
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
    if (!job.out->numel) return DG_SUCCESS;
    job.windows = pooling_windows(job.out, job.g, job.settings);
    const dg_axis *axes = job.windows.axes;
    const int64_t windows = axes[DEPTH].count + axes[HEIGHT].count + axes[WIDTH].count;
    if (!(job.reaches[DEPTH] = dg_scratch(DG_SCRATCH_KERNEL, (size_t)windows * sizeof(reach))))
        return DG_OUT_OF_MEMORY;
    for (int axis = DEPTH; axis < AXES; axis++)
        job.reaches[axis + 1] = list_reaches(&job, axis, job.reaches[axis]);
    run_planes(&job, job.g->dtype == DG_FLOAT32 ? share_f32 : share_f64);
    return job.failed ? DG_OUT_OF_MEMORY : DG_SUCCESS;
}

DG_KERNEL("max_pool_grad", "tcc_", DG_WIDE_FLOATS, max_pool_grad)
DG_KERNEL("avg_pool_grad", "tc_IIII_if", DG_WIDE_FLOATS, avg_pool_grad)
