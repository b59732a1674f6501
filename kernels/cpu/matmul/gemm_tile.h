/* The register-tiled micro-kernel. A template: define T, MULTIPLY_ADD, and TYPED(name) to add a suffix.
 *
 * Each element is one chain of multiply-adds in the order of k, then fma(beta, addend, alpha * sum), in
 * a tile of any shape. So how a product is cut into tiles never changes a bit. */

#define EACH_SUM UNROLLED for (int i = 0; i < rows; i++) UNROLLED for (int j = 0; j < vectors; j++)

/* A strip of tiles side by side. */
typedef struct {
    const T *a, *b, *addend;
    T *c;
    int64_t a_row, a_column;
    int64_t b_row, b_tile; /* b is contiguous along a tile, and readable up to a whole vector */
    int64_t c_row, c_column, addend_row, addend_column;
    int64_t b_ahead;       /* how far ahead of each read b is prefetched */
    int64_t a_ahead;       /* how much of each row of the next strip a tile prefetches */
    int64_t depth;
    T alpha, beta;
    int scales;         /* alpha is not 1 */
    int writes_vectors; /* along a row, c is contiguous, and the addend contiguous or constant */
} TYPED(strip);

/* Writes a column of vectors. Callers pass constants where they can, to get a loop with no decisions. */
DG_INLINE void TYPED(write_vectors)(const TYPED(strip) *s, const T *sums, int64_t sums_row, int64_t rows,
                                    int64_t j, int64_t lanes, int has_addend, int is_contiguous) {
    const int64_t c_row = s->c_row, c_column = s->c_column;
    const int64_t addend_row = s->addend_row, addend_column = is_contiguous ? 1 : s->addend_column;
    const VEC(T) alpha = v_splat(T, s->alpha), beta = v_splat(T, s->beta);
    const T *addend = has_addend ? s->addend + j * addend_column : NULL;
    for (T *c = s->c + j * c_column; rows--; c += c_row, sums += sums_row) {
        VEC(T) value = v_load(sums) * alpha;
        if (has_addend) {
            VEC(T) term = v_splat(T, *addend);
            if (addend_column == 1)
                term = lanes == LANES(T) ? v_load(addend) : v_load_partial(addend, lanes, 0);
            else if (addend_column)
                ROLLED for (int lane = 1; lane < lanes; lane++)
                    term = v_select(v_iota(T) == (T)lane, v_splat(T, addend[lane * addend_column]), term);
            value = v_fma(beta, term, value);
            addend += addend_row;
        }
        if (is_contiguous || c_column == 1) v_store_partial(c, value, lanes);
        else
            for (int lane = 0; lane < lanes; lane++) c[lane * c_column] = value[lane];
    }
}

/* Writes `rows` x `columns` sums to c, from column `first`, for any strides and any width. */
static __attribute__((noinline)) void TYPED(write_sums)(const TYPED(strip) *s, const T *sums,
                                                        int64_t sums_row, int64_t rows, int64_t first,
                                                        int64_t columns) {
    for (int64_t j = first; j < first + columns; j += LANES(T), sums += LANES(T)) {
        int64_t lanes = least(first + columns - j, LANES(T));
        if (!s->writes_vectors || (s->addend && !s->addend_column))
            TYPED(write_vectors)(s, sums, sums_row, rows, j, lanes, s->addend != NULL, 0);
        else if (s->addend) TYPED(write_vectors)(s, sums, sums_row, rows, j, lanes, 1, 1);
        else if (lanes == LANES(T)) TYPED(write_vectors)(s, sums, sums_row, rows, j, LANES(T), 0, 1);
        else TYPED(write_vectors)(s, sums, sums_row, rows, j, lanes & (LANES(T) - 1), 0, 1);
    }
}

/* Goes on from `done` along the next strip of a. The hardware is slow to follow so many short runs. */
DG_INLINE int64_t TYPED(prefetch_a)(const TYPED(strip) *s, int64_t done) {
    const int64_t end = least(done + s->a_ahead, s->depth);
    ROLLED for (; done < end; done += LINE_LANES)
        UNROLLED for (int i = 0; i < GEMM_TILE_ROWS; i++)
            __builtin_prefetch(s->a + (GEMM_TILE_ROWS + i) * s->a_row + done, 0, 2);
    return done;
}

/* Computes columns [first, end) of a strip, reading b from the start. `rows` and `vectors` are constants,
 * so that the sums stay in registers. */
