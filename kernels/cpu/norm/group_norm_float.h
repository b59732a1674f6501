/* Group normalization for one floating type. Included after rows_float.h. */

static void NAME(normalize_groups)(void *context, int64_t begin, int64_t end) {
    const dg_arg *args = context;
    const T *weight = data_or_null(args[2]), *bias = data_or_null(args[3]);
    const int64_t groups = args[4].integer, members = args[1].array->shape[1] / groups;
    const int64_t inner = size_between(args[1].array, 2, args[1].array->rank);
    const T *x = (const T *)args[1].array->data + begin * members * inner;
    T *out = (T *)args[0].array->data + begin * members * inner;
    for (int64_t group = begin; group < end; group++) {
        const NAME(row_norm) norm = NAME(measure_row)(x, members * inner, args[5].real, 1);
        const int64_t first = group % groups * members;
        for (int64_t channel = first; channel < first + members; channel++, x += inner, out += inner) {
            const VEC(T) scale = v_splat(T, (T)(weight ? weight[channel] * norm.factor : norm.factor));
            const VEC(T) offset = v_splat(T, bias ? bias[channel] : 0);
            ALONG_ROW(inner, WRITE(out, v_fma(READ(x) - norm.shift - norm.rest, scale, offset)));
        }
    }
}

static dg_status NAME(group_norm)(const dg_arg *args) {
    const dg_array *x = args[1].array;
    if (x->numel == 0) return DG_SUCCESS;
    const int64_t count = x->shape[0] * args[4].integer;
    dg_parallel_for(count, grain_for(x->numel / count), NAME(normalize_groups), (void *)args);
    return DG_SUCCESS;
}
DG_KERNEL("group_norm", "tcccif", DG_BIT(DTYPE), NAME(group_norm))
