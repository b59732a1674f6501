/* See gemm_sparse.h. For each element of a that is not zero, a tile loads a row from a panel of b. The panel
 * stays in the level 1 cache while a band of rows of a passes over it. */
#include "matmul/gemm_sparse.h"

#include "matmul/gemm_isa.h"
#include "runtime/machine.h"
#include "runtime/pool.h"

#define UNROLLED _Pragma("GCC unroll 8")
#define EACH_VECTOR UNROLLED for (int j = 0; j < VECTORS; j++)

enum {
    W = LANES(float),
    WIDTH = SPARSE_TILE_COLUMNS,
    VECTORS = WIDTH / W,
    DEPTH = 64,        /* of a panel: a mask has a bit for each of its rows */
    BAND = 256,        /* the most rows that share a copy of a panel, */
    FEWEST_ROWS = 48,  /* and the fewest that repay it */
    ROW_LINES = (DEPTH * WIDTH / 16 + BAND - 1) / BAND, /* cache lines of a panel, for each row of a band */
    SAMPLES = 256,
};

/* The share of the dense product's multiply-adds up to which skipping wins. Each needs a load of its own. */
static const double BREAK_EVEN = 0.62;

/* Copies a block that is contiguous along one axis into rows `pitch` long, and fills them up with zeros. */
static void copy_block(float *to, int64_t pitch, dg_matrix x, int64_t rows, int64_t columns) {
    const float *from = (const float *)x.data;
    const int64_t whole = columns - columns % W, done = x.column == 1 ? rows : rows - rows % 4;
    if (x.column == 1) {
        for (int64_t i = 0; i < rows; i++)
            for (int64_t j = 0; j < whole; j += W) v_store(to + i * pitch + j, v_load(from + i * x.row + j));
    } else {
        for (int64_t j = 0, i; j < whole; j += W) {
            for (i = 0; LINE_PIECES > 1 && i + 4 * LINE_PIECES <= done; i += 4 * LINE_PIECES)
                v_copy_transposed(to + i * pitch + j, pitch, from + i + j * x.column, x.column, LINE_PIECES);
            for (; i < done; i += 4)
                v_copy_transposed(to + i * pitch + j, pitch, from + i + j * x.column, x.column, 1);
        }
    }
    for (int64_t i = whole < pitch ? 0 : done; i < rows; i++) {
        for (int64_t j = whole; j < pitch; j += W) v_store(to + i * pitch + j, v_splat(float, 0));
        for (int64_t j = i < done ? whole : 0; j < columns; j++)
            to[i * pitch + j] = from[i * x.row + j * x.column];
    }
}

DG_INLINE uint64_t nonzero_bits(const float *row) {
    uint64_t bits = 0;
    UNROLLED for (int j = 0; j < DEPTH; j += W) bits |= (uint64_t)v_lane_bits(v_load(row + j) != 0) << j;
    return bits;
}

static int is_finite(const float *panel, int64_t depth) {
    vf32 zeros[VECTORS] = {0};
    for (const float *row = panel; depth--; row += WIDTH)
        EACH_VECTOR zeros[j] = v_fma(v_load(row + j * W), v_splat(float, 0), zeros[j]);
    vf32 total = {0};
    EACH_VECTOR total += zeros[j];
    return !v_any(total != 0);
}

/* Adds to `start` the rows of the panel that the mask names, each times its element of a. */
DG_INLINE void multiply_tile(float *sums, const float *start, const float *a, uint64_t mask,
                             const float *panel) {
    vf32 tile[VECTORS];
    EACH_VECTOR tile[j] = v_load(start + j * W);
    for (; mask; mask &= mask - 1) {
        const int64_t p = __builtin_ctzll(mask);
        const float *row = panel + p * WIDTH;
        __asm__("" : "+r"(row)); /* or each load is indexed */
        const vf32 factor = v_splat(float, a[p]);
        EACH_VECTOR tile[j] = v_fma(factor, v_load(row + j * W), tile[j]);
    }
    EACH_VECTOR v_store(sums + j * W, tile[j]);
}

