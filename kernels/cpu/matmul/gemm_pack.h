/* Copies of blocks, in the order in which tiles read them. A template, as gemm_tile.h is. */

/* LANES(T) columns of b that are each contiguous. */
DG_INLINE void TYPED(pack_transposed)(T *to, const T *b, int64_t column, int64_t depth) {
    int64_t p = 0;
    for (; p + PIECE_LANES(T) <= depth; p += PIECE_LANES(T))
        v_copy_transposed(to + p * TILE_WIDTH, TILE_WIDTH, b + p, column);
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
                UNROLLED for (int lane = 0; lane < TILE_WIDTH; lane += LANES(T))
                    v_store(to + p * TILE_WIDTH + lane, v_load(b + p * row + j + lane));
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

/* a becomes strips of depth x strip_height, each starting at its first row times depth. */
static __attribute__((noinline)) void TYPED(pack_a)(T *packed, const T *a, int64_t row, int64_t column,
                                                    int64_t depth, int64_t rows) {
    enum { PASS = 8 }; /* columns, which fill whole cache lines of a strip */
    for (int64_t top = 0; top < depth; top += PASS) {
        int64_t count = least(PASS, depth - top);
        for (int64_t i = 0, height; i < rows; i += height) {
            height = strip_height(rows - i);
            T *to = packed + i * depth + top * height;
            const T *from = a + i * row + top * column;
            if (row == 1 && height == GEMM_TILE_ROWS && count == PASS) {
                if (i % (2 * GEMM_TILE_ROWS) == 0)
                    UNROLLED for (int p = 0; p < PASS; p++)
                        __builtin_prefetch(from + (p + 2 * PASS) * column);
                UNROLLED for (int p = 0; p < PASS; p++)
                    memcpy(to + p * GEMM_TILE_ROWS, from + p * column, GEMM_TILE_ROWS * sizeof(T));
            } else {
                for (int64_t r = 0; r < height; r++)
                    for (int64_t p = 0; p < count; p++) to[p * height + r] = from[p * column + r * row];
            }
        }
    }
}
