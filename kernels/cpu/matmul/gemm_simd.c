/* Plans a matrix product, and instantiates the templates that run it. */
#include "matmul/gemm.h"

#include <stdlib.h>

#define GEMM_ACCUMULATE(sum, a, b) ((sum) = MULTIPLY_ADD(a, b, sum))
#define GEMM_KEEP(b) (void)(b)

#include "matmul/gemm_term.h"
#include "runtime/machine.h"
#include "runtime/pool.h"

#define UNROLLED _Pragma("GCC unroll 8")
#define ROLLED _Pragma("GCC unroll 1")
#define LINE_LANES ((int)(64 / sizeof(T)))
#define TILE_WIDTH (GEMM_TILE_VECTORS * LANES(T))
#define DOT_SUMS_ROW (DOT_BLOCK_COLUMNS + LANES(T))

enum {
    WIDEST_TILE = 8,         /* vectors in a tile of one row */
    MAX_DEPTH = 512,         /* of a block: also the longest chain of roundings */
    PREFETCH_DEPTH = 96,     /* from which a tile lasts long enough to prefetch its part of c */
    STREAMED_ROWS = 24,      /* of a, up to which b is read too few times to be worth packing */
    STREAMED_DEPTH = 32,     /* rows of such a b that a prefetcher can follow at once */
    STREAMED_WIDTH = 4096,
    ROWS_PER_PASS = 4,       /* that packing b reads side by side */
    PACKED_ROWS = 96,        /* of a, packed at a time */
    STRIP_GAP = 8,           /* spare columns, which spread their strips over the cache's sets */
    BAND_ROWS = 1536,        /* of a, kept packed at a time */
    STACK_BYTES = 24 << 10,  /* of packed b that need no scratch memory */
    DOT_ROWS = 3,            /* the register tile of dot products */
    DOT_COLUMNS = 4,
    DOT_BLOCK_ROWS = 16,     /* the most rows that run as dot products */
    DOT_BLOCK_COLUMNS = 64,
};

/* The last two strips share their rows evenly, because a strip of few rows is slow. */
static inline int64_t strip_height(int64_t rows_left) {
    if (rows_left <= GEMM_TILE_ROWS) return rows_left;
    return rows_left < 2 * GEMM_TILE_ROWS - 2 ? (rows_left + 1) / 2 : GEMM_TILE_ROWS;
}

/* The least multiple of `step` that cuts `size` into as few blocks as `limit` does. */
DG_INLINE int64_t even_block(int64_t size, int64_t limit, int64_t step) {
    if (size > limit) size = part_count(size, part_count(size, limit));
    return (size + step - 1) / step * step;
}

/* Whether this thread has just packed that block to the same place. If not, it is about to. */
static int is_still_packed(const dg_gemm *g, const void *to, const void *from, int64_t depth,
                           int64_t columns) {
    static _Thread_local uint64_t last[5];
    if (!g->identity) return 0;
    const uint64_t now[5] = {g->identity, (uintptr_t)to, (uintptr_t)from, (uint64_t)depth, (uint64_t)columns};
    const int is_same = memcmp(last, now, sizeof now) == 0;
    memcpy(last, now, sizeof now);
    return is_same;
}

#define MULTIPLY_ADD(a, row, sum) v_fma(v_splat(T, *(a)), row, sum)

#define T float
#define TYPED(name) name##_f32
#include "matmul/gemm_tile.h"
#include "matmul/gemm_pack.h"
#include "matmul/gemm_blocks.h"
#include "matmul/gemm_dots.h"
#undef T
#undef TYPED

#define T double
#define TYPED(name) name##_f64
#include "matmul/gemm_tile.h"
#include "matmul/gemm_pack.h"
#include "matmul/gemm_blocks.h"
#include "matmul/gemm_dots.h"
#undef T
#undef TYPED

#if VEC_DOTS_PAIRS
#undef MULTIPLY_ADD
#define MULTIPLY_ADD(a, row, sum) v_dot_pairs(v_splat(int32_t, *(const int32_t *)(a)), (vi32)(row), sum)
#define T float
#define TYPED(name) name##_words
#include "matmul/gemm_tile.h"
#include "matmul/gemm_pack.h"
#include "matmul/gemm_blocks.h"
#undef T
#undef TYPED
int dg_gemm_run_words(const dg_gemm *g) { return run_tiled_words(g); }
#else
int dg_gemm_run_words(const dg_gemm *g) { return (void)g, 0; }
#endif

