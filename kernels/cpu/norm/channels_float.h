/* The loops of batch normalization, forward and backward. Included after rows_float.h.
 *
 * x is [outer, channels, inner]. Each channel is summed, the sums give its coefficients, and a map applies
 * those. Where `inner` is long, a thread does all that for a channel while it is cached. Otherwise x is a
 * matrix of `outer` rows, and the sums and coefficients are kept by column. */
#ifndef CHANNEL_COEFFICIENTS
#define CHANNEL_COEFFICIENTS 4
enum { SHIFT, SCALE, OFFSET, SLOPE };
enum { OUT, PASSED, X, G, GATE, RESIDUAL }; /* the operands of x's shape */
#define COEFFICIENT(which) \
    (pitch ? v_load(coefficients + (which) * pitch + i) : v_splat(T, coefficients[which]))
#endif

typedef struct {
    const T *weight, *bias;
    T *mean, *variance;
    T *weight_grad, *bias_grad;
    double epsilon;
    int fixed, relu;

    int64_t outer, channels, inner;
    int64_t chunk, pitch; /* by column */
    T *sums, *coefficients;
} NAME(channel_job);

/* What the file that includes this one supplies. */
DG_INLINE NAME(terms) NAME(terms_at)(const dg_block *block, int64_t at);
DG_INLINE int NAME(takes_sums)(const NAME(channel_job) *job);
DG_INLINE T NAME(first_shift)(const NAME(channel_job) *job, int64_t channel);
/* Sets the coefficients. If `may_retry`, it may instead change the shift and return 1, to get new sums. */
static int NAME(finalize)(const NAME(channel_job) *job, int64_t channel, sum_pair sums, T *coefficients,
                        int may_retry);
/* With a pitch, each coefficient is a row of values, and otherwise a single one. */
DG_INLINE void NAME(apply)(const NAME(channel_job) *job, const dg_block *block, int64_t at, int64_t count,
                           const T *coefficients, int64_t pitch);

static void NAME(whole_channels)(const void *context, const dg_block *given) {
    const NAME(channel_job) job = *(const NAME(channel_job) *)context;
    const dg_block block = *given;
    for (int64_t channel = block.begin, at = 0; channel < block.end; channel++, at += job.inner) {
        const NAME(terms) terms = NAME(terms_at)(&block, at);
        T coeffs[CHANNEL_COEFFICIENTS] = {NAME(first_shift)(&job, channel)};
        sum_pair sums = {0, 0};
        int passes = 0;
        do {
            if (NAME(takes_sums)(&job))
                sums = NAME(sum_runs)(terms, job.outer, job.inner, block.stride, coeffs[SHIFT]);
        } while (NAME(finalize)(&job, channel, sums, coeffs, !passes++));
        const T in_registers[] = {coeffs[SHIFT], coeffs[SCALE], coeffs[OFFSET], coeffs[SLOPE]};
        for (int64_t run = job.outer - 1; run >= 0; run--) /* the last runs are the likeliest to be cached */
            NAME(apply)(&job, &block, run * block.stride + at, job.inner, in_registers, 0);
    }
}

static void NAME(sum_columns)(const void *context, const dg_block *block) {
    const NAME(channel_job) job = *(const NAME(channel_job) *)context;
    const int64_t width = job.channels * job.inner;
    T *plain = job.sums + 2 * (block->begin / job.chunk) * job.pitch;
    for (int64_t row = 0, place = block->begin % job.chunk; row < block->end - block->begin; row++) {
        T *weighted = plain + job.pitch;
        if (place == 0) memset(plain, 0, 2 * (size_t)job.pitch * sizeof(T));
        const NAME(terms) t = NAME(terms_at)(block, row * width);
        ALONG_ROW(width, {
            VEC(T) deviation = READ(t.x) - v_load(job.coefficients + SHIFT * job.pitch + i);
            VEC(T) term = NAME(term)(t, i, lanes, deviation);
            v_store(plain + i, term + v_load(plain + i));
            v_store(weighted + i, v_fma(term, deviation, v_load(weighted + i)));
        });
        if (++place == job.chunk) place = 0, plain += 2 * job.pitch;
    }
}

