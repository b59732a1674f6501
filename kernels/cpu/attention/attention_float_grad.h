/* The gradient of attention for one floating type. Included after attention_blocks.h.
 *
 * It makes the weights again from the peaks and totals. A task is one head; or, where heads are few, every
 * `parts`-th block of a head's keys, with a gradient of the query of its own that is added up at the end. */

typedef struct {
    attention a;
    const dg_array *g, *out, *query_grad, *key_grad, *value_grad;
    const T *peaks, *totals;
    T *scores_grad; /* NULL if it is not wanted */
    T *spare_query_grads;
    int64_t parts;
} NAME(job);

/* A task's memory. */
typedef struct {
    T *weights, *slopes; /* blocks: the weights, and the gradient first of them and then of the scores */
    T *means;            /* for each query, the weighted mean of its weights' gradients */
    T *key_columns, *value_columns, *keys, *queries, *seeds;
} NAME(rooms);

static inline NAME(factor) NAME(without_rows)(NAME(factor) y, int64_t count) {
    T *packed = y.packed ? y.packed + count * (GEMM_TILE_BYTES / (int64_t)sizeof(T)) : NULL;
    return (NAME(factor)){ROWS_FROM(y.source, count), packed, y.depth};
}

/* That mean is the dot product of the result and its gradient. */
static void NAME(find_means)(const NAME(job) *job, int64_t head, T *means) {
    const attention *a = &job->a;
    const dg_matrix g = head_matrix(a, job->g, head, 0), out = head_matrix(a, job->out, head, 0);
    for (int64_t query = 0; query < a->queries; query++) {
        const T *seed = (const T *)g.data + query * g.row, *result = (const T *)out.data + query * out.row;
        VEC(T) total = {0};
        ALONG_ROW(a->value_width, {
            VEC(T) gathered = {0};
            if (g.column == 1) gathered = READ(seed);
            else
                for (int lane = 0; lane < lanes; lane++) gathered[lane] = seed[(i + lane) * g.column];
            total = v_fma(gathered, READ(result), total);
        });
        means[query] = v_reduce_sum(total);
    }
}

/* Scores become the weights that the values saw, and the gradients of those become the scores'. */
static void NAME(through_softmax)(const NAME(job) *job, const NAME(rooms) *rooms, int64_t head, int64_t top,
                                  int64_t rows, int64_t skipped, int64_t first, int64_t count) {
    const attention *a = &job->a;
    const int drops = a->drops;
    T factors[KEY_BLOCK];
    T *weights = rooms->weights + skipped * SCORE_PITCH, *slopes = rooms->slopes + skipped * SCORE_PITCH;
    for (int64_t query = top; query < top + rows; query++, weights += SCORE_PITCH, slopes += SCORE_PITCH) {
        const int64_t line = head * a->queries + query;
        const T peak = job->peaks[line], share = 1 / job->totals[line], mean = rooms->means[query];
        if (drops) NAME(draw_factors)(a, factors, head, query, first, count);
        for (int64_t i = 0; i < count; i += LANES(T)) {
            VEC(T) weight = v_exp_flushed(v_load(weights + i) - peak) * share, slope = v_load(slopes + i);
            v_store(slopes + i, weight * ((drops ? slope * v_load(factors + i) : slope) - mean));
            v_store(weights + i, drops ? weight * v_load(factors + i) : weight);
        }
        if (job->scores_grad)
            memcpy(job->scores_grad + line * a->keys + first, slopes, (size_t)count * sizeof(T));
    }
}

static void NAME(differentiate_keys)(NAME(job) *job, const NAME(rooms) *rooms, int64_t head, int64_t first,
                                     dg_matrix query_grad) {
    attention *a = &job->a;
    const int64_t block = least(KEY_BLOCK, a->keys - first), width = a->width;
    const int64_t value_width = a->value_width;
    const dg_matrix key = head_matrix(a, a->key, head, first), value = head_matrix(a, a->value, head, first);
    const dg_matrix query = head_matrix(a, a->query, head, 0), g = head_matrix(a, job->g, head, 0);
    const dg_matrix key_grad = head_matrix(a, job->key_grad, head, first);
    const dg_matrix value_grad = head_matrix(a, job->value_grad, head, first);
    NAME(clear)(key_grad, block, width);
    NAME(clear)(value_grad, block, value_width);
    const int64_t used = keys_seen(a, a->queries, first, block);
    if (used <= 0) return;
    const NAME(factor) key_columns =
        NAME(make_factor)(a, rooms->key_columns, gemm_transposed(key), width, used);
    const NAME(factor) value_columns =
        NAME(make_factor)(a, rooms->value_columns, gemm_transposed(value), value_width, used);
    const NAME(factor) keys = NAME(make_factor)(a, rooms->keys, key, used, width);

    for (int64_t top = a->causal ? first : 0; top < a->queries; top += HIGH_BLOCK) {
        const int64_t height = least(HIGH_BLOCK, a->queries - top);
        const int64_t widest = keys_seen(a, top + height, first, used);
        for (int64_t skipped = 0; skipped < height; skipped += LOW_BLOCK) {
            const int64_t low = top + skipped, rows = least(LOW_BLOCK, height - skipped);
            const int64_t count = keys_seen(a, low + rows, first, used);
            T *slopes = rooms->slopes + skipped * SCORE_PITCH;
            NAME(score)(a, rooms->weights + skipped * SCORE_PITCH, head, low, rows, &key_columns, first,
                        count);
            NAME(multiply_by_keys)(a, slopes, 1, ROWS_FROM(g, low), &value_columns, rows, count);
            NAME(through_softmax)(job, rooms, head, low, rows, skipped, first, count);
            NAME(multiply)(a, ROWS_FROM(query_grad, low), 1, a->scale, SCORE_MATRIX(slopes), &keys, rows,
                           width, count);
        }
        /* Keys on the diagonal go a few at a time, and skip the queries that do not see them. */
        const NAME(factor) queries =
            NAME(make_factor)(a, rooms->queries, ROWS_FROM(query, top), height, width);
        const NAME(factor) seeds = NAME(make_factor)(a, rooms->seeds, ROWS_FROM(g, top), height, value_width);
        for (int64_t done = 0, count; done < widest; done += count) {
            const int64_t skipped = a->causal ? most(first + done - top, 0) : 0;
            count = keys_seen(a, top + skipped + LOW_BLOCK, first, widest) - done;
            const int64_t at = skipped * SCORE_PITCH + done;
            const NAME(factor) later_seeds = NAME(without_rows)(seeds, skipped);
            const NAME(factor) later_queries = NAME(without_rows)(queries, skipped);
            NAME(multiply)(a, ROWS_FROM(value_grad, done), 1, 1,
                           gemm_transposed(SCORE_MATRIX(rooms->weights + at)), &later_seeds, count,
                           value_width, height - skipped);
            NAME(multiply)(a, ROWS_FROM(key_grad, done), 1, a->scale,
                           gemm_transposed(SCORE_MATRIX(rooms->slopes + at)), &later_queries, count, width,
                           height - skipped);
        }
    }
}

