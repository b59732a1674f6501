/* Layer and RMS normalization for one floating type. Included after rows_float.h. */

typedef struct {
    T *factors; /* only RMS normalization has factors */
    const T *weight, *bias;
    int64_t width;
    double epsilon;
} NAME(row_job);

static void NAME(normalize_rows)(const void *context, const dg_block *block) {
    const NAME(row_job) job = *(const NAME(row_job) *)context;
    T *out = block->data[0];
    const T *x = block->data[1];
    for (int64_t row = block->begin; row < block->end; row++, x += job.width, out += job.width) {
        const NAME(row_norm) norm = NAME(measure_row)(x, job.width, job.epsilon, !job.factors);
        const T factor = (T)norm.factor;
        if (job.factors) job.factors[row] = factor;
        ALONG_ROW(job.width, {
            VEC(T) value = (READ(x) - norm.shift - norm.rest) * factor;
            if (job.weight) value *= READ(job.weight);
            if (job.bias) value += READ(job.bias);
            WRITE(out, value);
        });
    }
}

/* `settings` points at the axis and epsilon. */
static dg_status NAME(run_rows)(NAME(row_job) job, const dg_array *out, const dg_array *x,
                                const dg_arg *settings) {
    job.width = size_between(x, settings[0].integer, x->rank);
    job.epsilon = settings[1].real;
    if (x->numel == 0 && !job.factors) return DG_SUCCESS;
    const dg_blocks rows = {{out, x}, 1, 1, size_between(x, 0, settings[0].integer), job.width,
                            grain_for(job.width)};
    return dg_for_blocks(&rows, NAME(normalize_rows), &job);
}

static dg_status NAME(layer_norm)(const dg_arg *args) {
    NAME(row_job) job = {.weight = data_or_null(args[2]), .bias = data_or_null(args[3])};
    return NAME(run_rows)(job, args[0].array, args[1].array, args + 4);
}
DG_KERNEL("layer_norm", "tcccif", DG_BIT(DTYPE), NAME(layer_norm))

static dg_status NAME(rms_norm)(const dg_arg *args) {
    NAME(row_job) job = {.factors = data_or_null(args[1]), .weight = data_or_null(args[3])};
    return NAME(run_rows)(job, args[0].array, args[2].array, args + 4);
}
DG_KERNEL("rms_norm", "ttccif", DG_BIT(DTYPE), NAME(rms_norm))
