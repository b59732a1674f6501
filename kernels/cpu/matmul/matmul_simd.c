/* The matmul kernel: batches, long sums and threads, around the product in gemm.h. */
#include <stdatomic.h>

#include "matmul/gemm_half.h"
#include "matmul/gemm_isa.h"
#include "matmul/gemm_sparse.h"
#include "runtime/grains.h"
#include "runtime/pool.h"

enum {
    THREAD_WORK = 1 << 15,      /* vector multiply-adds that repay a thread */
    FAR_WORK = 1 << 18,         /* and that repay one which shares no cache */
    MATRIX_WORK = 100,          /* what starting on a matrix costs, in the same unit */
    PIECE = 48,                 /* rows that a thread takes at least, */
    PACKING_PIECE = 512,        /* rows or columns if it must pack the other operand again for them, */
    RUN_PIECE = 256,            /* and columns otherwise, since b streams best in long runs */
    SEGMENT_DEPTH = 4096,       /* a sum at least twice this long is computed in segments */
    TINY_SPAN = 96,             /* elements of a matrix that shares its vectors with others of the batch */
    MAX_SEGMENTS = 4096,
    MAX_PARTIAL_SUMS = 1 << 21, /* elements, over all segments */
};

enum { A, B, C, ADDEND, OPERANDS };

typedef struct {
    int64_t size, strides[OPERANDS];
} batch_axis;

typedef struct {
    dg_gemm product; /* of the first matrices of the batch */
    int (*run)(const dg_gemm *);
    int64_t tile; /* the columns of the tiles that `run` uses */
    int rank;
    batch_axis axes[DG_MAX_RANK]; /* innermost first */
    int64_t total_depth;          /* if not 0, the first axis runs over segments of a sum this long */
    /* A matrix is cut into a cell for each thread, and each cell into pieces along one of its sides. */
    int64_t down, across, row_pieces, column_pieces;
    atomic_int out_of_memory, too_small;
} batch;

static inline void advance(dg_matrix *matrix, int64_t bytes) {
    if (matrix->data) matrix->data += bytes;
}

/* Where a piece starts, when `size` is cut into `pieces` at multiples of `step`. */
static inline int64_t cut(int64_t size, int64_t step, int64_t pieces, int64_t piece) {
    if (piece == 0 || piece == pieces) return piece ? size : 0;
    int64_t steps = part_count(size, step);
    return (steps / pieces * piece + steps % pieces * piece / pieces) * step;
}

static void select_matrices(const batch *job, int64_t index, dg_gemm *g) {
    int64_t size = dg_itemsize(g->dtype), offsets[OPERANDS] = {0};
    for (int axis = 0; axis < job->rank; axis++) {
        int64_t position = index;
        if (axis + 1 < job->rank) {
            position = index % job->axes[axis].size;
            index /= job->axes[axis].size;
        }
        if (axis == 0 && job->total_depth) g->k = least(g->k, job->total_depth - position * g->k);
        for (int operand = 0; operand < OPERANDS; operand++)
            offsets[operand] += position * job->axes[axis].strides[operand];
    }
    advance(&g->a, offsets[g->swapped ? B : A] * size);
    advance(&g->b, offsets[g->swapped ? A : B] * size);
    advance(&g->c, offsets[C] * size);
    advance(&g->addend, offsets[ADDEND] * size);
}

static inline void run_product(batch *job, const dg_gemm *g) {
    const int outcome = job->run(g);
    if (outcome == 0) job->out_of_memory = 1;
    if (outcome == GEMM_TOO_SMALL) job->too_small = 1;
}

static void run_matrices(void *context, int64_t begin, int64_t end) {
    batch *job = context;
    for (int64_t index = begin; index < end; index++) {
        dg_gemm g = job->product;
        select_matrices(job, index, &g);
        run_product(job, &g);
    }
}

