/* See gemm_half.h. Blocks of the operands are staged in the cache, and the float32 product does the rest. */
#include "matmul/gemm_half.h"

#include "elementwise/map.h"
#include "matmul/gemm_isa.h"
#include "runtime/machine.h"
#include "runtime/pool.h"

enum {
    BAND = 384,           /* rows of a that share a staged block of b */
    DEPTH = 256,
    WIDTH = 128,
    FEW_ROWS = 24,        /* up to which the time goes into reading b, */
    STREAMED = 8192,      /* in blocks of this many elements, */
    STREAMED_RUN = 1024,  /* and runs of this many */
    SUMS = 1 << 18,       /* held at a time */
    /* A bfloat16 from 2^-56 up is a multiple of 2^-63. So no sum of products of such is subnormal. */
    SMALLEST_PAIRED = (127 - 56) << 7,
};

/* Long runs get a spare cache line, which spreads them over the cache's sets. */
static inline int64_t pitch_for(int64_t run) { return run % 128 ? run : run + 16; }
static inline int64_t room_for(int64_t rows, int64_t columns) {
    return (rows * columns + 16 * most(rows, columns) + 15) / 16 * 16;
}

static inline dg_matrix staged(float *room, int by_columns, int64_t rows, int64_t columns) {
    return (dg_matrix){(char *)room, by_columns ? 1 : pitch_for(columns), by_columns ? pitch_for(rows) : 1};
}

static inline void describe(dg_array *array, dg_matrix x, int dtype, int64_t rows, int64_t columns) {
    array->data = x.data;
    array->dtype = dtype;
    array->rank = 2;
    array->shape[0] = rows, array->shape[1] = columns;
    array->strides[0] = x.row, array->strides[1] = x.column;
    dg_update_layout(array);
}

static void convert(dg_matrix to, int to_dtype, dg_matrix from, int from_dtype, int64_t rows,
                    int64_t columns) {
    dg_array out, source;
    if (to.column != 1) {
        const int64_t height = rows;
        to = gemm_transposed(to), from = gemm_transposed(from), rows = columns, columns = height;
    }
    describe(&out, to, to_dtype, rows, columns);
    describe(&source, from, from_dtype, rows, columns);
    dg_copy(&out, &source);
}

/* Joins two lines into one of pairs. With no `high`, those halves are zero. */
DG_INLINE void join(uint32_t *restrict to, const uint16_t *low, const uint16_t *high, int64_t step,
                    int64_t count) {
    for (int64_t i = 0; i < count; i++) to[i] = low[i * step] | (high ? (uint32_t)high[i * step] << 16 : 0);
}

static int has_tiny(const uint32_t *pairs, int64_t count) {
    const uint16_t *halves = (const uint16_t *)pairs;
    uint16_t found = 0;
    for (int64_t i = 0; i < 2 * count; i++)
        found |= (uint16_t)((halves[i] & 0x7fff) - 1) < SMALLEST_PAIRED - 1;
    return found;
}

/* Pairs neighbours along the rows of x. Returns 0 if an element is too small. */
static int pair_up(dg_matrix to, dg_matrix x, int64_t rows, int64_t depth) {
    const uint16_t *from = (const uint16_t *)x.data;
    const int64_t pairs = (depth + 1) / 2;
    int tiny = 0;
    if (x.column == 1) {
        for (int64_t i = 0; i < rows; i++) {
            uint32_t *line = (uint32_t *)to.data + i * to.row;
            line[pairs - 1] = 0;
            memcpy(line, from + i * x.row, (size_t)depth * sizeof *from);
            tiny |= has_tiny(line, pairs);
        }
        return !tiny;
    }
    for (int64_t p = 0; p < pairs; p++) {
        uint32_t *line = (uint32_t *)to.data + p * to.column;
        const uint16_t *low = from + 2 * p * x.column, *high = 2 * p + 1 < depth ? low + x.column : NULL;
        if (x.row == 1 && high) join(line, low, high, 1, rows);
        else join(line, low, high, x.row, rows);
        tiny |= has_tiny(line, rows);
    }
    return !tiny;
}

/* Stages a block of a, or of b transposed, contiguous along the same axis. Absent if pair_up fails. */
static dg_matrix stage(float *room, dg_matrix x, int dtype, int64_t rows, int64_t depth, int in_pairs) {
    dg_matrix to = staged(room, x.column != 1, rows, in_pairs ? (depth + 1) / 2 : depth);
    if (!in_pairs) convert(to, DG_FLOAT32, x, dtype, rows, depth);
    else if (!pair_up(to, x, rows, depth)) to.data = NULL;
    return to;
}

