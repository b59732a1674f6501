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
    UNSTAGED_ROWS = 3,    /* up to which b is widened in the registers, once for each */
    SIDE_BY_SIDE = 4,     /* rows or columns of b that are then read at a time */
    LINES_AHEAD = 8,      /* by which staging prefetches, since its runs are too short for the hardware */
    SUMS = 1 << 18,       /* held at a time */
    /* A bfloat16 from 2^-56 up is a multiple of 2^-63. So no sum of products of such is subnormal. */
    SMALLEST_PAIRED = (127 - 56) << 7,
};

/* Long runs get a spare cache line, which spreads them over the cache's sets. */
static inline int64_t pitch_for(int64_t run) { return run % 128 ? run : run + 16; }
static inline int64_t room_for(int64_t rows, int64_t columns) {
    return (rows * columns + 16 * most(rows, columns) + 31) / 16 * 16;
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

typedef uint16_t vu16 __attribute__((vector_size(VEC_BYTES)));
enum { W = LANES(float) };

/* The first `count` halves, each in a word of its own, and then zeros. */
DG_INLINE vu32 load_halves(const uint16_t *from, int64_t step, int64_t count) {
    vhalf halves = {0};
    if (step == 1 && count >= W) halves = *(const vhalf *)from;
    else
        _Pragma("GCC unroll 1") for (int64_t i = 0; i < least(count, W); i++) halves[i] = from[i * step];
#if VEC_BYTES == 64 /* GCC would widen it in two parts */
    return (vu32)_mm512_cvtepu16_epi32((__m256i)halves);
#elif VEC_BYTES == 32
    return (vu32)_mm256_cvtepu16_epi32((__m128i)halves);
#else
    return __builtin_convertvector(halves, vu32);
#endif
}

DG_INLINE vi32 is_tiny(vu32 pairs) {
    return (vi32)((vu16)(((vu16)pairs & 0x7fff) - 1) < SMALLEST_PAIRED - 1);
}

/* Pairs neighbours along the rows of x. Returns 0 if an element is too small. */
static int pair_up(dg_matrix to, dg_matrix x, int64_t rows, int64_t depth) {
    const uint16_t *from = (const uint16_t *)x.data;
    vi32 tiny = {0};
    for (int64_t i = 0; x.column == 1 && i < rows; i++, from += x.row) {
        int32_t *line = (int32_t *)to.data + i * to.row;
        for (int64_t p = 0; p < depth; p += 2 * W) {
            __builtin_prefetch(from + LINES_AHEAD * x.row + p);
            vi32 pairs = {0};
            if (p + 2 * W <= depth) memcpy(&pairs, from + p, VEC_BYTES);
            else pairs = v_load_words(from + p, (int)(depth - p) / 2, pairs);
            if (depth % 2 && p + 2 * W > depth)
                pairs |= (v_iota(int32_t) == (int)(depth - p) / 2) & from[depth - 1];
            v_store(line + p / 2, pairs); /* what runs over is written again, or spare */
            tiny |= is_tiny((vu32)pairs);
        }
    }
    for (int64_t p = 0; x.column != 1 && p < depth; p += 2, from += 2 * x.column) {
        int32_t *line = (int32_t *)to.data + p / 2 * to.column;
        for (int64_t i = 0; i < rows; i += W) {
            __builtin_prefetch(from + (LINES_AHEAD + i / W % 2) * x.column + i);
            vu32 pairs = load_halves(from + i * x.row, x.row, rows - i);
            if (p + 1 < depth) pairs |= load_halves(from + i * x.row + x.column, x.row, rows - i) << 16;
            v_store(line + i, (vi32)pairs);
            tiny |= is_tiny(pairs);
        }
    }
    return !v_any(tiny != 0);
}

/* Stages a block of a, or of b transposed, contiguous along the same axis. Absent if pair_up fails. */
static dg_matrix stage(float *room, dg_matrix x, int dtype, int64_t rows, int64_t depth, int in_pairs) {
    dg_matrix to = staged(room, x.column != 1, rows, in_pairs ? (depth + 1) / 2 : depth);
    if (!in_pairs) convert(to, DG_FLOAT32, x, dtype, rows, depth);
    else if (!pair_up(to, x, rows, depth)) to.data = NULL;
    return to;
}

static inline int64_t block_width(const dg_gemm *g) { return least(g->width, g->n); }

/* Runs a product that fits `sums`. */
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
            /* Only the widest tiles read a staged block as fast as a packed one. */
            block.pack_b = g->method == GEMM_TILED &&
                (block.b.column != 1 || (g->m > FEW_ROWS && GEMM_TILE_BYTES < 256));
            /* With one block of k, the same sums serve all columns, and stay in the cache. */
            const int is_whole = depth == g->k && !g->addend.data;
            block.c = block.addend = is_whole ? staged((float *)sums.data, 0, g->m, block.n)
                                              : gemm_from(sums, 0, j, sizeof(float));
            if (!p && !g->addend.data) block.addend.data = NULL;
            if (!(in_pairs ? dg_gemm_run_words : dg_gemm_run)(&block)) return 0;
            if (p + depth == g->k)
                convert(gemm_from(g->c, 0, j, size), g->dtype, block.c, DG_FLOAT32, g->m, block.n);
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
            part.c = gemm_from(g->c, i, j, size);
            const dg_matrix sums = staged(room + a_floats + b_floats, 0, part.m, part.n);
            const int outcome = sum_blocks(&part, sums, room, room + a_floats, in_pairs);
            if (outcome != 1) return outcome;
        }
    return 1;
}

