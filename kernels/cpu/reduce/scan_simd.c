/* Cumulative sums and products along one axis. Floats accumulate in double. */
#include "runtime/kernel.h"
#include "runtime/pool.h"

#define STRIP 256 /* columns that advance together */
#define BLOCK 512 /* a sum restarts this often and adds what came before, so that errors stay small */
#define TASK_ELEMENTS 32768

/* Contiguous data as [outer, length, inner]. An item of work is a strip of one outer index. */
typedef struct {
    void *out;
    const void *x;
    int64_t length, inner, strips;
} scan;

static dg_status run_scan(const dg_arg *args, dg_task task) {
    const dg_array *x = args[1].array;
    if (x->numel == 0) return DG_SUCCESS;
    int axis = (int)args[2].integer + (args[2].integer < 0 ? x->rank : 0);
    scan job = {args[0].array->data, x->data, x->rank ? x->shape[axis] : 1, 1, 0};
    for (int i = axis + 1; i < x->rank; i++) job.inner *= x->shape[i];
    job.strips = (job.inner + STRIP - 1) / STRIP;
    int64_t items = x->numel / (job.length * job.inner) * job.strips;
    dg_parallel_for(items, TASK_ELEMENTS / (job.length * least(job.inner, STRIP)) + 1, task, &job);
    return DG_SUCCESS;
}

#define DEFINE_SCAN(op, name, dtype, T, Total, identity, combine, block)                            \
    static void name##_task(void *context, int64_t begin, int64_t end) {                            \
        const scan job = *(const scan *)context;                                                    \
        for (int64_t item = begin; item < end; item++) {                                            \
            int64_t outer = job.strips == 1 ? item : item / job.strips;                             \
            int64_t first = (item - outer * job.strips) * STRIP;                                    \
            const T *restrict x = (const T *)job.x + outer * job.length * job.inner + first;        \
            T *restrict out = (T *)job.out + outer * job.length * job.inner + first;                \
            if (job.inner == 1) {                                                                   \
                Total before = identity;                                                            \
                for (int64_t i = 0; i < job.length;) {                                              \
                    Total running = identity;                                                       \
                    for (int64_t stop = i + least(job.length - i, block); i < stop; i++) {        \
                        running = running combine x[i];                                             \
                        out[i] = (T)(before combine running);                                       \
                    }                                                                               \
                    before = before combine running;                                                \
                }                                                                                   \
                continue;                                                                           \
            }                                                                                       \
            const int64_t width = least(job.inner - first, STRIP);                                \
            Total before[STRIP], running[STRIP];                                                    \
            for (int64_t j = 0; j < width; j++) before[j] = running[j] = identity;                  \
            for (int64_t i = 1; i <= job.length; i++, x += job.inner, out += job.inner) {           \
                for (int64_t j = 0; j < width; j++) {                                               \
                    running[j] = running[j] combine x[j];                                           \
                    out[j] = (T)(before[j] combine running[j]);                                     \
                }                                                                                   \
                if (i % (block) == 0)                                                               \
                    for (int64_t j = 0; j < width; j++) {                                           \
                        before[j] = before[j] combine running[j];                                   \
                        running[j] = identity;                                                      \
                    }                                                                               \
            }                                                                                       \
        }                                                                                           \
    }                                                                                               \
    static dg_status name(const dg_arg *args) { return run_scan(args, name##_task); }               \
    DG_KERNEL(op, "tci", DG_BIT(dtype), name)

/* A product never restarts: a block of it could overflow where the whole does not. */
DEFINE_SCAN("cumsum", cumsum_float32, DG_FLOAT32, float, double, 0, +, BLOCK)
DEFINE_SCAN("cumsum", cumsum_float64, DG_FLOAT64, double, double, 0, +, BLOCK)
DEFINE_SCAN("cumsum", cumsum_int64, DG_INT64, uint64_t, uint64_t, 0, +, INT64_MAX)
DEFINE_SCAN("cumprod", cumprod_float32, DG_FLOAT32, float, double, 1, *, INT64_MAX)
DEFINE_SCAN("cumprod", cumprod_float64, DG_FLOAT64, double, double, 1, *, INT64_MAX)
DEFINE_SCAN("cumprod", cumprod_int64, DG_INT64, uint64_t, uint64_t, 1, *, INT64_MAX)