static inline int64_t block_width(const dg_gemm *g) { return least(g->width, g->n); }

/* Sums a product that fits `sums`. */
static int sum_blocks(const dg_gemm *g, dg_matrix sums, float *a_room, float *b_room, int in_pairs) {
    const int64_t size = sizeof(uint16_t), tile = GEMM_TILE_BYTES / sizeof(float);
    dg_gemm block = *g;
    block.dtype = DG_FLOAT32;
    if (g->method == GEMM_TILED) block.width = part_count(block_width(g), tile) * tile;
    if (g->addend.data) convert(sums, DG_FLOAT32, g->addend, g->dtype, g->m, g->n);
    for (int64_t p = 0; p < g->k; p += g->depth) {
        const int64_t depth = least(g->depth, g->k - p);
        block.k = block.depth = in_pairs ? (depth + 1) / 2 : depth;
        block.beta = p ? 1 : g->beta;
        block.a = stage(a_room, gemm_from(g->a, 0, p, size), g->dtype, g->m, depth, in_pairs);
        block.pack_a = g->method == GEMM_DOTS && block.a.column != 1;
        for (int64_t j = 0; j < g->n; j += g->width) {
            const dg_matrix b = gemm_transposed(gemm_from(g->b, p, j, size));
            block.n = least(g->width, g->n - j);
            block.b = gemm_transposed(stage(b_room, b, g->dtype, block.n, depth, in_pairs));
            if (!block.a.data || !block.b.data) return GEMM_TOO_SMALL;
            block.pack_b = g->method == GEMM_TILED && (block.b.column != 1 || g->m > FEW_ROWS);
            block.c = block.addend = gemm_from(sums, 0, j, sizeof(float));
            if (!p && !g->addend.data) block.addend.data = NULL;
            if (!(in_pairs ? dg_gemm_run_words : dg_gemm_run)(&block)) return 0;
        }
    }
    return 1;
}

static int run(const dg_gemm *g, int in_pairs) {
    const int64_t size = sizeof(uint16_t), rows = part_count(g->m, part_count(g->m, BAND));
    const int64_t columns = least(g->n, most(SUMS / rows / g->width, 1) * g->width);
    const int64_t a_floats = room_for(rows, g->depth), b_floats = room_for(block_width(g), g->depth);
    const int64_t floats = a_floats + b_floats + rows * (columns + 16);
    float *room = dg_scratch(DG_SCRATCH_GEMM, (size_t)floats * sizeof(float));
    if (!room) return 0;
    for (int64_t i = 0; i < g->m; i += rows)
        for (int64_t j = 0; j < g->n; j += columns) {
            dg_gemm part = *g;
            part.m = least(rows, g->m - i);
            part.n = least(columns, g->n - j);
            part.a = gemm_from(g->a, i, 0, size);
            part.b = gemm_from(g->b, 0, j, size);
            part.addend = gemm_from(g->addend, i, j, size);
            const dg_matrix sums = staged(room + a_floats + b_floats, 0, part.m, part.n);
            const int outcome = sum_blocks(&part, sums, room, room + a_floats, in_pairs);
            if (outcome != 1) return outcome;
            convert(gemm_from(g->c, i, j, size), g->dtype, sums, DG_FLOAT32, part.m, part.n);
        }
    return 1;
}

int dg_gemm_run_half(const dg_gemm *g) { return run(g, 0); }
int dg_gemm_run_pairs(const dg_gemm *g) { return run(g, 1); }

int dg_gemm_suits_pairs(const dg_gemm *g) {
    return VEC_DOTS_PAIRS && g->dtype == DG_BFLOAT16 && g->method == GEMM_TILED && dg_has_bfloat16_dots();
}

/* The plan's depth and width become those of a staged block of b. */
void dg_gemm_plan_half(dg_gemm *g) {
    const int dtype = g->dtype;
    g->dtype = DG_FLOAT32;
    dg_gemm_plan(g);
    g->dtype = dtype;
    g->pack_a = g->pack_b = g->m > FEW_ROWS;
    if (g->method == GEMM_DOTS) {
        g->depth = least(g->k, STREAMED_RUN);
        if (g->width > 1) g->width = STREAMED / g->depth / 8 * 8;
    } else if (g->m <= FEW_ROWS && g->b.column == 1) {
        g->width = STREAMED_RUN;
        g->depth = least(g->k, least(DEPTH, STREAMED / least(g->n, STREAMED_RUN) / 2 * 2));
    } else {
        g->width = WIDTH;
        g->depth = least(g->k, DEPTH);
    }
}
