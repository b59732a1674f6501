/* The steps on a block that attention and its gradient share. A template, as rows_float.h is. */

#define ROWS_FROM(matrix, first) \
    ((dg_matrix){(matrix).data + (first) * (matrix).row * (int64_t)sizeof(T), (matrix).row, (matrix).column})
#define SCORE_MATRIX(scores) ((dg_matrix){(char *)(scores), SCORE_PITCH, 1})

/* The right side of several products. */
typedef struct {
    dg_matrix source;
    T *packed; /* NULL to read the source itself */
    int64_t depth;
} NAME(factor);

static inline int64_t NAME(packed_size)(int64_t depth, int64_t columns) {
    return dg_gemm_packed_bytes(DTYPE, depth, columns) / (int64_t)sizeof(T);
}

static NAME(factor) NAME(make_factor)(const attention *a, T *room, dg_matrix source, int64_t depth,
                                      int64_t columns) {
    if (a->queries <= FEW_QUERIES) return (NAME(factor)){source, NULL, depth};
    dg_gemm_pack(DTYPE, room, source, depth, columns);
    return (NAME(factor)){source, room, depth};
}

static void NAME(clear)(dg_matrix c, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; row++) {
        T *to = (T *)c.data + row * c.row;
        ALONG_ROW(columns, WRITE(to, v_splat(T, 0)));
    }
}

/* c, which is m x n, becomes alpha * x @ y, or has that added. */
static void NAME(multiply)(attention *a, dg_matrix c, int adds, double alpha, dg_matrix x,
                           const NAME(factor) *y, int64_t m, int64_t n, int64_t k) {
    if (k == 0 && !adds) NAME(clear)(c, m, n);
    if (k == 0 || n == 0) return;
    dg_gemm product = {
        .dtype = DTYPE, .m = m, .n = n, .k = k, .a = x, .b = y->source, .c = c, .alpha = alpha, .beta = 1};
    if (adds) product.addend = c;
    if (y->packed) {
        dg_gemm_run_packed(&product, y->packed, y->depth);
        return;
    }
    dg_gemm_plan(&product);
    if (!dg_gemm_run(&product)) a->out_of_memory = 1;
}

/* A block with a column for each key. Packed keys are padded, so their last vector is a whole one. */
static inline void NAME(multiply_by_keys)(attention *a, T *scores, double alpha, dg_matrix x,
                                          const NAME(factor) *keys, int64_t rows, int64_t count) {
    NAME(multiply)(a, SCORE_MATRIX(scores), 0, alpha, x, keys, rows,
                   keys->packed ? WHOLE_VECTORS(count) : count, keys->depth);
}

static void NAME(apply_mask)(const attention *a, T *scores, int64_t head, int64_t query, int64_t first,
                             int64_t count) {
    const int64_t *strides = a->mask_strides, step = strides[3];
    const int64_t at =
        head / a->heads * strides[0] + head % a->heads * strides[1] + query * strides[2] + first * step;
    int64_t i = 0;
    if (a->mask->dtype == DG_BOOL) {
        const uint8_t *keeps = (const uint8_t *)a->mask->data + at;
        for (; step == 1 && i + LANES(T) <= count; i += LANES(T)) {
            vi32 kept = sizeof(T) == 4 ? v_load_mask_i32(keeps + i) : (vi32)v_load_mask_i64(keeps + i);
            v_store(scores + i, v_select(kept, v_load(scores + i), v_splat(T, -INFINITY)));
        }
        for (; i < count; i++)
            if (!keeps[i * step]) scores[i] = -INFINITY;
    } else {
        const T *terms = (const T *)a->mask->data + at;
        for (; step == 1 && i + LANES(T) <= count; i += LANES(T))
            v_store(scores + i, v_load(scores + i) + v_load(terms + i));
        for (; i < count; i++) scores[i] += terms[i * step];
    }
}

/* Fills a row from `from` up to the end of the vector that holds `count`. */
DG_INLINE void NAME(fill_tail)(T *row, int64_t from, int64_t count, T value) {
    int64_t i = from / LANES(T) * LANES(T);
    if (i < from) {
        v_store(row + i, v_select(v_iota(T) < (T)(from - i), v_load(row + i), v_splat(T, value)));
        i += LANES(T);
    }
    for (; i < count; i += LANES(T)) v_store(row + i, v_splat(T, value));
}

/* The masked scores of `rows` queries from `top` on, with `count` keys from `first` on. Every query must see
 * the first key. What a query does not see is -inf, up to a whole vector. */
static void NAME(score)(attention *a, T *scores, int64_t head, int64_t top, int64_t rows,
                        const NAME(factor) *keys, int64_t first, int64_t count) {
    NAME(multiply_by_keys)(a, scores, a->scale, head_matrix(a, a->query, head, top), keys, rows, count);
    for (int64_t query = top; query < top + rows; query++, scores += SCORE_PITCH) {
        const int64_t seen = keys_seen(a, query + 1, first, count);
        if (a->mask) NAME(apply_mask)(a, scores, head, query, first, seen);
        NAME(fill_tail)(scores, seen, count, -INFINITY);
    }
}

/* What dropout multiplies a row of weights by, up to a whole vector. */
static void NAME(draw_factors)(const attention *a, T *restrict factors, int64_t head, int64_t query,
                               int64_t first, int64_t count) {
    vu64 drawn[(KEY_BLOCK + STEP_WORDS) * 4 / VEC_BYTES];
    const uint64_t start =
        ((uint64_t)head * (uint64_t)a->queries + (uint64_t)query) * (uint64_t)a->keys + (uint64_t)first;
    const word *words = (const word *)drawn + start % 4;
    const uint32_t threshold = a->threshold;
    const T boost = (T)a->boost;
    count = WHOLE_VECTORS(count);
    philox(drawn, count + (int64_t)(start % 4), start / 4, a->seed, a->stream);
    for (int64_t i = 0; i < count; i++) factors[i] = words[i] >= threshold ? boost : 0;
}
