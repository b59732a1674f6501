/* Training only.
 * Gradients of the sums over bins. For x, threads take channels, so that bins add up in a fixed order. */
#include "vision/bins.h"

static void clear(const dg_array *array) {
    if (array->numel) memset(array->data, 0, (size_t)array->numel * (size_t)dg_itemsize(array->dtype));
}

#define DEFINE(T, DTYPE)                                                                               \
    static void spread_channels_##T(void *context, int64_t begin, int64_t end) {                       \
        bins *job = context;                                                                           \
        const T *g = DATA(T, job, 1), *row_weights = DATA(T, job, 3), *column_weights = DATA(T, job, 5); \
        FOR_EACH_BIN(job, 0, job->rows->shape[2]) FOR_EACH_TAP(job, m, a, b, {                         \
            T *restrict out = DATA(T, job, 0) + pixel * job->channels;                                 \
            const T weight = row_weights[down] * column_weights[across];                               \
            for (int64_t c = begin; c < end; c++) out[c] += weight * g[bin + c];                       \
        });                                                                                            \
    }                                                                                                  \
    static dg_status for_x_##T(const dg_arg *args) {                                                   \
        clear(args[0].array);                                                                          \
        return run_bins(args, args[0].array, args[2].array, args[4].array, 128, spread_channels_##T);  \
    }                                                                                                  \
    DG_KERNEL("bin_sums_grad", "tccccc_", DG_BIT(DTYPE), for_x_##T)                                    \
                                                                                                       \
    static void weigh_regions_##T(void *context, int64_t begin, int64_t end) {                         \
        bins *job = context;                                                                           \
        const int64_t channels = job->channels;                                                        \
        FOR_EACH_BIN(job, begin, end) FOR_EACH_TAP(job, m, a, b, {                                     \
            const T *g = DATA(T, job, 2) + bin, *x = DATA(T, job, 3) + pixel * channels;               \
            VEC(T) products = v_splat(T, 0);                                                           \
            int64_t c = 0;                                                                             \
            for (; c + LANES(T) <= channels; c += LANES(T)) products += v_load(g + c) * v_load(x + c); \
            T dot = v_reduce_sum(products);                                                            \
            for (; c < channels; c++) dot += g[c] * x[c];                                              \
            DATA(T, job, 0)[down] += dot * DATA(T, job, 7)[across];                                    \
            DATA(T, job, 1)[across] += dot * DATA(T, job, 5)[down];                                    \
        });                                                                                            \
    }                                                                                                  \
    static dg_status for_weights_##T(const dg_arg *args) {                                             \
        clear(args[0].array), clear(args[1].array);                                                    \
        return run_bins(args, args[3].array, args[4].array, args[6].array, 0, weigh_regions_##T);      \
    }                                                                                                  \
    DG_KERNEL("bin_sums_weight_grad", "ttcccccc", DG_BIT(DTYPE), for_weights_##T)

DEFINE(float, DG_FLOAT32)
DEFINE(double, DG_FLOAT64)
