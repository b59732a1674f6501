/* The loops around the micro-kernel. A template, as gemm_tile.h is.
 *
 * A block of b stays in the level 2 cache, and a strip of a in level 1 while it crosses that block. */

/* Points a strip at row i and column j of c. Blocks of k after the first add to what c holds. */
DG_INLINE void TYPED(aim)(TYPED(strip) *s, const dg_gemm *g, int64_t i, int64_t j, int accumulate) {
    const dg_matrix *addend = accumulate ? &g->c : &g->addend;
    s->c = (T *)g->c.data + i * g->c.row + j * g->c.column;
    s->c_row = g->c.row;
    s->c_column = g->c.column;
    s->addend = addend->data ? (const T *)addend->data + i * addend->row + j * addend->column : NULL;
    s->addend_row = addend->row;
    s->addend_column = addend->column;
    s->writes_vectors = g->c.column == 1 && (!addend->data || addend->column == 1 || addend->column == 0);
    s->alpha = (T)g->alpha;
    s->scales = g->alpha != 1;
    s->beta = accumulate ? 1 : (T)g->beta;
}

/* A block of b: whole tiles, and then the columns left over, which may lie elsewhere. */
typedef struct {
    const T *tiles, *edge;
    int64_t row, tile, edge_row;
    int64_t columns, whole;
} TYPED(block);

DG_INLINE TYPED(block) TYPED(prepare_b)(const dg_gemm *g, T *packed, int64_t p, int64_t j, int64_t depth) {
    const T *b = (const T *)g->b.data + p * g->b.row + j * g->b.column;
    int64_t columns = least(g->width, g->n - j), whole = columns - columns % TILE_WIDTH;
    if (g->pack_b) {
        int64_t panel = (depth + 1) * TILE_WIDTH; /* the spare row spreads panels over the cache's sets */
        if (!is_still_packed(g, packed, b, depth, columns))
            TYPED(pack_b)(packed, panel, b, g->b.row, g->b.column, depth, columns);
        const T *edge = packed + whole / TILE_WIDTH * panel;
        return (TYPED(block)){packed, edge, TILE_WIDTH, panel, TILE_WIDTH, columns, whole};
    }
    if (columns % LANES(T) == 0)
        return (TYPED(block)){b, b + whole, g->b.row, TILE_WIDTH, g->b.row, columns, whole};
    TYPED(pack_b)(packed, 0, b + whole, g->b.row, 1, depth, columns - whole);
    return (TYPED(block)){b, packed, g->b.row, TILE_WIDTH, TILE_WIDTH, columns, whole};
}

DG_INLINE void TYPED(cross_block)(TYPED(strip) *s, const TYPED(block) *b, int64_t height) {
    int64_t done = 0;
    s->b = b->tiles;
    s->b_row = b->row;
    s->b_tile = b->tile;
    if (height <= 2) {
        UNROLLED for (int vectors = WIDEST_TILE; vectors > GEMM_TILE_VECTORS; vectors /= 2) {
            int64_t end = b->whole - (b->whole - done) % (vectors * LANES(T));
            if (end == done || height * vectors > WIDEST_TILE) continue;
            TYPED(tiles)[height - 1][vectors - 1](s, done, end);
            s->b = b->tiles + (done = end) / TILE_WIDTH * b->tile;
        }
    }
    if (done < b->whole) TYPED(tiles)[height - 1][GEMM_TILE_VECTORS - 1](s, done, b->whole);
    if (b->whole < b->columns) {
        s->b = b->edge;
        s->b_row = b->edge_row;
        TYPED(tiles)[height - 1][(b->columns - b->whole - 1) / LANES(T)](s, b->whole, b->columns);
    }
}

DG_INLINE void TYPED(run_strips)(TYPED(strip) *s, const TYPED(block) *b, int64_t rows, int a_is_packed) {
    for (int64_t height; rows; rows -= height) {
        height = strip_height(rows);
        if (a_is_packed) s->a_column = height;
        TYPED(cross_block)(s, b, height);
        s->a += height * (a_is_packed ? s->depth + STRIP_GAP : s->a_row);
        s->c += height * s->c_row;
        if (s->addend) s->addend += height * s->addend_row;
    }
}

