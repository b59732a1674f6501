/* Viterbi decoding for one floating type. Included with T, DTYPE and NAME(name) defined. */

/* The first i at which a[i] + b[i * stride] is largest, or NaN. */
static int64_t NAME(best_of)(const T *a, const T *b, int64_t stride, int64_t count, T *peak) {
    int64_t best = 0;
    *peak = a[0] + b[0];
    for (int64_t i = 1; i < count && *peak == *peak; i++)
        if (!(a[i] + b[i * stride] <= *peak)) *peak = a[i] + b[i * stride], best = i;
    return best;
}

/* Only the best scores are kept on the way forward. The way back finds the one predecessor that it needs. */
static void NAME(decode)(void *context, int64_t begin, int64_t end) {
    viterbi_job *job = context;
    const dg_arg *args = job->args;
    const int64_t width = args[2].array->shape[1], tags = args[2].array->shape[2];
    const T *transitions = (const T *)args[3].array->data, zero = 0;
    const int bounded = (int)args[5].integer;
    T *best = dg_scratch(DG_SCRATCH_TASK, (size_t)(width * tags + 1) * sizeof(T));
    if (!best) job->out_of_memory = 1;
    for (int64_t b = begin; best && b < end; b++) {
        const int64_t length = ((const int64_t *)args[4].array->data)[b];
        const T *x = (const T *)args[2].array->data + b * width * tags;
        T *score = (T *)args[0].array->data + b, unused;
        int64_t *path = (int64_t *)args[1].array->data + b * width;
        for (int64_t t = length; t < width; t++) path[t] = 0;
        *score = 0;
        if (!length) continue;
        for (int64_t j = 0; j < tags; j++) best[j] = x[j] + (bounded ? transitions[(tags - 1) * tags + j] : 0);
        for (int64_t t = 1; t < length; t++)
            ALONG_ROW(tags, {
                VEC(T) peak = v_splat(T, -INFINITY);
                for (int64_t j = 0; j < tags; j++)
                    peak = v_max(peak, best[(t - 1) * tags + j] + READ(transitions + j * tags));
                WRITE(best + t * tags, peak + READ(x + t * tags));
            });
        const T *closing = bounded ? transitions + (tags - 2) * tags : &zero;
        path[length - 1] = NAME(best_of)(best + (length - 1) * tags, closing, bounded, tags, score);
        for (int64_t t = length - 2; t >= 0; t--)
            path[t] = NAME(best_of)(best + t * tags, transitions + path[t + 1], tags, tags, &unused);
    }
}

static dg_status NAME(viterbi)(const dg_arg *args) {
    const int64_t *shape = args[2].array->shape, *lengths = (const int64_t *)args[4].array->data;
    for (int64_t b = 0; b < shape[0]; b++)
        if (lengths[b] < 0 || lengths[b] > shape[1])
            return DG_VALUE_ERROR("lengths must lie within the potentials");
    viterbi_job job = {args, 0};
    dg_parallel_for(shape[0], grain_for(shape[1] * shape[2] * shape[2] / 4), NAME(decode), &job);
    return job.out_of_memory ? DG_OUT_OF_MEMORY : DG_SUCCESS;
}
DG_KERNEL("viterbi", "ttccci", DG_BIT(DTYPE), NAME(viterbi))

#undef T
#undef DTYPE
#undef NAME
