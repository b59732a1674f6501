/* A batch of tiny matrices, with one of them in each lane. A template: define T, and TYPED(name) to add a
 * suffix. An element gets the bits that a tile would give it. */

/* Vector i becomes element i of `count` runs, `apart` elements from each other. */
static void TYPED(to_lanes)(T *to, const T *from, int64_t apart, int64_t span, int64_t count) {
    const int64_t last = span - PIECE_LANES(T);
    if (count == LANES(T) && last >= 0) {
        for (int64_t i = 0; i < span; i += PIECE_LANES(T))
            v_copy_transposed(to + least(i, last) * LANES(T), LANES(T), from + least(i, last), apart, 1);
        return;
    }
    for (int64_t i = 0; i < span; i++)
        for (int64_t lane = 0; lane < LANES(T); lane++)
            to[i * LANES(T) + lane] = from[least(lane, count - 1) * apart + i];
}

/* The way back. It reads a whole number of squares. */
static void TYPED(from_lanes)(T *to, const T *from, int64_t apart, int64_t span, int64_t count) {
    for (int64_t i = 0; i < span; i += LANES(T))
        for (int64_t lane = 0; lane < count; lane += PIECE_LANES(T)) {
            VEC(T) runs[PIECE_LANES(T)];
            v_load_across(runs, from + i * LANES(T) + lane, VEC_BYTES, 1);
            _Pragma("GCC unroll 4") for (int j = 0; j < PIECE_LANES(T); j++)
                if (lane + j < count)
                    v_store_partial(to + (lane + j) * apart + i, runs[j], least(span - i, LANES(T)));
        }
}

/* At most LANES products, `apart` from each other in each operand. Their c is contiguous. */
static void TYPED(run_lanes)(const dg_gemm *g, const int64_t *apart, int64_t count) {
    enum { L = LANES(T), RUN = 4 }; /* columns that are summed side by side */
    _Alignas(64) T a[TINY_SPAN * L], b[TINY_SPAN * L], c[TINY_SPAN * L], addend[TINY_SPAN * L];
    const int64_t m = g->m, n = g->n, k = g->k;
    const VEC(T) alpha = v_splat(T, (T)g->alpha), beta = v_splat(T, (T)g->beta);
    TYPED(to_lanes)(a, (const T *)g->a.data, apart[A], span_of(g->a, m, k), count);
    TYPED(to_lanes)(b, (const T *)g->b.data, apart[B], span_of(g->b, k, n), count);
    if (g->addend.data)
        TYPED(to_lanes)(addend, (const T *)g->addend.data, apart[ADDEND], span_of(g->addend, m, n), count);
    for (int64_t first = 0; first < n; first += RUN) {
        int64_t columns[RUN]; /* past the end, the last one again */
        for (int j = 0; j < RUN; j++) columns[j] = least(first + j, n - 1);
        for (int64_t i = 0; i < m; i++) {
            VEC(T) sums[RUN] = {0};
            const T *left = a + i * g->a.row * L, *right = b;
            for (int64_t p = 0; p < k; p++, left += g->a.column * L, right += g->b.row * L)
                for (int j = 0; j < RUN; j++)
                    sums[j] = v_fma(v_load(left), v_load(right + columns[j] * g->b.column * L), sums[j]);
            _Pragma("GCC unroll 4") for (int j = 0; j < RUN; j++) {
                VEC(T) value = sums[j] * alpha;
                if (g->addend.data) {
                    const int64_t at = i * g->addend.row + columns[j] * g->addend.column;
                    value = v_fma(beta, v_load(addend + at * L), value);
                }
                v_store(c + (i * n + columns[j]) * L, value);
            }
        }
    }
    TYPED(from_lanes)((T *)g->c.data, c, apart[C], m * n, count);
}

#undef T
#undef TYPED
