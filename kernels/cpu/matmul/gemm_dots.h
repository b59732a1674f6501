/* Products with a short side, as dot products along k. A template, as gemm_tile.h is. */

DG_INLINE void TYPED(dot_step)(VEC(T) sums[][DOT_COLUMNS], const T *a, int64_t a_row, const T *const *b,
                               int64_t p, int rows, int64_t lanes) {
    VEC(T) left[DOT_ROWS];
    UNROLLED for (int i = 0; i < rows; i++)
        left[i] = lanes == LANES(T) ? v_load(a + i * a_row + p) : v_load_partial(a + i * a_row + p, lanes, 0);
    UNROLLED for (int j = 0; j < DOT_COLUMNS; j++) {
        VEC(T) right = lanes == LANES(T) ? v_load(b[j] + p) : v_load_partial(b[j] + p, lanes, 0);
        IN_REGISTER(right);
        UNROLLED for (int i = 0; i < rows; i++) sums[i][j] = v_fma(left[i], right, sums[i][j]);
    }
}

/* The dot products of `rows` rows of a with DOT_COLUMNS columns of b. Writes up to a vector too much. */
DG_INLINE void TYPED(dot_tile)(T *out, const T *a, int64_t a_row, const T *const *b, int64_t depth,
                               int rows) {
    VEC(T) sums[DOT_ROWS][DOT_COLUMNS];
    UNROLLED for (int i = 0; i < rows; i++)
        UNROLLED for (int j = 0; j < DOT_COLUMNS; j++) sums[i][j] = v_splat(T, 0);
    int64_t p = 0;
    for (; p + LANES(T) <= depth; p += LANES(T)) TYPED(dot_step)(sums, a, a_row, b, p, rows, LANES(T));
    if (p < depth) TYPED(dot_step)(sums, a, a_row, b, p, rows, (depth - p) & (LANES(T) - 1));
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int j = 0; j < DOT_COLUMNS; j += PIECE_LANES(T)) {
            VEC(T) *square = &sums[i][j];
            v_transpose_pieces(square);
            VEC(T) total = square[0] + square[1];
            if (PIECE_LANES(T) == 4) total += square[PIECE_LANES(T) - 2] + square[PIECE_LANES(T) - 1];
            if (VEC_BYTES == 64) total += (VEC(T))v_swap_words(total, 8);
            if (VEC_BYTES >= 32) total += (VEC(T))v_swap_words(total, 4);
            v_store(out + i * DOT_SUMS_ROW + j, total);
        }
    }
}

static T TYPED(dot_one)(const T *a, const T *b, int64_t depth) {
    VEC(T) sums[4] = {0};
    int64_t p = 0;
    for (; p + 4 * LANES(T) <= depth; p += 4 * LANES(T))
        UNROLLED for (int i = 0; i < 4; i++)
            sums[i] = v_fma(v_load(a + p + i * LANES(T)), v_load(b + p + i * LANES(T)), sums[i]);
    for (; p < depth; p += LANES(T)) {
        int64_t lanes = least(depth - p, LANES(T));
        sums[0] = v_fma(v_load_partial(a + p, lanes, 0), v_load_partial(b + p, lanes, 0), sums[0]);
    }
    return v_reduce_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

static void TYPED(dot_block)(T *sums, const T *a, int64_t a_row, const T *b, int64_t b_column, int64_t rows,
                             int64_t columns, int64_t depth) {
    for (int64_t j = 0; j < columns; j += DOT_COLUMNS) {
        const T *from[DOT_COLUMNS]; /* past the end, the last column again */
        UNROLLED for (int r = 0; r < DOT_COLUMNS; r++) from[r] = b + least(j + r, columns - 1) * b_column;
        for (int64_t i = 0, height; i < rows; i += height) {
            height = rows - i == DOT_ROWS + 1 ? 2 : least(rows - i, DOT_ROWS);
            T *out = sums + i * DOT_SUMS_ROW + j;
            if (height == 1) TYPED(dot_tile)(out, a + i * a_row, a_row, from, depth, 1);
            else if (height == 2) TYPED(dot_tile)(out, a + i * a_row, a_row, from, depth, 2);
            else TYPED(dot_tile)(out, a + i * a_row, a_row, from, depth, DOT_ROWS);
        }
    }
}

static int TYPED(run_dots)(const dg_gemm *g) {
    T sums[DOT_BLOCK_ROWS * DOT_SUMS_ROW], *packed = NULL;
    int64_t packed_row = (g->depth / LANES(T) + 1) * LANES(T);
    if (g->pack_a && !(packed = dg_scratch(DG_SCRATCH_GEMM_TASK, (size_t)(g->m * packed_row) * sizeof(T))))
        return 0;
    const int is_single = g->width == 1; /* by the plan: a block of a larger product must not qualify */
    TYPED(strip) s;
    for (int64_t p = 0; p < g->k; p += g->depth) {
        int64_t depth = least(g->depth, g->k - p), a_row = g->a.row;
        const T *a = (const T *)g->a.data + p * g->a.column, *b = (const T *)g->b.data + p;
        if (g->pack_a) {
            for (int64_t i = 0; i < g->m; i++)
                for (int64_t q = 0; q < depth; q++)
                    packed[i * packed_row + q] = a[i * a_row + q * g->a.column];
            a = packed;
            a_row = packed_row;
        }
        TYPED(aim)(&s, g, 0, 0, p > 0);
        for (int64_t j = 0; j < g->n; j += DOT_BLOCK_COLUMNS) {
            int64_t columns = least(g->n - j, DOT_BLOCK_COLUMNS);
            if (is_single) v_store(sums, v_splat(T, TYPED(dot_one)(a, b, depth)));
            else TYPED(dot_block)(sums, a, a_row, b + j * g->b.column, g->b.column, g->m, columns, depth);
            TYPED(write_sums)(&s, sums, DOT_SUMS_ROW, g->m, j, columns);
        }
    }
    return 1;
}
