/* Batch normalization for one floating type. Included after rows_float.h. */
#include "norm/channels_float.h"

DG_INLINE NAME(terms) NAME(terms_at)(const dg_block *block, int64_t at) {
    return (NAME(terms)){.x = (const T *)block->data[X] + at};
}
DG_INLINE int NAME(takes_sums)(const NAME(channel_job) *job) { return !job->fixed; }
DG_INLINE T NAME(first_shift)(const NAME(channel_job) *job, int64_t channel) {
    return job->fixed ? job->mean[channel] : 0;
}

static int NAME(finalize)(const NAME(channel_job) *job, int64_t channel, sum_pair sums, T *coefficients,
                        int may_retry) {
    moments m = {0, 0};
    if (job->fixed) {
        m.variance = job->variance[channel];
    } else {
        m = moments_of(sums, 1 / (double)most(job->outer * job->inner, 1));
        if (may_retry && needs_shift(m)) { /* Note [Shifted moments] */
            coefficients[SHIFT] = (T)m.rest;
            return 1;
        }
        job->mean[channel] = (T)(coefficients[SHIFT] + m.rest);
        job->variance[channel] = (T)m.variance;
    }
    const double scale = (job->weight ? job->weight[channel] : 1) / sqrt(m.variance + job->epsilon);
    coefficients[SCALE] = (T)scale;
    coefficients[OFFSET] = (T)((job->bias ? job->bias[channel] : 0) - (m.rest ? m.rest * scale : 0));
    return 0;
}

DG_INLINE void NAME(apply)(const NAME(channel_job) *job, const dg_block *block, int64_t at, int64_t count,
                           const T *coefficients, int64_t pitch) {
    const T *x = (const T *)block->data[X] + at, *residual = block->data[RESIDUAL];
    T *out = (T *)block->data[OUT] + at;
    const VEC(T) least = v_splat(T, job->relu ? 0 : -INFINITY);
    ALONG_ROW(count, {
        VEC(T) value = v_fma(READ(x) - COEFFICIENT(SHIFT), COEFFICIENT(SCALE), COEFFICIENT(OFFSET));
        if (residual) value += READ(residual + at);
        WRITE(out, v_max_or_second(least, value));
    });
}

/* `statistics` points at the mean and the variance, and `rest` at the weight and all that follows it. */
static dg_status NAME(normalize_channels)(dg_arg out, dg_arg x, const dg_arg *statistics, const dg_arg *rest,
                                          int fixed, int relu) {
    NAME(channel_job) job = {
        .mean = data_or_null(statistics[0]),
        .variance = data_or_null(statistics[1]),
        .weight = data_or_null(rest[0]),
        .bias = data_or_null(rest[1]),
        .epsilon = rest[4].real,
        .fixed = fixed,
        .relu = relu,
    };
    const dg_blocks blocks = {.arrays = {[OUT] = out.array, [X] = x.array, [RESIDUAL] = rest[2].array}};
    return NAME(run_channels)(&job, blocks, rest[3].integer);
}

#define BATCH_NORM_KERNEL(op, signature, x, statistics, fixed, relu)                               \
    static dg_status NAME(op)(const dg_arg *args) {                                                \
        return NAME(normalize_channels)(args[0], args[x], args + statistics, args + 4, fixed, relu); \
    }                                                                                              \
    DG_KERNEL(#op, signature, DG_BIT(DTYPE), NAME(op))

BATCH_NORM_KERNEL(batch_norm, "tttccccif", 3, 1, 0, 0)
BATCH_NORM_KERNEL(batch_norm_relu, "tttccccif", 3, 1, 0, 1)
BATCH_NORM_KERNEL(fixed_batch_norm, "tccccccif", 1, 2, 1, 0)
BATCH_NORM_KERNEL(fixed_batch_norm_relu, "tccccccif", 1, 2, 1, 1)
#undef BATCH_NORM_KERNEL