static void NAME(apply_to_rows)(const void *context, const dg_block *given) {
    const NAME(channel_job) job = *(const NAME(channel_job) *)context;
    const dg_block block = *given;
    const int64_t width = job.channels * job.inner;
    if (!job.pitch) return;
    for (int64_t row = 0; row < block.end - block.begin; row++)
        NAME(apply)(&job, &block, row * width, width, job.coefficients, job.pitch);
}

/* Returns whether some channel wants new sums. */
static int NAME(finalize_columns)(const NAME(channel_job) *job, int may_retry) {
    int retries = 0;
    for (int64_t channel = 0; channel < job->channels; channel++) {
        const int64_t first = channel * job->inner, end = first + job->inner;
        T coeffs[CHANNEL_COEFFICIENTS] = {job->coefficients[SHIFT * job->pitch + first]};
        sum_pair sums = {0, 0};
        for (int64_t column = first; column < end && NAME(takes_sums)(job); column++) {
            sums.plain += job->sums[column];
            sums.weighted += job->sums[job->pitch + column];
        }
        retries |= NAME(finalize)(job, channel, sums, coeffs, may_retry);
        for (int64_t column = first; column < end; column++)
            for (int which = 0; which < CHANNEL_COEFFICIENTS; which++)
                job->coefficients[which * job->pitch + column] = coeffs[which];
    }
    return retries;
}

/* Of `blocks`, only the arrays are set. */
static dg_status NAME(run_channels)(NAME(channel_job) *job, dg_blocks blocks, int64_t axis) {
    enum { LONG_RUN = 16 };
    const dg_array *x = blocks.arrays[X];
    blocks.outputs = X;
    job->channels = x->shape[axis];
    job->outer = x->numel ? size_between(x, 0, axis) : 0;
    job->inner = size_between(x, axis + 1, x->rank);
    if (job->inner >= LONG_RUN || x->numel == 0) {
        blocks.runs = job->outer, blocks.count = job->channels, blocks.size = job->inner;
        blocks.grain = grain_for(job->outer * job->inner);
        return dg_for_blocks(&blocks, NAME(whole_channels), job);
    }
    const int64_t width = job->channels * job->inner;
    job->pitch = WHOLE_VECTORS(width);
    job->chunk = rows_per_chunk(job->outer, width);
    const int64_t chunks = NAME(takes_sums)(job) ? part_count(job->outer, job->chunk) : 0;
    const size_t row_bytes = (size_t)job->pitch * sizeof(T);
    job->coefficients =
        dg_scratch(DG_SCRATCH_KERNEL, (size_t)(CHANNEL_COEFFICIENTS + 2 * chunks) * row_bytes);
    if (!job->coefficients) return DG_OUT_OF_MEMORY;
    job->sums = job->coefficients + CHANNEL_COEFFICIENTS * job->pitch;
    memset(job->coefficients, 0, CHANNEL_COEFFICIENTS * row_bytes);
    for (int64_t channel = 0, column = 0; channel < job->channels; channel++)
        while (column < (channel + 1) * job->inner)
            job->coefficients[SHIFT * job->pitch + column++] = NAME(first_shift)(job, channel);
    blocks.runs = 1, blocks.count = job->outer, blocks.size = width, blocks.grain = grain_for(width);
    dg_blocks summed = blocks;
    summed.arrays[OUT] = summed.arrays[PASSED] = summed.arrays[RESIDUAL] = NULL;
    summed.grain = job->chunk * grain_for(job->chunk * width);
    int passes = 0;
    do {
        if (chunks && dg_for_blocks(&summed, NAME(sum_columns), job).code != DG_OK) return DG_OUT_OF_MEMORY;
        NAME(fold_rows)(job->sums, chunks, 2 * job->pitch);
    } while (NAME(finalize_columns)(job, !passes++));
    return dg_for_blocks(&blocks, NAME(apply_to_rows), job);
}
