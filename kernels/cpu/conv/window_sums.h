/* Products, means and maxima over staged windows. A template, as window_copies.h is; I is the integer
 * type as wide as T. */

#define EACH_SUM UNROLLED for (int i = 0; i < rows; i++) UNROLLED for (int j = 0; j < vectors; j++)

/* The offsets of a tile's rows. */
typedef struct {
    const int64_t *a, *c, *end;
} TYPED(tile_rows);

/* Each term prefetches at `far`, which moves by `far_step`. The last three arguments are constants, so that
 * the sums stay in registers. */
DG_INLINE void TYPED(tile)(const dg_product *p, TYPED(tile_rows) at, const char *far, int64_t far_step,
                           int rows, int vectors, int is_lanewise) {
    UNROLLED for (int i = 0; i < 2; i++)
        if (p->ahead[i].per_step) dg_fetch_ahead(&p->ahead[i]);
    const dg_ending *ending = p->ending;
    if (ending && !is_lanewise) {
        UNROLLED for (int i = 0; i < rows; i++)
            UNROLLED for (int j = 0; j < vectors * VEC_BYTES; j += 64) {
                __builtin_prefetch(ending->to + at.end[i] + j);
                if (ending->addend) __builtin_prefetch(ending->addend + at.end[i] + j);
            }
    }
    const char *a[LANEWISE_ROWS], *b = p->b;
    UNROLLED for (int i = 0; i < rows; i++) {
        a[i] = p->a + at.a[i];
        __asm__("" : "+r"(a[i])); /* or the two offsets are added again for each term */
    }
    VEC(T) sums[LANEWISE_ROWS][GEMM_TILE_VECTORS];
    EACH_SUM sums[i][j] = v_splat(T, 0);
    const int64_t *term = p->terms, *end = term + p->term_count, b_row = p->b_row;
    do {
        const int64_t offset = *term;
        if (!is_lanewise && rows < 8)
            UNROLLED for (int j = 0; j < vectors * VEC_BYTES; j += 64) __builtin_prefetch(far + j);
        GEMM_ADD_TERM(sums, rows, vectors,
                      is_lanewise ? v_load(AT(a[i], offset) + j * LANES(T)) : v_splat(T, *AT(a[i], offset)),
                      v_load(AT(b, j * VEC_BYTES)));
        b += b_row;
        far += far_step;
    } while (++term < end);

    char *c = p->c;
    const int64_t *c_rows = at.c;
    if (p->adds) EACH_SUM sums[i][j] += v_load(AT(c, c_rows[i]) + j * LANES(T));
    else if (p->bias) EACH_SUM sums[i][j] += v_load(AT(p->bias, j * VEC_BYTES));
    if (ending) {
        c = ending->to, c_rows = at.end;
        if (ending->addend) EACH_SUM sums[i][j] += v_load(AT(ending->addend, c_rows[i]) + j * LANES(T));
        if (__builtin_expect(ending->activation != NULL, 0)) {
            VEC(T) spilled[LANEWISE_ROWS * GEMM_TILE_VECTORS];
            EACH_SUM spilled[i * vectors + j] = sums[i][j];
            dg_activate(ending->activation, (char *)spilled, VEC_BYTES, rows * vectors);
            EACH_SUM sums[i][j] = spilled[i * vectors + j];
        } else {
            const VEC(T) low = v_splat(T, (T)ending->low), high = v_splat(T, (T)ending->high);
            EACH_SUM sums[i][j] = TYPED(limited)(sums[i][j], low, high);
        }
    }
    UNROLLED for (int i = 0; i < rows; i++) {
        T *row = AT(c, c_rows[i]);
        UNROLLED for (int j = 0; j < vectors; j++) v_store(row + j * LANES(T), sums[i][j]);
    }
}

/* Rows from `top` to `bottom`. A tile that passes the bottom repeats the last row, which is harmless because
 * it reads all of c before it writes. */
DG_INLINE void TYPED(tiles)(const dg_product *p, int64_t top, int64_t bottom, int rows, int vectors,
                            int is_lanewise) {
    int64_t last_rows[3][LANEWISE_ROWS];
    const int64_t *end_rows = p->ending ? p->end_rows : p->c_rows;
    /* Each tile fetches its rows' share of the next b, or else runs a little ahead in this one. */
    const float share = p->next_b ? (float)p->b_row / (float)p->row_count : 0;
    const int64_t far_step = p->next_b ? (int64_t)(share * (float)rows) + 1 : p->b_row;
    const int64_t far_row = (int64_t)(share * (float)p->term_count);
    const char *far = p->next_b ? p->next_b : p->b + PREFETCH_BYTES;
    for (; top < bottom; top += rows) {
        TYPED(tile_rows) at = {p->rows + top, p->c_rows + top, end_rows + top};
        if (__builtin_expect(bottom - top < rows, 0)) {
            ROLLED for (int i = 0; i < rows; i++) {
                const int64_t row = least(i, bottom - top - 1);
                last_rows[0][i] = at.a[row], last_rows[1][i] = at.c[row], last_rows[2][i] = at.end[row];
            }
            at = (TYPED(tile_rows)){last_rows[0], last_rows[1], last_rows[2]};
        }
        TYPED(tile)(p, at, far + top * far_row, far_step, rows, vectors, is_lanewise);
    }
}

