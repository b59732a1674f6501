/* The gradient of group normalization for one floating type. Included after rows_float.h. */

typedef struct {
    T *sums; /* for each instance, a row for the weight's gradient and one for the bias's */
    const T *weight;
    int64_t groups, members, inner, pitch;
    double epsilon;
} NAME(group_job);

static void NAME(differentiate_groups)(const void *context, const dg_block *block) {
    const NAME(group_job) job = *(const NAME(group_job) *)context;
    const int64_t inner = job.inner, size = job.members * inner;
    T *x_grad = block->data[0];
    const T *g = block->data[1], *x = block->data[2];
    if (!g) return;
    for (int64_t group = block->begin; group < block->end; group++) {
        const int64_t first = group % job.groups * job.members;
        T *own_sums = job.sums + 2 * (group / job.groups) * job.pitch + first;
        const NAME(row_norm) norm = NAME(measure_row)(x, size, job.epsilon, 1);
        sum_pair total = {0, 0};
        for (int64_t member = 0; member < job.members; member++) {
            const NAME(terms) terms = {.x = x + member * inner, .g = g + member * inner};
            const sum_pair sums = NAME(sum_runs)(terms, 1, inner, 0, norm.shift);
            const double along = (sums.weighted - norm.rest * sums.plain) * norm.factor;
            const double weight = job.weight ? job.weight[first + member] : 1;
            own_sums[member] = (T)along;
            own_sums[job.pitch + member] = (T)sums.plain;
            total.plain += weight * sums.plain;
            total.weighted += weight * along;
        }
        const VEC(T) slope = v_splat(T, (T)(-total.weighted * norm.factor / (double)size));
        const T mean = (T)(total.plain / (double)size), factor = (T)norm.factor;
        for (int64_t member = 0; member < job.members; member++, x += inner, g += inner, x_grad += inner) {
            const T weight = job.weight ? job.weight[first + member] : 1;
            ALONG_ROW(inner, {
                VEC(T) deviation = READ(x) - norm.shift - norm.rest;
                WRITE(x_grad, v_fma(deviation, slope, READ(g) * weight - mean) * factor);
            });
        }
    }
}

static dg_status NAME(group_norm_grad)(const dg_arg *args) {
    const dg_array *x = args[4].array;
    const int64_t channels = x->shape[1], instances = x->numel ? x->shape[0] : 0;
    if (channels == 0) return DG_SUCCESS;
    NAME(group_job) job = {
        .weight = data_or_null(args[5]), .groups = args[6].integer, .members = channels / args[6].integer,
        .inner = size_between(x, 2, x->rank), .pitch = WHOLE_VECTORS(channels), .epsilon = args[7].real};
    const size_t bytes = (size_t)(2 * most(instances, 1) * job.pitch) * sizeof(T);
    if (!(job.sums = dg_scratch(DG_SCRATCH_KERNEL, bytes))) return DG_OUT_OF_MEMORY;
    memset(job.sums, 0, bytes);
    const int64_t size = job.members * job.inner;
    const dg_blocks groups = {{args[0].array, args[3].array, x}, 1, 1, instances * job.groups, size,
                              grain_for(size)};
    const dg_status status = dg_for_blocks(&groups, NAME(differentiate_groups), &job);
    NAME(fold_rows)(job.sums, instances, 2 * job.pitch);
    memcpy(args[1].array->data, job.sums, (size_t)channels * sizeof(T));
    memcpy(args[2].array->data, job.sums + job.pitch, (size_t)channels * sizeof(T));
    return status;
}
DG_KERNEL("group_norm_grad", "tttcccif", DG_BIT(DTYPE), NAME(group_norm_grad))
