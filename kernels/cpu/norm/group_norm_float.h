/* Group normalization for one floating type. Included after rows_float.h. */

static void NAME(normalize_groups)(const void *context, const dg_block *block) {
    const dg_arg *args = context;
    const T *weight = data_or_null(args[2]), *bias = data_or_null(args[3]);
    const int64_t groups = args[4].integer, members = args[1].array->shape[1] / groups;
    const int64_t inner = size_between(args[1].array, 2, args[1].array->rank);
    T *out = block->data[0];
    const T *x = block->data[1];
    for (int64_t group = block->begin; group < block->end; group++) {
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
    const int64_t count = x->shape[0] * args[4].integer, size = x->numel / count;
    const dg_blocks groups = {{args[0].array, x}, 1, 1, count, size, grain_for(size)};
    return dg_for_blocks(&groups, NAME(normalize_groups), args);
}
DG_KERNEL("group_norm", "tcccif", DG_BIT(DTYPE), NAME(group_norm))