DG_INLINE void TYPED(multiply_tiles)(const TYPED(strip) *s, int64_t first, int64_t end, int rows,
                                     int vectors) {
    const int width = vectors * LANES(T);
    const int64_t b_tile = s->b_tile;
    const T *tile = s->b;
    int64_t fetched = 0;
    do {
        if (s->depth >= PREFETCH_DEPTH) {
            /* Stores alone do not hold a wide tile up, but so many prefetches do. */
            const int fetched_rows = VEC_BYTES < 64 || s->addend == s->c ? rows : 0;
            ROLLED for (int i = 0; i < fetched_rows; i++)
                for (int j = 0; j < width; j += LINE_LANES)
                    __builtin_prefetch(s->c + i * s->c_row + first + j);
            if (rows == GEMM_TILE_ROWS) fetched = TYPED(prefetch_a)(s, fetched);
        }

        VEC(T) sums[GEMM_TILE_ROWS][WIDEST_TILE];
        EACH_SUM sums[i][j] = v_splat(T, 0);
        const T *a = s->a, *b = tile;
        const int64_t a_row = s->a_row, a_column = s->a_column, b_row = s->b_row, b_ahead = s->b_ahead;
        int64_t left = s->depth;
        do {
            if (vectors == GEMM_TILE_VECTORS)
                UNROLLED for (int j = 0; j < width; j += LINE_LANES) __builtin_prefetch(b + b_ahead + j);
            GEMM_ADD_TERM(sums, rows, vectors, a + i * a_row,
                          v_load(b + j / GEMM_TILE_VECTORS * b_tile + j % GEMM_TILE_VECTORS * LANES(T)));
            a += a_column;
            b += b_row;
        } while (--left);

        if (__builtin_expect(end - first < width || !s->writes_vectors, 0)) {
            T spilled[GEMM_TILE_ROWS * GEMM_TILE_VECTORS * LANES(T)];
            EACH_SUM v_store(spilled + i * width + j * LANES(T), sums[i][j]);
            TYPED(write_sums)(s, spilled, width, rows, first, least(end - first, width));
        } else {
            if (__builtin_expect(s->scales, 0)) EACH_SUM sums[i][j] *= s->alpha;
            if (s->addend) {
                const T *addend = s->addend + (s->addend_column ? first : 0);
                const VEC(T) beta = v_splat(T, s->beta);
                const int64_t addend_row = s->addend_row;
                if (s->addend_column)
                    EACH_SUM sums[i][j] =
                        v_fma(beta, v_load(addend + i * addend_row + j * LANES(T)), sums[i][j]);
                else
                    EACH_SUM sums[i][j] = v_fma(beta, v_splat(T, addend[i * addend_row]), sums[i][j]);
            }
            T *c = s->c + first;
            const int64_t c_row = s->c_row;
            EACH_SUM v_store(c + i * c_row + j * LANES(T), sums[i][j]);
        }
        tile += (vectors + GEMM_TILE_VECTORS - 1) / GEMM_TILE_VECTORS * b_tile;
    } while ((first += width) < end);
}

/* With one or two rows, a tile needs more vectors to have enough independent sums. */
#if GEMM_TILE_VECTORS == 2
#define TILE_SHAPES(X) X(1, 8) X(1, 4) X(2, 4) TILE_HEIGHTS(X, 1) TILE_HEIGHTS(X, 2)
#else
#define TILE_SHAPES(X) X(1, 8) TILE_HEIGHTS(X, 1) TILE_HEIGHTS(X, 2) TILE_HEIGHTS(X, 3) TILE_HEIGHTS(X, 4)
#endif
#define TILE_HEIGHTS(X, vectors) \
    X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors) X(5, vectors) X(6, vectors)
#define TILE_FUNCTION(rows, vectors)                                                                  \
    static void TYPED(tiles_##rows##x##vectors)(const TYPED(strip) *s, int64_t first, int64_t end) { \
        TYPED(multiply_tiles)(s, first, end, rows, vectors);                                          \
    }
#define TILE_ENTRY(rows, vectors) [rows - 1][vectors - 1] = TYPED(tiles_##rows##x##vectors),

TILE_SHAPES(TILE_FUNCTION)

/* By rows - 1 and vectors - 1. A tile wider than GEMM_TILE_VECTORS spans several tiles of b. */
static void (*const TYPED(tiles)[GEMM_TILE_ROWS][WIDEST_TILE])(const TYPED(strip) *, int64_t, int64_t) = {
    TILE_SHAPES(TILE_ENTRY)};

#undef EACH_SUM
#undef TILE_SHAPES
#undef TILE_HEIGHTS
#undef TILE_FUNCTION
#undef TILE_ENTRY