/* Unsigned, so that overflow wraps around. */
#define INTEGER_PRODUCT(name, U)                                                                       \
    static int name(const dg_gemm *g) {                                                                \
        enum { WIDTH = 64 };                                                                           \
        const U alpha = (U)(int64_t)g->alpha, beta = (U)(int64_t)g->beta;                              \
        const dg_matrix a = g->a, b = g->b, c = g->c, addend = g->addend;                              \
        for (int64_t first = 0; first < g->n; first += WIDTH) {                                        \
            const int64_t columns = least(g->n - first, WIDTH);                                     \
            for (int64_t i = 0; i < g->m; i++) {                                                       \
                U sums[WIDTH] = {0};                                                                   \
                for (int64_t p = 0; p < g->k; p++) {                                                   \
                    const U factor = ((U *)a.data)[i * a.row + p * a.column];                          \
                    const U *row = (U *)b.data + p * b.row + first * b.column;                         \
                    if (b.column == 1 && columns == WIDTH)                                             \
                        for (int j = 0; j < WIDTH; j++) sums[j] += factor * row[j];                    \
                    else                                                                               \
                        for (int j = 0; j < columns; j++) sums[j] += factor * row[j * b.column];       \
                }                                                                                      \
                for (int64_t j = first; j < first + columns; j++) {                                    \
                    U extra = addend.data ? ((U *)addend.data)[i * addend.row + j * addend.column] : 0; \
                    ((U *)c.data)[i * c.row + j * c.column] = alpha * sums[j - first] + beta * extra;  \
                }                                                                                      \
            }                                                                                          \
        }                                                                                              \
        return 1;                                                                                      \
    }

INTEGER_PRODUCT(run_i32, uint32_t)
INTEGER_PRODUCT(run_i64, uint64_t)

int dg_gemm_run(const dg_gemm *g) {
    switch (g->method) {
    case GEMM_TILED: return g->dtype == DG_FLOAT32 ? run_tiled_f32(g) : run_tiled_f64(g);
    case GEMM_DOTS: return g->dtype == DG_FLOAT32 ? run_dots_f32(g) : run_dots_f64(g);
    default: return g->dtype == DG_INT32 ? run_i32(g) : run_i64(g);
    }
}

void dg_gemm_pack(int dtype, void *packed, dg_matrix b, int64_t depth, int64_t columns) {
    const int64_t panel = (depth + 1) * (GEMM_TILE_BYTES / dg_itemsize(dtype));
    if (dtype == DG_FLOAT32)
        pack_b_f32(packed, panel, (const float *)b.data, b.row, b.column, depth, columns);
    else pack_b_f64(packed, panel, (const double *)b.data, b.row, b.column, depth, columns);
}

void dg_gemm_run_packed(const dg_gemm *g, const void *packed, int64_t depth) {
    if (g->dtype == DG_FLOAT32) run_packed_f32(g, packed, depth);
    else run_packed_f64(g, packed, depth);
}

/* Costs are estimates, in the time of one vector multiply-add. Moving a single element takes about 2.5. */
DG_INLINE double tiled_cost(int64_t m, int64_t n, int64_t k, dg_matrix b, int64_t c_column, int lanes) {
    double vectors = (double)((n + lanes - 1) / lanes), per_k = vectors * (double)m;
    if (per_k < 8) per_k = 8;          /* too few sums to hide the latency */
    else if (n <= lanes) per_k *= 1.3; /* a load for every multiply-add */

    double transposing = (double)n * (double)k * (VEC_BYTES / lanes) > STACK_BYTES ? 8 : 4;
    if (b.column == 1) per_k += n % lanes ? 3 : 0;
    else if (b.row == 1) per_k += transposing * (double)(n / lanes) + 2.5 * (double)(n % lanes);
    else per_k += 2.5 * (double)n;

    double per_row = c_column == 1 ? 2 * vectors + (n % lanes ? 16 : 0) : 4.0 * (double)n;
    return per_k * (double)k + per_row * (double)m * (double)part_count(k, MAX_DEPTH);
}