static int NAME(find_rooms)(const attention *a, NAME(rooms) *rooms) {
    const int64_t keys = least(KEY_BLOCK, a->keys), queries = least(HIGH_BLOCK, a->queries);
    T **starts[] = {&rooms->weights, &rooms->slopes, &rooms->key_columns, &rooms->value_columns,
                    &rooms->keys,    &rooms->queries, &rooms->seeds,      &rooms->means};
    const int64_t sizes[] = {
        queries * SCORE_PITCH, queries * SCORE_PITCH, NAME(packed_size)(a->width, keys),
        NAME(packed_size)(a->value_width, keys), NAME(packed_size)(keys, a->width),
        NAME(packed_size)(queries, a->width), NAME(packed_size)(queries, a->value_width), a->queries};
    enum { COUNT = sizeof sizes / sizeof *sizes };
    int64_t total = 0;
    for (int room = 0; room < COUNT; room++) total += sizes[room];
    T *next = dg_scratch(DG_SCRATCH_TASK, (size_t)(total + 1) * sizeof(T));
    for (int room = 0; next && room < COUNT; next += sizes[room++]) *starts[room] = next;
    return next != NULL;
}

static void NAME(differentiate_parts)(void *context, int64_t begin, int64_t end) {
    NAME(job) *job = context;
    attention *a = &job->a;
    NAME(rooms) rooms;
    if (!NAME(find_rooms)(a, &rooms)) {
        a->out_of_memory = 1;
        return;
    }
    for (int64_t task = begin; task < end; task++) {
        const int64_t head = task / job->parts, part = task % job->parts;
        dg_array own = *job->query_grad;
        if (part) own.data = (char *)(job->spare_query_grads + (part - 1) * own.numel);
        const dg_matrix query_grad = head_matrix(a, &own, head, 0);
        NAME(clear)(query_grad, a->queries, a->width);
        NAME(find_means)(job, head, rooms.means);
        for (int64_t first = part * KEY_BLOCK; first < a->keys; first += job->parts * KEY_BLOCK)
            NAME(differentiate_keys)(job, &rooms, head, first, query_grad);
    }
}

static dg_status NAME(attention_grad)(const dg_arg *args) {
    /* Empty tensors may still have any number of heads. */
    if (!(args[0].array->numel || args[1].array->numel || args[2].array->numel || args[3].array->numel))
        return DG_SUCCESS;
    NAME(job) job = {
        .query_grad = args[0].array, .key_grad = args[1].array, .value_grad = args[2].array,
        .scores_grad = args[3].array->numel ? data_or_null(args[3]) : NULL, .g = args[4].array,
        .out = args[9].array, .peaks = data_or_null(args[10]), .totals = data_or_null(args[11])};
    attention *a = &job.a;
    describe_attention(a, args + 5, args + 13);
    const int64_t heads = a->batch * a->heads, size = job.query_grad->numel;
    if (heads == 0) return DG_SUCCESS;
    if (job.scores_grad && a->causal) memset(job.scores_grad, 0, (size_t)args[3].array->numel * sizeof(T));
    job.parts = least(part_count(ENOUGH_TASKS, heads), part_count(a->keys, KEY_BLOCK));
    job.spare_query_grads = dg_scratch(DG_SCRATCH_KERNEL, (size_t)((job.parts - 1) * size + 1) * sizeof(T));
    if (!job.spare_query_grads) return DG_OUT_OF_MEMORY;
    dg_parallel_for(heads * job.parts, attention_grain(a, 2 * a->queries), NAME(differentiate_parts), &job);
    T *sums = (T *)job.query_grad->data;
    for (int64_t part = 1; part < job.parts; part++)
        ALONG_ROW(size, WRITE(sums, READ(sums) + READ(job.spare_query_grads + (part - 1) * size)));
    return a->out_of_memory ? DG_OUT_OF_MEMORY : DG_SUCCESS;
}
DG_KERNEL("attention_grad", "tttttttttccc_fiifii", DG_BIT(DTYPE), NAME(attention_grad))
