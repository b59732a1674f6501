/* The gradient of layer and RMS normalization for one floating type. Included after rows_float.h. */

typedef struct {
    T *sums; /* for each chunk of rows, a row for the weight's gradient and one for the bias's; or NULL */
    const T *weight;
    int64_t width, chunk;
    double epsilon;
    int centers;
} NAME(row_job);

DG_INLINE void NAME(differentiate_row)(const NAME(row_job) *job, T *x_grad, const T *g, const T *x,
                                       T *weight_sums, T *bias_sums) {
    const int64_t width = job->width;
    const T *weight = job->weight;
    if (!g) __builtin_unreachable();
    const NAME(row_norm) norm = NAME(measure_row)(x, width, job->epsilon, job->centers);
    const sum_pair sums = NAME(sum_runs)((NAME(terms)){x, g, weight, NULL}, 1, width, 0, norm.shift);
    const double share = 1 / (double)width;
    const T factor = (T)norm.factor, mean = job->centers ? (T)(sums.plain * share) : 0;
    const VEC(T) slope = v_splat(T, (T)((norm.rest * sums.plain - sums.weighted) * norm.factor * share));
    ALONG_ROW(width, {
        VEC(T) grad = READ(g), standard = (READ(x) - norm.shift - norm.rest) * factor;
        WRITE(x_grad, v_fma(standard, slope, (weight ? grad * READ(weight) : grad) - mean) * factor);
        if (weight_sums) {
            v_store(weight_sums + i, v_fma(grad, standard, v_load(weight_sums + i)));
            v_store(bias_sums + i, grad + v_load(bias_sums + i));
        }
    });
}

static void NAME(differentiate_rows)(const void *context, const dg_block *block) {
    const NAME(row_job) *job = context;
    const int64_t pitch = WHOLE_VECTORS(job->width);
    for (int64_t row = block->begin, at = 0; row < block->end; row++, at += job->width) {
        T *sums = job->sums ? job->sums + 2 * (row / job->chunk) * pitch : NULL;
        if (sums && row % job->chunk == 0) memset(sums, 0, 2 * (size_t)pitch * sizeof(T));
        NAME(differentiate_row)(job, (T *)block->data[0] + at, (const T *)block->data[1] + at,
                                (const T *)block->data[2] + at, sums, sums ? sums + pitch : NULL);
    }
}

static dg_status NAME(layer_norm_grad)(const dg_arg *args) {
    const dg_array *x = args[4].array;
    NAME(row_job) job = {
        .weight = data_or_null(args[5]),
        .width = size_between(x, args[6].integer, x->rank),
        .epsilon = args[7].real,
        .centers = args[8].integer != 0,
    };
    if (job.width == 0) return DG_SUCCESS;
    const int64_t rows = size_between(x, 0, args[6].integer), pitch = WHOLE_VECTORS(job.width);
    job.chunk = args[9].integer ? rows_per_chunk(rows, job.width) : 1;
    const int64_t chunks = part_count(rows, job.chunk);
    if (args[9].integer &&
        !(job.sums = dg_scratch(DG_SCRATCH_KERNEL, (size_t)(2 * chunks * pitch) * sizeof(T))))
        return DG_OUT_OF_MEMORY;
    if (job.sums && rows == 0) memset(job.sums, 0, 2 * (size_t)pitch * sizeof(T));
    const dg_blocks blocks = {{args[0].array, args[3].array, x}, 1, 1, rows, job.width,
                              job.chunk * grain_for(job.chunk * job.width)};
    const dg_status status = dg_for_blocks(&blocks, NAME(differentiate_rows), &job);
    if (job.sums) {
        NAME(fold_rows)(job.sums, chunks, 2 * pitch);
        memcpy(args[1].array->data, job.sums, (size_t)job.width * sizeof(T));
        memcpy(args[2].array->data, job.sums + pitch, (size_t)job.width * sizeof(T));
    }
    return status;
}
DG_KERNEL("layer_norm_grad", "tttcccifii", DG_BIT(DTYPE), NAME(layer_norm_grad))
