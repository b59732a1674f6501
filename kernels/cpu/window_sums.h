/* Products, means and maxima over staged windows. A template, as window_copies.h is; I is the integer
 * type as wide as T. */

#define EACH_SUM UNROLLED for (int i = 0; i < rows; i++) UNROLLED for (int j = 0; j < vectors; j++)

/* The last three arguments are constants, so that the sums stay in registers. */
DG_INLINE void TYPED(tile)(const dg_product *p, const int64_t *a_rows, const int64_t *c_rows, int rows,
                           int vectors, int is_lanewise) {
    UNROLLED for (int i = 0; i < 2; i++)
        if (p->ahead[i].per_step) dg_fetch_ahead(&p->ahead[i]);
    const char *a[LANEWISE_ROWS], *b = p->b;
    UNROLLED for (int i = 0; i < rows; i++) {
        a[i] = p->a + a_rows[i];
        __asm__("" : "+r"(a[i])); /* or the two offsets are added again for each term */
    }
    VEC(T) sums[LANEWISE_ROWS][GEMM_TILE_VECTORS];
    EACH_SUM sums[i][j] = v_splat(T, 0);
    const int64_t *term = p->terms, *end = term + p->term_count, b_row = is_lanewise ? VEC_BYTES : p->b_row;
    do {
        const int64_t offset = *term;
        VEC(T) row[GEMM_TILE_VECTORS];
        UNROLLED for (int j = 0; j < vectors; j++) {
            if (vectors > 1 && j * VEC_BYTES % 64 == 0)
                __builtin_prefetch(b + PREFETCH_BYTES + j * VEC_BYTES);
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

    char *c = p->c;
    if (p->adds) EACH_SUM sums[i][j] += v_load(AT(c, c_rows[i]) + j * LANES(T));
    else if (p->bias) EACH_SUM sums[i][j] += v_load(AT(p->bias, j * VEC_BYTES));
    UNROLLED for (int i = 0; i < rows; i++) {
        T *row = AT(c, c_rows[i]);
        UNROLLED for (int j = 0; j < vectors; j++) v_store(row + j * LANES(T), sums[i][j]);
    }
}

/* Rows from `top` to `bottom`. A tile that passes the bottom repeats the last row, which is harmless because
 * it reads all of c before it writes. */
DG_INLINE void TYPED(tiles)(const dg_product *p, int64_t top, int64_t bottom, int rows, int vectors,
                            int is_lanewise) {
    int64_t last_rows[2][LANEWISE_ROWS];
    for (; top < bottom; top += rows) {
        const int64_t *a_rows = p->rows + top, *c_rows = p->c_rows + top;
        if (__builtin_expect(bottom - top < rows, 0)) {
            ROLLED for (int i = 0; i < rows; i++) {
                last_rows[0][i] = a_rows[least(i, bottom - top - 1)];
                last_rows[1][i] = c_rows[least(i, bottom - top - 1)];
            }
            a_rows = last_rows[0];
            c_rows = last_rows[1];
        }
        TYPED(tile)(p, a_rows, c_rows, rows, vectors, is_lanewise);
    }
}

/* Tiles of 6 rows, and then at most two of 4, cover any even number exactly. */
#define TILES(vectors)                                                                  \
    static __attribute__((noinline)) void TYPED(tiles_##vectors)(const dg_product *p) { \
        const int64_t rows = p->row_count, even = rows + rows % 2;                      \
        const int64_t cut = least(most(even - even % 3 * 4, 0), rows);                  \
        TYPED(tiles)(p, 0, cut, 6, vectors, 0);                                         \
        TYPED(tiles)(p, cut, rows, 4, vectors, 0);                                      \
    }
TILES(2)
#if GEMM_TILE_VECTORS == 4
TILES(3)
TILES(4)
#endif

/* One vector wide, a tile needs more rows to have enough independent sums. */
static __attribute__((noinline)) void TYPED(tiles_1)(const dg_product *p) {
    TYPED(tiles)(p, 0, p->row_count, 8, 1, 0);
}

static __attribute__((noinline)) void TYPED(lanewise_tiles)(const dg_product *p) {
    TYPED(tiles)(p, 0, p->row_count, LANEWISE_ROWS, 1, 1);
}

static void TYPED(multiply)(const dg_product *p) {
    if (p->is_lanewise) TYPED(lanewise_tiles)(p);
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