/* Pieces are numbered by matrix, then cell. Neighbours in a cell run as one, and so share what is packed. */
static void run_pieces(void *context, int64_t begin, int64_t end) {
    batch *job = context;
    const int64_t size = dg_itemsize(job->product.dtype), pieces = job->row_pieces * job->column_pieces;
    const int64_t down = job->down * job->row_pieces, across = job->across * job->column_pieces;
    for (int64_t count; begin < end; begin += count) {
        const int64_t cell = begin / pieces, piece = begin % pieces;
        count = least(end - begin, pieces - piece);
        const int64_t row = cell % job->down * job->row_pieces + piece % job->row_pieces;
        const int64_t column =
            cell / job->down % job->across * job->column_pieces + piece % job->column_pieces;
        dg_gemm g = job->product;
        select_matrices(job, cell / job->down / job->across, &g);
        const int64_t i = cut(g.m, GEMM_TILE_ROWS, down, row), j = cut(g.n, job->tile, across, column);
        g.m = cut(g.m, GEMM_TILE_ROWS, down, row + least(count, job->row_pieces)) - i;
        g.n = cut(g.n, job->tile, across, column + least(count, job->column_pieces)) - j;
        g.a = gemm_from(g.a, i, 0, size);
        g.b = gemm_from(g.b, 0, j, size);
        g.c = gemm_from(g.c, i, j, size);
        g.addend = gemm_from(g.addend, i, j, size);
        if (g.m && g.n) run_product(job, &g);
    }
}

/* Shares each matrix between `threads`, on the grid that leaves each the least to compute and to read. */
static void choose_pieces(batch *job, int64_t threads) {
    static _Atomic uint64_t products;
    dg_gemm *g = &job->product;
    const int64_t tile = job->tile, strips = part_count(g->m, GEMM_TILE_ROWS), tiles = part_count(g->n, tile);
    int64_t rows = 0, columns = 0;
    double lowest = INFINITY;
    for (int64_t across = 1; across <= threads; across++) {
        if (threads % across) continue;
        const int64_t m = least(g->m, part_count(strips, threads / across) * GEMM_TILE_ROWS);
        const int64_t n = least(g->n, part_count(tiles, across) * tile);
        const double cost = (double)m * (double)n + 16 * (double)(m + n);
        if (cost < lowest) lowest = cost, rows = m, columns = n, job->across = across;
    }
    job->down = threads / job->across;
    /* Pieces let a fast thread help a slow one, but each reads or packs one of the operands again. */
    const int keeps_b = job->run == dg_gemm_run && g->k <= g->depth && columns <= g->width;
    if (keeps_b && g->pack_b) g->identity = ++products;
    job->row_pieces = most(rows / (keeps_b ? PIECE : PACKING_PIECE), 1);
    job->column_pieces = most(columns / (g->pack_a ? PACKING_PIECE : RUN_PIECE), 1);
    if (job->row_pieces > (keeps_b ? 1 : job->column_pieces)) job->column_pieces = 1;
    else job->row_pieces = 1;
}

/* `work` is that of one matrix. */
static void share_out(batch *job, int64_t count, double work) {
    const double useful_threads = work * (double)count / THREAD_WORK;
    int64_t threads = dg_num_threads();
    if (useful_threads < (double)threads) threads = (int64_t)useful_threads;
    if (threads < 2 || (useful_threads < FAR_WORK / THREAD_WORK && dg_workers_are_far())) {
        run_matrices(job, 0, count);
    } else if (count >= 4 * threads || count % threads == 0 || work < 2 * THREAD_WORK) {
        dg_parallel_for(count, (int64_t)(THREAD_WORK / work) + 1, run_matrices, job);
    } else {
        choose_pieces(job, threads);
        dg_parallel_for(count * threads * job->row_pieces * job->column_pieces, 1, run_pieces, job);
    }
}

static dg_status run_batch(batch *job) {
    dg_gemm *g = &job->product;
    const int is_half = dg_is_half(g->dtype);
    const int64_t lane_bytes = is_half ? (int64_t)sizeof(float) : dg_itemsize(g->dtype);
    (is_half ? dg_gemm_plan_half : dg_gemm_plan)(g);
    int64_t count = 1;
    for (int axis = 0; axis < job->rank; axis++) count *= job->axes[axis].size;
    /* In vector multiply-adds. With a short side, the time goes into reading and writing. */
    int64_t vectors = g->n * lane_bytes / VEC_BYTES + 1;
    double work = (double)(g->m + 3) * (double)vectors * (double)(g->k + 3) + MATRIX_WORK;
    const int is_small = work < 2 * THREAD_WORK && !job->rank && !is_half;
    if (is_small && !dg_suits_a_pair((int64_t)work, 2 * THREAD_WORK))
        return dg_gemm_run(g) ? DG_SUCCESS : DG_OUT_OF_MEMORY;

    job->run = !is_half ? dg_gemm_run : dg_gemm_suits_pairs(g) ? dg_gemm_run_pairs : dg_gemm_run_half;
    job->tile = GEMM_TILE_BYTES / lane_bytes;
    /* In a batch, the first matrices need not be like the others. */
    if (!job->rank && !is_small && dg_gemm_plan_sparse(g)) {
        job->run = dg_gemm_run_sparse;
        job->tile = SPARSE_TILE_COLUMNS;
    }
    atomic_init(&job->out_of_memory, 0);
    atomic_init(&job->too_small, 0);
    share_out(job, count, is_small ? 2 * THREAD_WORK : work);
    if (job->too_small) {
        job->run = dg_gemm_run_half;
        share_out(job, count, work);
    }
    return job->out_of_memory ? DG_OUT_OF_MEMORY : DG_SUCCESS;
}