DG_INLINE vf32 load_widened(const uint16_t *from, int64_t count, int dtype) {
    if (dtype == DG_BFLOAT16) return (vf32)(load_halves(from, 1, count) << 16);
    if (count >= W) return v_load_float16(from);
    uint16_t rest[W] = {0};
    memcpy(rest, from, (size_t)count * sizeof *rest);
    return v_load_float16(rest);
}

/* sums += a @ b, where b has contiguous rows and a has one. The last vector of sums must be whole. */
DG_INLINE void add_rows(float *sums, const float *a, const uint16_t *b, int64_t row, int64_t count,
                        int64_t columns, int dtype) {
    for (int64_t j = 0; j < columns; j += W) {
        vf32 sum = {0};
        if (count == 2 * SIDE_BY_SIDE && j + W <= columns)
            _Pragma("GCC unroll 8") for (int p = 0; p < 2 * SIDE_BY_SIDE; p++)
                sum = v_fma(v_splat(float, a[p]), load_widened(b + p * row + j, W, dtype), sum);
        else
            for (int64_t p = 0; p < count; p++)
                sum = v_fma(v_splat(float, a[p]), load_widened(b + p * row + j, columns - j, dtype), sum);
        v_store(sums + j, v_load(sums + j) + sum);
    }
}

/* The same where b has `count` contiguous columns. */
DG_INLINE void add_dots(float *sums, const float *a, const uint16_t *b, int64_t column, int64_t count,
                        int64_t depth, int dtype) {
    vf32 dots[SIDE_BY_SIDE] = {0};
    const uint16_t *from[SIDE_BY_SIDE];
    for (int j = 0; j < SIDE_BY_SIDE; j++) from[j] = b + least(j, count - 1) * column;
    int64_t p = 0;
    for (; p + W <= depth; p += W)
        for (int j = 0; j < SIDE_BY_SIDE; j++)
            dots[j] = v_fma(v_load(a + p), load_widened(from[j] + p, W, dtype), dots[j]);
    _Pragma("GCC unroll 4") for (int j = 0; j < SIDE_BY_SIDE; j++) {
        if (p < depth)
            dots[j] = v_fma(v_load_partial(a + p, depth - p, 0),
                            load_widened(from[j] + p, depth - p, dtype), dots[j]);
        sums[j] += v_reduce_sum(dots[j]);
    }
}

/* A few lines of b at a time, which stay in the cache from one row of a to the next. */
DG_INLINE void stream_block(float sums[][STREAMED_RUN], float a[][STREAMED_RUN], dg_matrix b, int64_t rows,
                            int64_t columns, int64_t depth, int dtype) {
    const uint16_t *from = (const uint16_t *)b.data;
    for (int64_t j = 0; b.row == 1 && j < columns; j += SIDE_BY_SIDE)
        for (int64_t i = 0; i < rows; i++)
            add_dots(sums[i] + j, a[i], from + j * b.column, b.column, columns - j, depth, dtype);
    for (int64_t p = 0; b.row != 1 && p < depth; p += 2 * SIDE_BY_SIDE)
        for (int64_t i = 0; i < rows; i++)
            add_rows(sums[i], a[i] + p, from + p * b.row, b.row, least(2 * SIDE_BY_SIDE, depth - p),
                     columns, dtype);
}

static int run_streamed(const dg_gemm *g) {
    _Alignas(64) float sums[UNSTAGED_ROWS][STREAMED_RUN], wide[UNSTAGED_ROWS][STREAMED_RUN];
    const dg_matrix of_sums = {(char *)sums, STREAMED_RUN, 1}, of_wide = {(char *)wide, STREAMED_RUN, 1};
    const int64_t size = sizeof(uint16_t);
    const float alpha = (float)g->alpha, beta = (float)g->beta;
    for (int64_t j = 0; j < g->n; j += STREAMED_RUN) {
        const int64_t columns = least(STREAMED_RUN, g->n - j);
        for (int64_t i = 0; i < g->m; i++) memset(sums[i], 0, (size_t)part_count(columns, W) * VEC_BYTES);
        for (int64_t p = 0; p < g->k; p += STREAMED_RUN) {
            const int64_t depth = least(STREAMED_RUN, g->k - p);
            const dg_matrix b = gemm_from(g->b, p, j, size);
            convert(of_wide, DG_FLOAT32, gemm_from(g->a, 0, p, size), g->dtype, g->m, depth);
            if (g->dtype == DG_BFLOAT16) stream_block(sums, wide, b, g->m, columns, depth, DG_BFLOAT16);
            else stream_block(sums, wide, b, g->m, columns, depth, DG_FLOAT16);
        }
        if (g->addend.data)
            convert(of_wide, DG_FLOAT32, gemm_from(g->addend, 0, j, size), g->dtype, g->m, columns);
        for (int64_t i = 0; i < g->m; i++)
            for (int64_t at = 0; at < columns; at += W) {
                const vf32 value = v_load(sums[i] + at) * alpha;
                v_store(sums[i] + at,
                        g->addend.data ? v_fma(v_splat(float, beta), v_load(wide[i] + at), value) : value);
            }
        convert(gemm_from(g->c, 0, j, size), g->dtype, of_sums, DG_FLOAT32, g->m, columns);
    }
    return 1;
}

int dg_gemm_run_half(const dg_gemm *g) { return g->method == GEMM_STREAMED ? run_streamed(g) : run(g, 0); }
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
    if (g->m <= UNSTAGED_ROWS && (g->b.row == 1 ? g->k >= 4 * W : g->b.column == 1 && g->n >= W)) {
        g->method = GEMM_STREAMED;
    } else if (g->method == GEMM_DOTS) {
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
