/* The gradient of batch normalization for one floating type. Included after rows_float.h. */
#include "norm/channels_float.h"

DG_INLINE NAME(terms) NAME(terms_at)(const dg_block *block, int64_t at) {
    const T *x = block->data[X], *g = block->data[G], *gate = block->data[GATE];
    return (NAME(terms)){x + at, g + at, NULL, gate ? gate + at : NULL};
}
DG_INLINE int NAME(takes_sums)(const NAME(channel_job) *job) { return (void)job, 1; }
DG_INLINE T NAME(first_shift)(const NAME(channel_job) *job, int64_t channel) { return job->mean[channel]; }

static int NAME(finalize)(const NAME(channel_job) *job, int64_t channel, sum_pair sums, T *coefficients,
                        int may_retry) {
    (void)may_retry;
    const double factor = 1 / sqrt(job->variance[channel] + job->epsilon);
    const double share = 1 / (double)most(job->outer * job->inner, 1);
    job->weight_grad[channel] = (T)(sums.weighted * factor);
    job->bias_grad[channel] = (T)sums.plain;
    coefficients[SCALE] = (T)(job->weight ? job->weight[channel] * factor : factor);
    coefficients[OFFSET] = (T)(sums.plain * share);
    coefficients[SLOPE] = (T)(-sums.weighted * factor * factor * share);
    return 0;
}

DG_INLINE void NAME(apply)(const NAME(channel_job) *job, const dg_block *block, int64_t at, int64_t count,
                           const T *coefficients, int64_t pitch) {
    const NAME(terms) t = NAME(terms_at)(block, at);
    T *x_grad = (T *)block->data[OUT] + at, *passed = block->data[PASSED];
    if (!t.g) return;
    ALONG_ROW(count, {
        VEC(T) grad = NAME(term)(t, i, lanes, v_splat(T, 0));
        if (t.gate) WRITE(passed + at, grad);
        if (!job->fixed)
            grad = v_fma(READ(t.x) - COEFFICIENT(SHIFT), COEFFICIENT(SLOPE), grad - COEFFICIENT(OFFSET));
        WRITE(x_grad, grad * COEFFICIENT(SCALE));
    });
}

static dg_status NAME(batch_norm_grad)(const dg_arg *args) {
    NAME(channel_job) job = {
        .weight_grad = data_or_null(args[1]),
        .bias_grad = data_or_null(args[2]),
        .mean = data_or_null(args[6]),
        .variance = data_or_null(args[7]),
        .weight = data_or_null(args[8]),
        .epsilon = args[11].real,
        .fixed = args[12].integer != 0,
    };
    const dg_array *gate = args[9].array;
    const dg_blocks blocks = {
        .arrays = {args[0].array, gate ? args[3].array : NULL, args[5].array, args[4].array, gate}};
    return NAME(run_channels)(&job, blocks, args[10].integer);
}
DG_KERNEL("batch_norm_grad", "ttttccccccifi", DG_BIT(DTYPE), NAME(batch_norm_grad))
