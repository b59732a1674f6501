/* Copies of blocks, in the order in which tiles read them. A template, as gemm_tile.h is. */

/* LANES(T) columns of b that are each contiguous. */
DG_INLINE void TYPED(pack_transposed)(T *to, const T *b, int64_t column, int64_t depth) {
    const int run = LINE_PIECES * PIECE_LANES(T);
    int64_t p = 0;
    for (; LINE_PIECES > 1 && p + run <= depth; p += run)
        v_copy_transposed(to + p * TILE_WIDTH, TILE_WIDTH, b + p, column, LINE_PIECES);
    for (; p + PIECE_LANES(T) <= depth; p += PIECE_LANES(T))
        v_copy_transposed(to + p * TILE_WIDTH, TILE_WIDTH, b + p, column, 1);
    for (; p < depth; p++)
        for (int j = 0; j < LANES(T); j++) to[p * TILE_WIDTH + j] = b[p + j * column];
}

/* b becomes panels of depth x TILE_WIDTH, `panel` elements apart. Zeros fill up the last vector. */
static __attribute__((noinline)) void TYPED(pack_b)(T *packed, int64_t panel, const T *b, int64_t row,
                                                    int64_t column, int64_t depth, int64_t columns) {
    int64_t first = column == 1 ? columns - columns % TILE_WIDTH : 0;
    /* A few rows at a time: both the reads and the writes then run along cache lines. */
    for (int64_t top = 0; first && top < depth; top += ROWS_PER_PASS) {
        int64_t bottom = least(top + ROWS_PER_PASS, depth);
        T *to = packed;
        for (int64_t j = 0; j < first; j += TILE_WIDTH, to += panel)
            for (int64_t p = top; p < bottom; p++)
                UNROLLED for (int lane = 0; lane < TILE_WIDTH; lane += LANES(T)) {
                    if (lane % LINE_LANES == 0)
                        __builtin_prefetch(b + (p + 2 * ROWS_PER_PASS) * row + j + lane, 0, 2);
                    v_store(to + p * TILE_WIDTH + lane, v_load(b + p * row + j + lane));
                }
    }
    for (int64_t j = first; j < columns; j += LANES(T)) {
        int64_t lanes = least(columns - j, LANES(T));
        T *to = packed + j / TILE_WIDTH * panel + j % TILE_WIDTH;
        const T *from = b + j * column;
        if (column == 1) {
            for (int64_t p = 0; p < depth; p++)
                v_store(to + p * TILE_WIDTH, v_load_partial(from + p * row, lanes, 0));
        } else if (row == 1 && lanes == LANES(T)) {
            TYPED(pack_transposed)(to, from, column, depth);
        } else {
            for (int64_t p = 0; p < depth; p++, to += TILE_WIDTH, from += row) {
                v_store(to, v_splat(T, 0));
                for (int lane = 0; lane < lanes; lane++) to[lane] = from[lane * column];
            }
        }
    }
}

/* a becomes strips of depth x strip_height, each starting at its first row times `depth + STRIP_GAP`. */
static __attribute__((noinline)) void TYPED(pack_a)(T *packed, const T *a, int64_t row, int64_t column,
                                                    int64_t depth, int64_t rows) {
    enum { PASS = 8, RUN = 8 }; /* columns, which fill whole cache lines of a strip; rows copied at once */
    for (int64_t top = 0; top < depth; top += PASS) {
        const int64_t count = least(PASS, depth - top);
        int64_t i = 0;
        if (row == 1 && count == PASS) {
            for (int p = 0; p < PASS; p++)
                for (int64_t r = 0; r < rows; r += LINE_LANES)
                    __builtin_prefetch(a + r + (top + p + 2 * PASS) * column, 0, 2);
            /* What a copy takes beyond its strip is written over by the next, or lands in the gap. */
            for (; strip_height(rows - i) == GEMM_TILE_ROWS && i + RUN <= rows; i += GEMM_TILE_ROWS) {
                T *to = packed + i * (depth + STRIP_GAP) + top * GEMM_TILE_ROWS;
                UNROLLED for (int p = 0; p < PASS; p++)
                    memcpy(to + p * GEMM_TILE_ROWS, a + i + (top + p) * column, RUN * sizeof(T));
            }
        }
        for (int64_t height; i < rows; i += height) {
            height = strip_height(rows - i);
            T *to = packed + i * (depth + STRIP_GAP) + top * height;
            const T *from = a + i * row + top * column;
            if (row == 1 && height == GEMM_TILE_ROWS)
                for (int64_t p = 0; p < count; p++)
                    memcpy(to + p * GEMM_TILE_ROWS, from + p * column, GEMM_TILE_ROWS * sizeof(T));
            else
                for (int64_t r = 0; r < height; r++)
                    for (int64_t p = 0; p < count; p++) to[p * height + r] = from[p * column + r * row];
        }
    }
}