DG_INLINE double dots_cost(int64_t m, int64_t n, int64_t k, int64_t a_column, int64_t b_row,
                           int64_t c_column, int lanes) {
    if (m > DOT_BLOCK_ROWS || b_row != 1) return INFINITY;
    double per_vector = m == 1 ? 2 : 1.15, to_reduce_and_write = c_column == 1 ? 7 : 11;
    double per_dot = per_vector * (double)((k + lanes - 1) / lanes) + to_reduce_and_write;
    double columns = (double)(m == 1 && n == 1 ? 1 : (n + DOT_COLUMNS - 1) / DOT_COLUMNS * DOT_COLUMNS);
    return (double)m * (per_dot * columns + (a_column == 1 ? 0 : 2.5 * (double)k));
}

DG_INLINE void choose_method(dg_gemm *g, int lanes) {
    g->method = GEMM_TILED;
    int is_tiny = (g->m | g->k) < 16; /* choosing a method would take longer than running any */
    if (g->b.column == 1 && g->c.column == 1 && (g->n % lanes == 0 || is_tiny)) return;
    double tiled = tiled_cost(g->m, g->n, g->k, g->b, g->c.column, lanes);
    double dots = dots_cost(g->m, g->n, g->k, g->a.column, g->b.row, g->c.column, lanes);
    double swapped_tiled = tiled_cost(g->n, g->m, g->k, gemm_transposed(g->a), g->c.row, lanes);
    double swapped_dots = dots_cost(g->n, g->m, g->k, g->b.row, g->a.column, g->c.row, lanes);
    if ((swapped_tiled < swapped_dots ? swapped_tiled : swapped_dots) < (tiled < dots ? tiled : dots)) {
        gemm_swap_operands(g);
        tiled = swapped_tiled;
        dots = swapped_dots;
    }
    if (dots < tiled) g->method = GEMM_DOTS;
}

DG_INLINE void choose_blocks(dg_gemm *g, int64_t size) {
    const int64_t lanes = VEC_BYTES / size, tile = GEMM_TILE_BYTES / size;
    if (g->method == GEMM_DOTS) {
        g->pack_a = g->a.column != 1;
        g->pack_b = 0;
        g->depth = even_block(g->k, (g->m <= DOT_ROWS ? MAX_DEPTH / 2 : MAX_DEPTH / 4) * lanes, lanes);
        g->width = g->m == 1 && g->n == 1 ? 1 : DOT_BLOCK_COLUMNS;
        return;
    }
    g->pack_a = 0;
    g->pack_b = g->b.column != 1;
    if ((g->k | g->n | llabs(g->a.column) | llabs(g->b.row)) < 128) { /* fits any cache */
        g->depth = g->k;
        g->width = even_block(g->n, g->n, tile);
        return;
    }
    const int64_t level1 = dg_cache_bytes(1), level2 = dg_cache_bytes(2);
    g->depth = even_block(g->k, least(level1 / 16 / size, MAX_DEPTH), 1);
    /* A span is the memory that one pass along k walks over. An operand with a long one is packed if many
     * tiles read it. Otherwise it is streamed, in blocks so shallow that the prefetcher can follow. */
    int64_t a_span = llabs(g->a.column) * size * g->depth;
    if (a_span > 4 * level1 && g->m > STREAMED_ROWS) {
        if (g->n > 2 * tile || g->c.column != 1) g->pack_a = 1;
        else g->depth = least(g->depth, 2 * STREAMED_DEPTH);
    }
    int64_t b_span = llabs(g->b.row) * size * g->depth;
    g->pack_b |= b_span > level1 && (g->m > STREAMED_ROWS || g->c.column != 1);
    int64_t width = g->pack_b ? level2 / 2 / (size * g->depth) : STREAMED_WIDTH;
    g->width = even_block(g->n, width, tile);
    if (!g->pack_b && b_span > level2 / 2) g->depth = least(g->depth, STREAMED_DEPTH);
}

void dg_gemm_plan(dg_gemm *g) {
    /* An axis of size 1 may be given any stride. */
    if (g->m == 1) g->a.row = g->c.row = g->addend.row = 1;
    if (g->n == 1) g->b.column = g->c.column = g->addend.column = 1;
    if (g->k == 1) g->a.column = g->b.row = 1;
    g->swapped = 0;
    g->identity = 0;
    if (g->dtype == DG_FLOAT32) {
        choose_method(g, LANES(float));
        choose_blocks(g, sizeof(float));
    } else if (g->dtype == DG_FLOAT64) {
        choose_method(g, LANES(double));
        choose_blocks(g, sizeof(double));
    } else {
        g->method = GEMM_INTEGER;
        g->pack_a = g->pack_b = 0;
        g->depth = g->k;
        g->width = g->n;
    }
}
