/* Training only.
 * The gradient of max pooling. One thread does a whole plane, so windows add up in a fixed order. */
#include "conv/pooling.h"

typedef struct {
    const dg_array *out, *g, *positions;
    int64_t size, count; /* elements in a plane of out, and of g */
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

static dg_status max_pool_grad(const dg_arg *args) {
    static const dg_task tasks[2][2] = {{route_f32_i32, route_f32_i64}, {route_f64_i32, route_f64_i64}};
    pooling_grad job = {.out = args[0].array, .g = args[1].array, .positions = args[2].array};
    const int64_t planes = job.out->shape[0] * job.out->shape[1];
    if (!planes) return DG_SUCCESS;
    job.size = job.out->numel / planes, job.count = job.g->numel / planes;
    dg_parallel_for(planes, POOLING_GRAIN / (job.size + 1) + 1,
                    tasks[job.g->dtype == DG_FLOAT64][job.positions->dtype == DG_INT64], &job);
    return job.failed ? DG_INDEX_ERROR(job.bad_position, job.size) : DG_SUCCESS;
}

DG_KERNEL("max_pool_grad", "tcc_", DG_WIDE_FLOATS, max_pool_grad)