/* Tiles of 6 rows, and then at most two of 4, cover any even number exactly. With 32 registers, a tile two
 * vectors wide has 8 rows. */
#define TILES(name, vectors, is_lanewise)                                                 \
    static __attribute__((noinline)) void TYPED(name##_##vectors)(const dg_product *p) { \
        const int is_high = vectors < GEMM_TILE_VECTORS - 1 && !is_lanewise;              \
        const int64_t rows = p->row_count, even = rows + rows % 2;                        \
        const int64_t cut = least(is_high ? (rows + 3) / 8 * 8 : most(even - even % 3 * 4, 0), rows); \
        TYPED(tiles)(p, 0, cut, is_high ? 8 : 6, vectors, is_lanewise);                   \
        TYPED(tiles)(p, cut, rows, 4, vectors, is_lanewise);                              \
    }
TILES(tiles, 2, 0)
TILES(lanewise_tiles, 2, 1)
#if GEMM_TILE_VECTORS == 4
TILES(tiles, 3, 0)
TILES(tiles, 4, 0)
#endif

/* One vector wide, a tile needs more rows to have enough independent sums. */
static __attribute__((noinline)) void TYPED(tiles_1)(const dg_product *p) {
    TYPED(tiles)(p, 0, p->row_count, 8, 1, 0);
}

static __attribute__((noinline)) void TYPED(lanewise_tiles_1)(const dg_product *p) {
    TYPED(tiles)(p, 0, p->row_count, LANEWISE_ROWS, 1, 1);
}

static void TYPED(multiply)(const dg_product *p) {
    if (p->is_lanewise) (p->vectors == 1 ? TYPED(lanewise_tiles_1) : TYPED(lanewise_tiles_2))(p);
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

/* Pools `vectors` at one window, the last of them `lanes` wide. `vectors` and `is_maximum` are constants. */
DG_INLINE void TYPED(pool_vectors)(const dg_row_pooling *p, const T *from, T *to, int vectors, int64_t lanes,
                                   int is_maximum) {
    VEC(T) totals[POOLED_VECTORS], sums[POOLED_VECTORS];
    const VEC(T) start = v_splat(T, is_maximum ? -INFINITY : 0);
    UNROLLED for (int j = 0; j < vectors; j++) totals[j] = start;
    for (int64_t tap = 0; tap < p->tap_count;) {
        const int64_t end = is_maximum ? p->tap_count : least(tap + SUM_BLOCK, p->tap_count);
        UNROLLED for (int j = 0; j < vectors; j++) sums[j] = start;
        ROLLED for (; tap < end; tap++) {
            const T *at = AT(from, p->taps[tap]);
            UNROLLED for (int j = 0; j < vectors; j++) {
                VEC(T) value = lanes < LANES(T) ? v_load_partial(at, lanes, 0) : v_load(at + j * LANES(T));
                sums[j] = is_maximum ? v_max(value, sums[j]) : sums[j] + value;
            }
        }
        UNROLLED for (int j = 0; j < vectors; j++) totals[j] = is_maximum ? sums[j] : totals[j] + sums[j];
    }
    UNROLLED for (int j = 0; j < vectors; j++)
        v_store_partial(to + j * LANES(T), is_maximum ? totals[j] : totals[j] / (T)p->divisor, lanes);
}

DG_INLINE void TYPED(pool_windows)(const dg_row_pooling p, int is_maximum) {
    for (int64_t i = 0; i < p.window_count; i++) {
        const T *from = AT(p.from, i * p.pitch);
        T *to = (T *)p.to + i * p.channels;
        int64_t j = 0;
        for (; j + POOLED_VECTORS * LANES(T) <= p.channels; j += POOLED_VECTORS * LANES(T))
            TYPED(pool_vectors)(&p, from + j, to + j, POOLED_VECTORS, LANES(T), is_maximum);
        for (; j + LANES(T) <= p.channels; j += LANES(T))
            TYPED(pool_vectors)(&p, from + j, to + j, 1, LANES(T), is_maximum);
        if (j < p.channels) TYPED(pool_vectors)(&p, from + j, to + j, 1, p.channels % LANES(T), is_maximum);
    }
}

static void TYPED(pool_row)(const dg_row_pooling *pooling) {
    if (pooling->divisor == 0) TYPED(pool_windows)(*pooling, 1);
    else TYPED(pool_windows)(*pooling, 0);
}

#undef EACH_SUM
#undef TILES