/* Where sums go: c = alpha * sums + beta * addend. Along a row, c is contiguous. */
typedef struct {
    dg_matrix c, addend;
    float alpha, beta;
} target;

DG_INLINE void write_row(const target *t, int64_t i, const float *sums, int64_t columns) {
    float *c = (float *)t->c.data + i * t->c.row;
    const float *addend = t->addend.data ? (const float *)t->addend.data + i * t->addend.row : NULL;
    const vf32 alpha = v_splat(float, t->alpha), beta = v_splat(float, t->beta);
    const int is_constant = t->addend.column == 0;
    for (int64_t j = 0; j < columns; j += W) {
        const int64_t lanes = least(columns - j, W);
        vf32 value = v_load(sums + j) * alpha;
        if (addend && is_constant) value = v_fma(beta, v_splat(float, *addend), value);
        else if (addend) value = v_fma(beta, v_load_partial(addend + j, lanes, 0), value);
        v_store_partial(c + j, value, lanes);
    }
}

/* For a c whose columns are contiguous. `room` holds a panel. */
static void write_columns(target t, const float *sums, int64_t rows, int64_t columns, float *room) {
    t.c = gemm_transposed(t.c);
    t.addend = gemm_transposed(t.addend);
    for (int64_t top = 0; top < rows; top += DEPTH) {
        const int64_t count = least(DEPTH, rows - top);
        copy_block(room, DEPTH, (dg_matrix){(char *)(sums + top * WIDTH), 1, WIDTH}, columns, count);
        for (int64_t j = 0; j < columns; j++) write_row(&t, j, room + j * DEPTH, count);
        t.c = gemm_from(t.c, 0, DEPTH, sizeof(float));
        t.addend = gemm_from(t.addend, 0, DEPTH, sizeof(float));
    }
}

typedef struct {
    float *panel, *sums;
    float *a;        /* the band, in blocks of rows x DEPTH */
    uint64_t *masks; /* one for each row of those blocks */
} rooms;

/* A band of rows times WIDTH columns of b, over one chain of multiply-adds. The first columns copy a. */
static void cross_columns(const rooms *r, target t, dg_matrix a, dg_matrix b, int64_t rows, int64_t columns,
                          int64_t k, int copies_a) {
    static const float zeros[WIDTH];
    float *const sums = r->sums, *const panel = r->panel, *block = r->a;
    uint64_t *masks = r->masks;
    const int line_shift = __builtin_ctz((b.column == 1 ? WIDTH : DEPTH) * sizeof(float) / 64);
    const int64_t run_bytes = (b.column == 1 ? b.row : b.column) * (int64_t)sizeof(float);
    for (int64_t p = 0; p < k; p += DEPTH, block += rows * DEPTH, masks += rows) {
        const int64_t depth = least(DEPTH, k - p);
        const int is_last = p + depth == k;
        if (copies_a) {
            copy_block(block, DEPTH, gemm_from(a, 0, p, sizeof(float)), rows, depth);
            for (int64_t i = 0; i < rows; i++) masks[i] = nonzero_bits(block + i * DEPTH);
        }
        copy_block(panel, WIDTH, gemm_from(b, p, 0, sizeof(float)), depth, columns);
        /* Zero times infinity is NaN, so such a panel skips nothing. */
        const uint64_t forced = is_finite(panel, depth) ? 0 : UINT64_MAX >> (DEPTH - depth);
        const char *next = gemm_from(b, is_last ? 0 : p + DEPTH, is_last ? WIDTH : 0, sizeof(float)).data;
        for (int64_t i = 0; i < rows; i++) {
            /* Each row fetches its share of the next panel. */
            const int64_t run = i * ROW_LINES >> line_shift, line = i * ROW_LINES - (run << line_shift);
            for (int at = 0; at < ROW_LINES; at++)
                __builtin_prefetch(next + run * run_bytes + (line + at) * 64, 0, 2);
            float *row = sums + i * WIDTH;
            multiply_tile(row, p ? row : zeros, block + i * DEPTH, masks[i] | forced, panel);
            if (!is_last || t.c.column != 1) continue;
            if (columns == WIDTH) write_row(&t, i, row, WIDTH);
            else write_row(&t, i, row, columns);
        }
    }
    if (t.c.column != 1) write_columns(t, sums, rows, columns, panel);
}

