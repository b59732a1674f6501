/* One matrix product on the calling thread: c = alpha * a @ b + beta * addend.
 *
 * For any file that is compiled per ISA. A caller plans a product once, and may then run the plan on
 * any block of its rows and columns, on any thread, and on other data with the same strides. An element
 * gets the same bits whichever block it is in. */
#ifndef DG_GEMM_H
#define DG_GEMM_H

#include "simd/simd.h"

/* The register tile: 6 x 16 floats with AVX2 and NEON, 6 x 64 with AVX-512. Blocks whose sides are
 * multiples of it run fastest. */
#define GEMM_TILE_ROWS 6
#define GEMM_TILE_VECTORS (VEC_REGISTERS / 8)
#define GEMM_TILE_BYTES (GEMM_TILE_VECTORS * VEC_BYTES)

typedef struct {
    char *data;
    int64_t row, column; /* strides in elements, of any sign */
} dg_matrix;

typedef enum {
    GEMM_TILED,  /* vectors run along the rows of c */
    GEMM_DOTS,   /* vectors run along k: for a few rows of a, when the columns of b are contiguous */
    GEMM_INTEGER,
    GEMM_STREAMED /* for half types: a few rows of a, with b widened in the registers */
} dg_gemm_method;

typedef struct {
    int dtype;       /* float32, float64, int32 or int64 */
    int64_t m, n, k; /* a is m x k and b is k x n; none is 0 */
    dg_matrix a, b;
    dg_matrix c;      /* overlaps nothing, except that it may be the addend */
    dg_matrix addend; /* data is NULL for none */
    double alpha, beta;

    /* Set by dg_gemm_plan. */
    dg_gemm_method method;
    int swapped;          /* the fields above now describe the transposed product: b' @ a' */
    int pack_a, pack_b;   /* whether blocks are first copied into the order in which tiles read them */
    int64_t depth, width; /* of a block of b */
    /* 0, or a number of the caller's for runs that follow each other while b does not change. A thread then
     * keeps the block of b that it packed last. */
    uint64_t identity;
} dg_gemm;

#define GEMM_NAME(name) GEMM_NAME_FOR(name, DG_ISA)
#define GEMM_NAME_FOR(name, isa) GEMM_NAME_JOINED(name, isa)
#define GEMM_NAME_JOINED(name, isa) name##_isa##isa
#define dg_gemm_plan GEMM_NAME(dg_gemm_plan)
#define dg_gemm_run GEMM_NAME(dg_gemm_run)

void dg_gemm_plan(dg_gemm *product);

/* Uses DG_SCRATCH_GEMM_TASK, and returns 0 if that cannot be had. After planning, m, n and k may shrink. */
int dg_gemm_run(const dg_gemm *product);

/* For a float b that many products share: pack it once, and run them with no plan and no scratch memory.
 * `depth` is the k that was packed. A product may use fewer rows and columns, or columns up to a whole
 * vector, which are zeros. A packed row is GEMM_TILE_BYTES long, so moving `packed` by that skips one. */
#define dg_gemm_pack GEMM_NAME(dg_gemm_pack)
#define dg_gemm_run_packed GEMM_NAME(dg_gemm_run_packed)
void dg_gemm_pack(int dtype, void *packed, dg_matrix b, int64_t depth, int64_t columns);
void dg_gemm_run_packed(const dg_gemm *product, const void *packed, int64_t depth);
static inline int64_t dg_gemm_packed_bytes(int dtype, int64_t depth, int64_t columns) {
    return (columns * dg_itemsize(dtype) + GEMM_TILE_BYTES - 1) / GEMM_TILE_BYTES * (depth + 1) *
           GEMM_TILE_BYTES;
}

/* The tiled float32 product, where each element of a and b is a pair of bfloat16, along k. */
#define dg_gemm_run_words GEMM_NAME(dg_gemm_run_words)
int dg_gemm_run_words(const dg_gemm *product);

static inline dg_matrix gemm_transposed(dg_matrix x) { return (dg_matrix){x.data, x.column, x.row}; }

/* The matrix from row i and column j on, for elements of `size` bytes. An absent one stays so. */
static inline dg_matrix gemm_from(dg_matrix x, int64_t i, int64_t j, int64_t size) {
    if (x.data) x.data += (i * x.row + j * x.column) * size;
    return x;
}

static inline void gemm_swap_operands(dg_gemm *g) {
    const dg_matrix a = g->a;
    const int64_t m = g->m;
    g->m = g->n;
    g->n = m;
    g->a = gemm_transposed(g->b);
    g->b = gemm_transposed(a);
    g->c = gemm_transposed(g->c);
    g->addend = gemm_transposed(g->addend);
    g->swapped = !g->swapped;
}

#endif
