/* Layer and RMS normalization for one floating type. Included after rows_float.h. */

typedef struct {
    T *out, *factors; /* only RMS normalization has factors */
    const T *x, *weight, *bias;
    int64_t width;
    double epsilon;
} NAME(row_job);

static void NAME(normalize_rows)(void *context, int64_t begin, int64_t end) {
    const NAME(row_job) job = *(const NAME(row_job) *)context;
    for (int64_t row = begin; row < end; row++) {
        const T *x = job.x + row * job.width;
        T *out = job.out + row * job.width;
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
static dg_status NAME(run_rows)(NAME(row_job) job, const dg_array *x, const dg_arg *settings) {
    job.x = (const T *)x->data;
    job.width = size_between(x, settings[0].integer, x->rank);
    job.epsilon = settings[1].real;
    if (x->numel || job.factors)
        dg_parallel_for(size_between(x, 0, settings[0].integer), grain_for(job.width), NAME(normalize_rows),
                        &job);
    return DG_SUCCESS;
}

static dg_status NAME(layer_norm)(const dg_arg *args) {
    NAME(row_job) job = {
        .out = data_or_null(args[0]), .weight = data_or_null(args[2]), .bias = data_or_null(args[3])};
    return NAME(run_rows)(job, args[1].array, args + 4);
}
DG_KERNEL("layer_norm", "tcccif", DG_BIT(DTYPE), NAME(layer_norm))

static dg_status NAME(rms_norm)(const dg_arg *args) {
    NAME(row_job) job = {
        .out = data_or_null(args[0]), .factors = data_or_null(args[1]), .weight = data_or_null(args[3])};
    return NAME(run_rows)(job, args[2].array, args + 4);
}
DG_KERNEL("rms_norm", "ttccif", DG_BIT(DTYPE), NAME(rms_norm))
