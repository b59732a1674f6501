/* Attention for one floating type. Included after attention_blocks.h. */

typedef struct {
    attention a;
    const dg_array *out;
    T *peaks, *totals;
    int64_t band, bands; /* a task is a band of one head's queries */
} NAME(job);

/* The largest of the scores and `peak`. A NaN is passed over here, and spreads through its exponential. */
DG_INLINE T NAME(new_peak)(const T *scores, int64_t count, T peak) {
    VEC(T) even = v_splat(T, peak), odd = even;
    int64_t i = 0;
    for (; i + LANES(T) < count; i += 2 * LANES(T)) {
        even = v_max_or_second(v_load(scores + i), even);
        odd = v_max_or_second(v_load(scores + i + LANES(T)), odd);
    }
    if (i < count) even = v_max_or_second(v_load(scores + i), even);
    return v_reduce_max(v_max_or_second(even, odd));
}

/* Turns scores into exp(score - peak). What earlier blocks gave is scaled down as the peak rises. */
static void NAME(exponentiate)(T *scores, int64_t rows, int64_t count, T *peaks, T *totals, dg_matrix out,
                               int64_t value_width, int is_first) {
    T shifts[LOW_BLOCK], decays[WHOLE_VECTORS(LOW_BLOCK)] = {0};
    for (int64_t row = 0; row < rows; row++) {
        const T peak = NAME(new_peak)(scores + row * SCORE_PITCH, count, peaks[row]);
        shifts[row] = peak == -INFINITY ? 0 : peak;
        decays[row] = peaks[row] - shifts[row];
        peaks[row] = peak;
    }
    for (int64_t row = 0; row < rows; row += LANES(T))
        v_store(decays + row, v_exp_flushed(v_load(decays + row)));
    for (int64_t row = 0; row < rows; row++, scores += SCORE_PITCH) {
        const T shift = shifts[row], decay = decays[row];
        VEC(T) total = {0};
        for (int64_t i = 0; i < count; i += LANES(T)) {
            VEC(T) term = v_exp_flushed(v_load(scores + i) - shift);
            v_store(scores + i, term);
            total += term;
        }
        totals[row] = totals[row] * decay + v_reduce_sum(total);
        T *sums = (T *)out.data + row * out.row;
        if (!is_first) ALONG_ROW(value_width, WRITE(sums, READ(sums) * decay));
    }
}

static void NAME(drop)(const attention *a, T *weights, int64_t head, int64_t top, int64_t rows, int64_t first,
                       int64_t count) {
    T factors[KEY_BLOCK];
    for (int64_t query = top; query < top + rows; query++, weights += SCORE_PITCH) {
        NAME(draw_factors)(a, factors, head, query, first, count);
        for (int64_t i = 0; i < count; i += LANES(T))
            v_store(weights + i, v_load(weights + i) * v_load(factors + i));
    }
}

static void NAME(attend_band)(NAME(job) *job, int64_t head, int64_t begin, int64_t end, T *scores,
                              T *key_room, T *value_room) {
    attention *a = &job->a;
    const dg_matrix out = head_matrix(a, job->out, head, 0);
    T *peaks = job->peaks + head * a->queries, *totals = job->totals + head * a->queries;
    for (int64_t query = begin; query < end; query++) peaks[query] = -INFINITY, totals[query] = 0;
    const int64_t last = keys_seen(a, end, 0, a->keys);
    if (last == 0) NAME(clear)(ROWS_FROM(out, begin), end - begin, a->value_width);
    for (int64_t first = 0; first < last; first += KEY_BLOCK) {
        const int64_t block = least(KEY_BLOCK, last - first);
        const dg_matrix key = head_matrix(a, a->key, head, first);
        const NAME(factor) keys = NAME(make_factor)(a, key_room, gemm_transposed(key), a->width, block);
        const NAME(factor) values =
            NAME(make_factor)(a, value_room, head_matrix(a, a->value, head, first), block, a->value_width);
        for (int64_t top = a->causal ? most(begin, first) : begin; top < end; top += LOW_BLOCK) {
            const int64_t rows = least(LOW_BLOCK, end - top);
            const int64_t count = keys_seen(a, top + rows, first, block);
            const dg_matrix sums = ROWS_FROM(out, top);
            NAME(score)(a, scores, head, top, rows, &keys, first, count);
            NAME(exponentiate)(scores, rows, count, peaks + top, totals + top, sums, a->value_width,
                               first == 0);
            if (a->drops) NAME(drop)(a, scores, head, top, rows, first, count);
            NAME(multiply)(a, sums, first > 0, 1, SCORE_MATRIX(scores), &values, rows, a->value_width, count);
        }
    }
    for (int64_t query = begin; query < end; query++) {
        if (totals[query] == 0) peaks[query] = 0, totals[query] = 1;
        T *sums = (T *)out.data + query * out.row;
        const T share = 1 / totals[query];
        ALONG_ROW(a->value_width, WRITE(sums, READ(sums) * share));
    }
}

static void NAME(attend_bands)(void *context, int64_t begin, int64_t end) {
    NAME(job) *job = context;
    attention *a = &job->a;
    const int64_t block = least(KEY_BLOCK, a->keys), scores = LOW_BLOCK * SCORE_PITCH;
    const int64_t keys = NAME(packed_size)(a->width, block);
    const int64_t values = NAME(packed_size)(block, a->value_width);
    T *room = dg_scratch(DG_SCRATCH_TASK, (size_t)(scores + keys + values) * sizeof(T));
    if (!room) a->out_of_memory = 1;
    for (int64_t task = begin; room && task < end; task++) {
        /* The last band sees the most keys, so it goes first. */
        const int64_t top = (job->bands - 1 - task % job->bands) * job->band;
        NAME(attend_band)(job, task / job->bands, top, least(top + job->band, a->queries), room,
                          room + scores, room + scores + keys);
    }
}

static dg_status NAME(attention)(const dg_arg *args) {
    NAME(job) job = {.out = args[0].array, .peaks = data_or_null(args[1]), .totals = data_or_null(args[2])};
    attention *a = &job.a;
    describe_attention(a, args + 3, args + 7);
    if (args[1].array->numel == 0) return DG_SUCCESS;
    const int64_t heads = a->batch * a->heads;
    job.band = (heads < ENOUGH_TASKS ? 8 : 32) * LOW_BLOCK;
    job.bands = part_count(a->queries, job.band);
    dg_parallel_for(heads * job.bands, attention_grain(a, least(job.band, a->queries)), NAME(attend_bands),
                    &job);
    return a->out_of_memory ? DG_OUT_OF_MEMORY : DG_SUCCESS;
}
DG_KERNEL("attention", "tttttttfiifii", DG_BIT(DTYPE), NAME(attention))
