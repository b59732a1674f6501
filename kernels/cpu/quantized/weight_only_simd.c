/* x @ weight + bias in float32, for a weight of 8 or 4 bits that is stored with a row for each column.
 *
 * With few rows of x, the time goes into reading the weight, so it is widened in the registers. With more,
 * blocks of it are widened in the cache for the float32 product. */
#include <stdatomic.h>

#include "matmul/gemm_panels.h"
#include "quantized/bytes.h"
#include "simd/rows.h"

#define T float
#define UNROLLED _Pragma("GCC unroll 4")

enum {
    SIDE = 4,                 /* columns that are read side by side */
    ROWS = VEC_REGISTERS / 8, /* of x, that then share each widened vector */
    FEW_ROWS = 4 * ROWS,
    WIDTH = GEMM_TILE_BYTES / sizeof(T),
    DEPTH = 256,
    BAND = 384,
    THREAD_WORK = 1 << 17, /* multiply-adds that repay a thread */
};

typedef struct {
    T *out;
    const T *x, *scale, *bias;
    const int8_t *weight; /* with 4 bits, an even column is in the low halves, and the next in the high */
    int64_t m, n, k, group;
    int is_nibbles;
    _Atomic int failed;
} job;

DG_INLINE vi32 low_nibbles(vi32 bytes) { return (vi32)((vu32)bytes << 28) >> 28; }

/* With 16 lanes, one vector holds the values of all nibbles, and a permutation looks them up. */
DG_INLINE vf32 steps_for(T scale, int is_nibbles) {
    if (W == 16 && is_nibbles) return __builtin_convertvector(low_nibbles(v_iota(int32_t)), vf32) * scale;
    return v_splat(T, scale);
}

DG_INLINE vf32 widened(vi32 bytes, vf32 steps, int is_nibbles, int64_t column) {
    if (is_nibbles && column % 2) bytes >>= 4;
#if VEC_BYTES == 64
    if (is_nibbles) return _mm512_permutexvar_ps((__m512i)bytes, steps);
#endif
    return __builtin_convertvector(is_nibbles && column % 2 == 0 ? low_nibbles(bytes) : bytes, vf32) * steps;
}

DG_INLINE void run_dots(const job *j, int64_t top, int64_t first, int rows, int is_nibbles) {
    vf32 sums[ROWS][SIDE] = {0};
    const T *x[ROWS];
    const int8_t *weight = j->weight + (first >> is_nibbles) * j->k;
    UNROLLED for (int i = 0; i < rows; i++) x[i] = j->x + least(top + i, j->m - 1) * j->k;
    const T *scale = j->scale + first;
    for (int64_t k = 0; k < j->k; scale += j->n) {
        vf32 steps[SIDE];
        __builtin_prefetch(scale + 16);
        UNROLLED for (int c = 0; c < SIDE; c++) steps[c] = steps_for(scale[c], is_nibbles);
        _Pragma("GCC unroll 1") for (const int64_t end = least(k + j->group, j->k); k < end; k += W) {
            __builtin_prefetch(weight + ((SIDE * (j->k + k)) >> is_nibbles));
            UNROLLED for (int c = 0; c < SIDE; c++) {
                const vi32 bytes = v_load_bytes(weight + (c >> is_nibbles) * j->k + k);
                const vf32 w = widened(bytes, steps[c], is_nibbles, c);
                UNROLLED for (int i = 0; i < rows; i++) sums[i][c] = v_fma(v_load(x[i] + k), w, sums[i][c]);
            }
        }
    }
    vf32 stored[ROWS * SIDE];
    UNROLLED for (int i = 0; i < rows; i++)
        UNROLLED for (int c = 0; c < SIDE; c++) stored[i * SIDE + c] = sums[i][c];
    _Pragma("GCC unroll 1") for (int64_t i = 0; i < least(rows, j->m - top) * SIDE; i++)
        j->out[(top + i / SIDE) * j->n + first + i % SIDE] =
            v_reduce_sum(stored[i]) + (j->bias ? j->bias[first + i % SIDE] : 0);
}