/* Rows [top, bottom) of c. A part of a is packed just before its first use, and kept for the next. */
DG_INLINE void TYPED(run_band)(const dg_gemm *g, int64_t top, int64_t bottom, T *packed_a, T *packed_b) {
    TYPED(strip) s;
    const int64_t lines = part_count(g->depth, LINE_LANES * part_count(least(g->n, g->width), TILE_WIDTH));
    s.a_ahead = !packed_a && g->a.column == 1 ? most(least(lines, 8), 2) * LINE_LANES : 0;
    s.b_ahead = g->pack_b ? 16 * TILE_WIDTH : 2 * TILE_WIDTH;
    for (int64_t p = 0; p < g->k; p += g->depth) {
        s.depth = least(g->depth, g->k - p);
        for (int64_t j = 0; j < g->n; j += g->width) {
            const TYPED(block) b = TYPED(prepare_b)(g, packed_b, p, j, s.depth);
            for (int64_t i = top, rows; i < bottom; i += rows) {
                rows = packed_a ? least(bottom - i, PACKED_ROWS) : bottom - i;
                s.a = (const T *)g->a.data + i * g->a.row + p * g->a.column;
                s.a_row = g->a.row;
                s.a_column = g->a.column;
                if (packed_a) {
                    T *part = packed_a + (g->n > g->width ? (i - top) * (s.depth + STRIP_GAP) : 0);
                    if (j == 0) TYPED(pack_a)(part, s.a, s.a_row, s.a_column, s.depth, rows);
                    s.a = part;
                    s.a_row = 1;
                }
                TYPED(aim)(&s, g, i, j, p > 0);
                TYPED(run_strips)(&s, &b, rows, packed_a != NULL);
            }
        }
    }
}

static __attribute__((noinline)) int TYPED(run_blocks)(const dg_gemm *g) {
    int64_t band = even_block(g->m, BAND_ROWS, PACKED_ROWS);
    int64_t a_elements = g->pack_a ? (g->n > g->width ? band : PACKED_ROWS) * (g->depth + STRIP_GAP) : 0;
    int64_t b_elements = (g->depth + 1) * ((g->pack_b ? g->width : 0) + TILE_WIDTH);
    T *packed = dg_scratch(DG_SCRATCH_GEMM_TASK, (size_t)(a_elements + b_elements) * sizeof(T));
    if (!packed) return 0;
    for (int64_t top = 0; top < g->m; top += band)
        TYPED(run_band)(g, top, least(top + band, g->m), g->pack_a ? packed + b_elements : NULL, packed);
    return 1;
}

/* A small product is a single block, and packs it on the stack. */
static __attribute__((noinline)) int TYPED(run_tiled)(const dg_gemm *g) {
    _Alignas(64) T packed[STACK_BYTES / sizeof(T)];
    int64_t packed_columns = g->pack_b ? g->width : g->n % LANES(T) ? TILE_WIDTH : 0;
    if (g->k > g->depth || g->n > g->width || g->pack_a || g->identity ||
        (g->k + 1) * packed_columns > (int64_t)(STACK_BYTES / sizeof(T)))
        return TYPED(run_blocks)(g);
    TYPED(strip) s;
    s.a = (const T *)g->a.data;
    s.a_row = g->a.row;
    s.a_column = g->a.column;
    s.depth = g->k;
    s.a_ahead = s.b_ahead = 0;
    const TYPED(block) b = TYPED(prepare_b)(g, packed, 0, 0, g->k);
    TYPED(aim)(&s, g, 0, 0, 0);
    TYPED(run_strips)(&s, &b, g->m, 0);
    return 1;
}

static inline void TYPED(run_packed)(const dg_gemm *g, const T *packed, int64_t depth) {
    const int64_t panel = (depth + 1) * TILE_WIDTH, whole = g->n - g->n % TILE_WIDTH;
    const T *edge = packed + whole / TILE_WIDTH * panel;
    const TYPED(block) b = {packed, edge, TILE_WIDTH, panel, TILE_WIDTH, g->n, whole};
    TYPED(strip) s = {.a = (const T *)g->a.data, .a_row = g->a.row, .a_column = g->a.column, .depth = g->k};
    s.b_ahead = 16 * TILE_WIDTH;
    TYPED(aim)(&s, g, 0, 0, 0);
    TYPED(run_strips)(&s, &b, g->m, 0);
}