int dg_gemm_run_sparse(const dg_gemm *g) {
    const int64_t band = part_count(g->m, part_count(g->m, BAND)), size = sizeof(float);
    const int64_t masks = band * part_count(g->depth, DEPTH);
    const int64_t floats = (DEPTH + band) * WIDTH + masks * DEPTH;
    float *room = dg_scratch(DG_SCRATCH_GEMM_TASK, (size_t)(floats * size + masks * 8));
    if (!room) return 0;
    const rooms r = {room, room + DEPTH * WIDTH, room + (DEPTH + band) * WIDTH, (uint64_t *)(room + floats)};
    for (int64_t i = 0; i < g->m; i += band)
        for (int64_t p = 0; p < g->k; p += g->depth)
            for (int64_t j = 0; j < g->n; j += WIDTH) {
                const dg_matrix c = gemm_from(g->c, i, j, size);
                const target t = {c, p ? c : gemm_from(g->addend, i, j, size), (float)g->alpha,
                                  p ? 1 : (float)g->beta};
                cross_columns(&r, t, gemm_from(g->a, i, p, size), gemm_from(g->b, p, j, size),
                              least(band, g->m - i), least(WIDTH, g->n - j),
                              least(g->depth, g->k - p), j == 0);
            }
    return 1;
}

/* The share of nonzero elements at fixed, well-spread places. Dense data shows after a few of them. */
static double density(dg_matrix x, int64_t rows, int64_t columns) {
    int nonzero = 0;
    for (uint32_t sample = 1; sample <= SAMPLES; sample++) {
        const uint64_t down = (sample * 0xc13fa9a9u) >> 16, across = (sample * 0x91e10da5u) >> 16;
        const int64_t i = (int64_t)(down * rows >> 16), j = (int64_t)(across * columns >> 16);
        nonzero += ((const float *)x.data)[i * x.row + j * x.column] != 0;
        if (sample == 12 && nonzero == 12) return 1;
    }
    return (double)nonzero / SAMPLES;
}

/* What skipping the zeros of an m x k operand leaves of the dense product's multiply-adds, counting the
 * padding of tiles and the transposing of results as such. */
static double share_left(dg_matrix a, int64_t m, int64_t n, int64_t k, int64_t c_column) {
    if (m < FEWEST_ROWS || n < 2 * WIDTH) return 1;
    const double padding = (double)(part_count(n, WIDTH) * WIDTH * part_count(k, DEPTH) * DEPTH);
    return density(a, m, k) * padding / (double)(n * k) + (c_column == 1 ? 0 : 8 / (double)k);
}

static inline int has_contiguous_axis(dg_matrix x) { return x.row == 1 || x.column == 1; }

int dg_gemm_plan_sparse(dg_gemm *g) {
    /* Narrow vectors come with processors that cannot load as fast as they multiply. */
    if (VEC_BYTES < 32 || g->dtype != DG_FLOAT32 || g->method != GEMM_TILED || g->depth < DEPTH) return 0;
    if (DEPTH * WIDTH * (int64_t)sizeof(float) > dg_cache_bytes(1) * 3 / 4) return 0;
    if (!has_contiguous_axis(g->a) || !has_contiguous_axis(g->b) || !has_contiguous_axis(g->c)) return 0;
    const int64_t addend_step = g->c.column == 1 ? g->addend.column : g->addend.row;
    if (g->addend.data && addend_step != 0 && addend_step != 1) return 0;
    const double of_a = share_left(g->a, g->m, g->n, g->k, g->c.column);
    const double of_b = share_left(gemm_transposed(g->b), g->n, g->m, g->k, g->c.row);
    if (of_a > BREAK_EVEN && of_b > BREAK_EVEN) return 0;
    if (of_b < of_a) gemm_swap_operands(g);
    g->pack_a = g->pack_b = 1;
    return 1;
}