static void stream_columns(void *context, int64_t begin, int64_t end) {
    const job *j = context;
    for (int64_t first = begin * SIDE; first < end * SIDE; first += SIDE)
        for (int64_t top = 0; top < j->m; top += ROWS) {
            if (top + 1 == j->m && j->is_nibbles) run_dots(j, top, first, 1, 1);
            else if (top + 1 == j->m) run_dots(j, top, first, 1, 0);
            else if (j->is_nibbles) run_dots(j, top, first, ROWS, 1);
            else run_dots(j, top, first, ROWS, 0);
        }
}

static void widen_column(const job *j, T *to, int64_t column, int64_t top, int64_t depth) {
    const int is_nibbles = j->is_nibbles;
    const int8_t *from = j->weight + (column >> is_nibbles) * j->k + top;
    const T *scale = j->scale + top / j->group * j->n + column;
    /* The runs are too short for the hardware to prefetch the next block. */
    for (int64_t k = DEPTH; k < 2 * DEPTH; k += 64) __builtin_prefetch(from + k, 0, 2);
    for (int64_t k = 0, end = j->group - top % j->group; k < depth; end += j->group, scale += j->n) {
        const vf32 steps = steps_for(*scale, is_nibbles);
        for (; k < least(end, depth); k += W)
            v_store(to + k, widened(v_load_some_bytes(from + k, 1, depth - k), steps, is_nibbles, column));
    }
}

/* Units are numbered by band of rows, then panel of columns. */
static void run_panels(void *context, int64_t begin, int64_t end) {
    enum { PITCH = DEPTH + 16 };
    job *j = context;
    const size_t bytes = WIDTH * PITCH * sizeof(T) + (size_t)dg_gemm_packed_bytes(DG_FLOAT32, DEPTH, WIDTH);
    T *block = dg_scratch(DG_SCRATCH_TASK, bytes);
    if (!block) j->failed = 1;
    const int64_t panels = part_count(j->n, WIDTH), band = even_part(j->m, BAND);
    for (int64_t unit = begin; block && unit < end; unit++) {
        const int64_t top = unit / panels * band, first = unit % panels * WIDTH;
        char *packed = (char *)(block + WIDTH * PITCH);
        dg_panels product = {
            .m = least(band, j->m - top), .n = least(WIDTH, j->n - first), .a_row = j->k, .c_row = j->n,
            .c = j->out + top * j->n + first, .addend = j->bias ? j->bias + first : NULL, .packed = packed,
            .next = packed};
        for (int64_t done = 0; done < j->k; done += DEPTH) {
            product.k = least(DEPTH, j->k - done), product.a = j->x + top * j->k + done;
            for (int64_t c = 0; c < product.n; c++)
                widen_column(j, block + c * PITCH, first + c, done, product.k);
            dg_gemm_pack(DG_FLOAT32, packed, (dg_matrix){(char *)block, 1, PITCH}, product.k, product.n);
            dg_gemm_run_panels(&product);
            product.addend = product.c, product.addend_row = j->n;
        }
    }
}

/* The weight has elements, and a group is all of a column or a multiple of 16. */
static dg_status weight_only_linear(const dg_arg *args) {
    const dg_array *out = args[0].array, *weight = args[2].array;
    if (!out->numel) return DG_SUCCESS;
    job j = {(T *)out->data, data_or_null(args[1]), data_or_null(args[3]), data_or_null(args[4]),
             (const int8_t *)weight->data, .n = out->shape[out->rank - 1], .k = weight->shape[1],
             .is_nibbles = args[5].integer == 4};
    j.m = out->numel / j.n, j.group = args[6].integer > 0 ? args[6].integer : j.k;
    if (j.m <= FEW_ROWS && j.k % W == 0 && j.n % SIDE == 0)
        dg_parallel_for(j.n / SIDE, part_count(THREAD_WORK, j.m * j.k * SIDE), stream_columns, &j);
    else
        dg_parallel_for(part_count(j.m, even_part(j.m, BAND)) * part_count(j.n, WIDTH),
                        part_count(THREAD_WORK, (least(j.m, BAND) + 4) * j.k * WIDTH), run_panels, &j);
    return j.failed ? DG_OUT_OF_MEMORY : DG_SUCCESS;
}

DG_KERNEL("weight_only_linear", "tccccii", DG_BIT(DG_FLOAT32), weight_only_linear)