/* How many elements lie from a matrix's first to its last. One that runs backwards counts as too many. */
static inline int64_t span_of(dg_matrix x, int64_t rows, int64_t columns) {
    return x.row < 0 || x.column < 0 ? INT64_MAX : (rows - 1) * x.row + (columns - 1) * x.column + 1;
}

#define T float
#define TYPED(name) name##_f32
#include "matmul/gemm_lanes.h"

#define T double
#define TYPED(name) name##_f64
#include "matmul/gemm_lanes.h"

static int is_tiny_batch(const batch *job) {
    const dg_gemm *g = &job->product;
    if (!job->rank || !(DG_BIT(g->dtype) & DG_WIDE_FLOATS) || (g->m | g->n | g->k) > 15) return 0;
    const int64_t lanes = VEC_BYTES / dg_itemsize(g->dtype);
    const int64_t span = most(most(span_of(g->a, g->m, g->k), span_of(g->b, g->k, g->n)),
                              most(span_of(g->addend, g->m, g->n), g->m * g->n));
    return job->axes[0].size >= lanes && span <= TINY_SPAN && g->m * g->n * g->k <= 48 * lanes;
}

static void run_tiny_matrices(void *context, int64_t begin, int64_t end) {
    const batch *job = context;
    const batch_axis *inner = job->axes;
    const int is_single = job->product.dtype == DG_FLOAT32;
    for (int64_t count; begin < end; begin += count) {
        dg_gemm g = job->product;
        select_matrices(job, begin, &g);
        count = least(least(end - begin, inner->size - begin % inner->size),
                      is_single ? LANES(float) : LANES(double));
        (is_single ? run_lanes_f32 : run_lanes_f64)(&g, inner->strides, count);
    }
}

static void push_inner_axis(batch *job, batch_axis axis) {
    memmove(job->axes + 1, job->axes, (size_t)job->rank++ * sizeof axis);
    job->axes[0] = axis;
}

/* A long sum is a batch of shorter ones, which threads can share and which round less. A second product,
 * with a row of ones, adds them up. The shapes alone decide the segments. */
static dg_status run_in_segments(const batch *job, int64_t segments, int64_t outputs) {
    static const float one_f32 = 1;
    static const double one_f64 = 1;
    const dg_gemm *g = &job->product;
    int64_t depth = part_count(part_count(g->k, segments), 64) * 64;
    segments = part_count(g->k, depth);
    char *partial = dg_scratch(DG_SCRATCH_GEMM, (size_t)(segments * outputs * dg_itemsize(g->dtype)));
    if (!partial) return DG_OUT_OF_MEMORY;

    batch step = *job;
    step.total_depth = g->k;
    step.product.k = depth;
    step.product.c.data = partial;
    step.product.addend.data = NULL;
    step.product.alpha = 1;
    batch_axis by_segment = {segments, {[A] = depth * g->a.column, [B] = depth * g->b.row, [C] = outputs}};
    push_inner_axis(&step, by_segment);
    dg_status status = run_batch(&step);
    if (status.code != DG_OK) return status;

    step = *job;
    step.product.m = 1;
    step.product.k = segments;
    step.product.a = (dg_matrix){g->dtype == DG_FLOAT32 ? (char *)&one_f32 : (char *)&one_f64, 0, 0};
    step.product.b = (dg_matrix){partial, outputs, 1};
    push_inner_axis(&step, (batch_axis){g->m, {[C] = g->c.row, [ADDEND] = g->addend.row}});
    for (int axis = 0; axis < step.rank; axis++) {
        step.axes[axis].strides[A] = 0;
        step.axes[axis].strides[B] = step.axes[axis].strides[C];
    }
    return run_batch(&step);
}

