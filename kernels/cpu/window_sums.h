/* Products, means and maxima over staged windows. A template, as window_copies.h is; I is the integer
 * type as wide as T. */

#define EACH_SUM UNROLLED for (int i = 0; i < rows; i++) UNROLLED for (int j = 0; j < vectors; j++)

/* The rows from `top`. The last three arguments are constants, so that the sums stay in registers. A tile
 * that passes the last row repeats it, which is harmless because c is all read before it is written. */
DG_INLINE void TYPED(tile)(const dg_product *p, int64_t top, int rows, int vectors, int is_lanewise) {
    const int64_t last = p->row_count - 1, b_row = p->b_row;
    const char *a[LANEWISE_ROWS], *b = p->b;
    VEC(T) sums[LANEWISE_ROWS][GEMM_TILE_VECTORS];
    UNROLLED for (int i = 0; i < rows; i++) {
        a[i] = p->a + p->rows[least(top + i, last)];
        __asm__("" : "+r"(a[i])); /* or the two offsets are added again for each term */
    }
    EACH_SUM sums[i][j] = v_splat(T, 0);
    const int64_t *term = p->terms, *end = term + p->term_count;
    do {
        const int64_t offset = *term;
        VEC(T) row[GEMM_TILE_VECTORS];
        UNROLLED for (int j = 0; j < vectors; j++) {
            if (!is_lanewise && j * VEC_BYTES % 64 == 0) __builtin_prefetch(b + PREFETCH_BYTES + j * VEC_BYTES);
            row[j] = v_load(AT(b, j * VEC_BYTES));
            IN_REGISTER(row[j]);
        }
        UNROLLED for (int i = 0; i < rows; i++) {
            if (i == GEMM_TILE_ROWS / 2) KEEP_ORDER();
            VEC(T) factor = is_lanewise ? v_load(AT(a[i], offset)) : v_splat(T, *AT(a[i], offset));
            UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] = v_fma(factor, row[j], sums[i][j]);
        }
        b += b_row;
    } while (++term < end);

    T *c[LANEWISE_ROWS];
    UNROLLED for (int i = 0; i < rows; i++) c[i] = AT(p->c, p->c_rows[least(top + i, last)]);
    if (p->adds) EACH_SUM sums[i][j] += v_load(c[i] + j * LANES(T));
    EACH_SUM v_store(c[i] + j * LANES(T), sums[i][j]);
}

/* Tiles of 6 rows and at most two of 4 cover any even number exactly. */
#define TILES(vectors)                                                                      \
    static __attribute__((noinline)) void TYPED(tiles_##vectors)(const dg_product *p) {     \
        int64_t top = 0;                                                                    \
        for (int64_t left; (left = p->row_count - top) > 4 && left != 7 && left != 8; top += 6) \
            TYPED(tile)(p, top, 6, vectors, 0);                                             \
        for (; top < p->row_count; top += 4) TYPED(tile)(p, top, 4, vectors, 0);            \
    }
TILES(1)
TILES(2)
#if GEMM_TILE_VECTORS == 4
TILES(3)
TILES(4)
#endif

static void TYPED(multiply)(const dg_product *p) {
    if (p->is_lanewise)
        for (int64_t top = 0; top < p->row_count; top += LANEWISE_ROWS) TYPED(tile)(p, top, LANEWISE_ROWS, 1, 1);
    else if (p->vectors == 1) TYPED(tiles_1)(p);
#if GEMM_TILE_VECTORS == 4
    else if (p->vectors == 3) TYPED(tiles_3)(p);
    else if (p->vectors == 4) TYPED(tiles_4)(p);
#endif
    else TYPED(tiles_2)(p);
}

static void TYPED(means)(const dg_pooling *pooling) {
    const dg_pooling p = *pooling;
    for (int64_t i = 0; i < p.window_count; i++) {
        const char *window = p.staged + p.windows[i];
        VEC(T) total = v_splat(T, 0);
        for (int64_t tap = 0; tap < p.tap_count;) {
            VEC(T) sum = v_splat(T, 0);
            for (int64_t end = least(tap + SUM_BLOCK, p.tap_count); tap < end; tap++)
                sum += v_load(AT(window, p.taps[tap]));
            total += sum;
        }
        v_store(AT(p.values, i * VEC_BYTES), total / (T)p.divisors[i]);
    }
}

/* Padding is -inf, and a window starts from its first tap in the source, so padding never wins. */
static void TYPED(maxima)(const dg_pooling *pooling) {
    const dg_pooling p = *pooling;
    for (int64_t i = 0; i < p.window_count; i++) {
        const char *window = p.staged + p.windows[i];
        int64_t tap = p.firsts[i];
        VEC(T) best = v_load(AT(window, p.taps[tap]));
        VEC(I) winner = v_splat(I, (I)p.labels[tap]);
        while (++tap < p.tap_count) {
            VEC(T) value = v_load(AT(window, p.taps[tap]));
            MASK(T) stays = (value <= best) | (best != best);
            best = v_select(stays, best, value);
            winner = v_select(stays, winner, v_splat(I, (I)p.labels[tap]));
        }
        v_store(AT(p.values, i * VEC_BYTES), best);
        v_store((I *)(p.winners + i * VEC_BYTES), winner + (I)p.bases[i]);
    }
}

#undef EACH_SUM
#undef TILES