/* The stride of an array that is broadcast, along the axis `from_end` places before its last. */
static inline int64_t stride_of(const dg_array *array, int from_end) {
    int axis = array ? array->rank - 1 - from_end : -1;
    return axis < 0 || array->shape[axis] == 1 ? 0 : array->strides[axis];
}

static inline dg_matrix matrix_of(const dg_array *array, int transpose) {
    return (dg_matrix){array ? array->data : NULL, stride_of(array, !transpose), stride_of(array, transpose)};
}

/* Makes a batch axis part of the rows, if the matrices share b and their rows are evenly spaced. */
static int fold_into_rows(dg_gemm *g, const batch_axis *axis) {
    const int64_t *strides = axis->strides;
    if (strides[B]) return 0;
    if (g->m == 1) {
        g->a.row = strides[A];
        g->c.row = strides[C];
        g->addend.row = strides[ADDEND];
    } else if (strides[A] != g->m * g->a.row || strides[ADDEND] != g->m * g->addend.row) {
        return 0;
    }
    g->m *= axis->size;
    return 1;
}

/* Makes a batch axis part of the one before, if their matrices are evenly spaced. */
static int fold_into_axis(batch_axis *inner, const batch_axis *axis) {
    for (int operand = 0; operand < OPERANDS; operand++)
        if (axis->strides[operand] != inner->size * inner->strides[operand]) return 0;
    inner->size *= axis->size;
    return 1;
}

static inline int is_integral(double value) {
    return fabs(value) < 0x1p63 && value == (double)(int64_t)value;
}

static dg_status matmul(const dg_arg *args) {
    static const int64_t zero = 0;
    const dg_array *out = args[0].array, *x = args[1].array, *y = args[2].array;
    const dg_array *addend = args[7].real == 0 ? NULL : args[3].array;
    const int transpose_x = args[4].integer != 0, transpose_y = args[5].integer != 0;
    const int is_float = dg_is_inexact(out->dtype);
    batch job;
    dg_gemm *g = &job.product;
    g->alpha = args[6].real;
    g->beta = addend ? args[7].real : 0;
    if (!is_float && !(is_integral(g->alpha) && is_integral(g->beta)))
        return DG_VALUE_ERROR("alpha and beta must be whole numbers for integer tensors.");
    if (out->numel == 0) return DG_SUCCESS;

    g->dtype = out->dtype;
    g->m = out->shape[out->rank - 2];
    g->n = out->shape[out->rank - 1];
    g->k = x->shape[x->rank - 1 - transpose_x];
    g->a = matrix_of(x, transpose_x);
    g->b = matrix_of(y, transpose_y);
    g->c = (dg_matrix){out->data, g->n, 1};
    g->addend = matrix_of(addend, 0);
    if (g->k == 0) { /* an empty sum is 0 * 0 */
        x = y = NULL;
        g->a = g->b = (dg_matrix){(char *)&zero, 0, 0};
        g->alpha = g->k = 1;
    }
    job.rank = 0;
    job.total_depth = 0;
    for (int from_end = 2; from_end < out->rank; from_end++) {
        batch_axis axis = {out->shape[out->rank - 1 - from_end],
                           {stride_of(x, from_end), stride_of(y, from_end), stride_of(out, from_end),
                            stride_of(addend, from_end)}};
        if (axis.size == 1) continue;
        if (!(job.rank ? fold_into_axis(&job.axes[job.rank - 1], &axis) : fold_into_rows(g, &axis)))
            job.axes[job.rank++] = axis;
    }
    if (is_tiny_batch(&job)) {
        g->swapped = 0;
        const int64_t grain =
            part_count(THREAD_WORK / 2, (g->m + 2) * (g->n + 2) * (g->k + 2)) * LANES(float);
        dg_parallel_for(out->numel / (g->m * g->n), grain, run_tiny_matrices, &job);
        return DG_SUCCESS;
    }
    if (DG_BIT(out->dtype) & DG_WIDE_FLOATS && g->k >= 2 * SEGMENT_DEPTH) {
        int64_t limit = least(MAX_PARTIAL_SUMS / out->numel, MAX_SEGMENTS);
        int64_t segments = least(g->k / SEGMENT_DEPTH, limit);
        if (segments > 1) return run_in_segments(&job, segments, out->numel);
    }
    return run_batch(&job);
}

DG_KERNEL("matmul", "ttttiiff", DG_HALVES | DG_WIDE_FLOATS | DG_BIT(DG_INT32) | DG_BIT(DG_INT64), matmul)
