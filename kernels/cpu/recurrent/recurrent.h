/* What the forward and backward passes of a recurrent layer share: the products with the recurrent weight,
 * and how a sequence is divided among threads. kernels/ops/recurrent.py defines the arithmetic. */
#ifndef DG_RECURRENT_H
#define DG_RECURRENT_H

#include "matmul/gemm_panels.h"
#include "runtime/kernel.h"
#include "runtime/pool.h"

enum { RNN_TANH, RNN_RELU, GRU, LSTM };
enum {
    BLOCK_UNITS = 64,       /* whose gates are activated while their product is in the cache */
    BLOCK_ROWS = 48,        /* of the batch that go through all steps together */
    THREAD_ROWS = 8,        /* from which a thread's own rows repay its pass over the whole weight */
    THREAD_WORK = 1 << 16,  /* multiply-adds that are worth another thread */
};

typedef struct { int64_t step, top, bottom, first, end; } patch; /* rows and units of one step */

typedef struct sequence {
    const dg_arg *args;
    int kind, gates, reverse, dtype;
    int forgets; /* cells and gates have room for one step, which each step overwrites */
    int64_t steps, batch, units, width; /* `width` is the initial state's */
    int64_t passes, columns;            /* passes over the weight, and the most columns that one has */
    int (*work)(const struct sequence *s, patch p);
    dg_gemm product; /* with one gate's weight */
    int64_t gate_bytes;
    char *packed;
    int64_t pass;
    _Atomic int failed;
} sequence;

static inline sequence describe_sequence(const dg_arg *args, const dg_array *hiddens, const dg_array *weight,
                                         int kind, int reverse) {
    return (sequence){
        .args = args, .kind = kind, .gates = kind == LSTM ? 4 : kind == GRU ? 3 : 1, .reverse = reverse,
        .dtype = hiddens->dtype, .steps = hiddens->shape[0], .batch = hiddens->shape[1],
        .units = hiddens->shape[2], .width = weight->shape[1]};
}

/* The first row of the step that is run `step`-th, in a [steps, batch, ...] tensor. */
static inline int64_t first_row(const sequence *s, int64_t step) {
    return (s->reverse ? s->steps - 1 - step : step) * s->batch;
}

static inline void pack_gates(void *context, int64_t begin, int64_t end) {
    const sequence *s = context;
    const int64_t bytes = dg_gemm_packed_bytes(s->dtype, s->product.k, s->product.n);
    for (int64_t gate = begin; gate < end; gate++) {
        dg_matrix b = s->product.b;
        b.data += gate * s->gate_bytes;
        dg_gemm_pack(s->dtype, s->packed + gate * bytes, b, s->product.k, s->product.n);
    }
}

/* The weight is packed once if several steps read it with whole tiles. */
static inline int prepare_product(sequence *s, dg_gemm product) {
    s->product = product;
    s->gate_bytes = s->units * s->width * dg_itemsize(s->dtype);
    if (s->steps == 1 || s->batch <= 2) {
        dg_gemm_plan(&s->product);
        return 1;
    }
    const int64_t bytes = dg_gemm_packed_bytes(s->dtype, product.k, product.n);
    if (!(s->packed = dg_scratch(DG_SCRATCH_KERNEL, s->gates * bytes))) return 0;
    dg_parallel_for(s->gates, part_count(THREAD_WORK, product.k * product.n), pack_gates, s);
    return 1;
}

/* The patch's columns of a @ (the gate's weight), written or added to c. Both point into the patch. */
static inline int multiply_patch(const sequence *s, patch p, int gate, const void *a, void *c) {
    dg_gemm g = s->product;
    dg_matrix *left = g.swapped ? &g.b : &g.a, *right = g.swapped ? &g.a : &g.b;
    const int64_t columns = g.swapped ? g.m : g.n;
    left->data = (char *)a;
    g.c.data = c;
    if (g.addend.data) g.addend.data = c;
    g.m = g.swapped ? p.end - p.first : p.bottom - p.top;
    g.n = g.swapped ? p.bottom - p.top : p.end - p.first;
    if (s->packed) {
        const char *packed = s->packed + gate * dg_gemm_packed_bytes(s->dtype, g.k, columns);
        packed += dg_gemm_packed_bytes(s->dtype, g.k, p.first);
        if (s->dtype == DG_FLOAT64) {
            dg_gemm_run_packed(&g, packed, g.k);
            return 1;
        }
        const int64_t to_next_gate = dg_gemm_packed_bytes(s->dtype, g.k, columns);
        dg_gemm_run_panels(&(dg_panels){
            .m = g.m, .n = g.n, .k = g.k, .a = a, .a_row = g.a.row, .c = c, .c_row = g.c.row,
            .addend = g.addend.data ? c : NULL, .addend_row = g.c.row, .packed = packed,
            .next = p.step & 1 ? packed - to_next_gate : packed + to_next_gate});
        return 1;
    }
    const int64_t stride = g.swapped ? right->row : right->column;
    right->data += gate * s->gate_bytes + p.first * stride * dg_itemsize(s->dtype);
    return dg_gemm_run(&g);
}

/* Odd passes run backwards, and so start on the part of the weight that is still in the cache. */
static inline void run_units(sequence *s, int64_t pass, int64_t top, int64_t bottom, int64_t begin,
                             int64_t end) {
    const int64_t blocks = (end - begin + BLOCK_UNITS - 1) / BLOCK_UNITS;
    for (int64_t block = 0; block < blocks; block++) {
        const int64_t first = begin + (pass & 1 ? blocks - 1 - block : block) * BLOCK_UNITS;
        if (!s->work(s, (patch){pass, top, bottom, first, least(first + BLOCK_UNITS, end)})) s->failed = 1;
    }
}

static inline void all_passes_of_rows(void *context, int64_t begin, int64_t end) {
    sequence *s = context;
    for (int64_t top = begin; top < end; top += BLOCK_ROWS)
        for (int64_t pass = 0; pass < s->passes; pass++)
            run_units(s, pass, top, least(top + BLOCK_ROWS, end), 0, s->columns);
}

static inline void one_pass_of_units(void *context, int64_t begin, int64_t end) {
    sequence *s = context;
    run_units(s, s->pass, 0, s->batch, begin, end);
}

/* Rows are independent, so threads that share them out never wait for each other. With few rows, they share
 * the units of each step. An element gets the same bits either way. */
static inline dg_status run_sequence(sequence *s) {
    const int64_t threads = dg_num_threads(), unit_work = s->gates * s->width;
    const int64_t grain = part_count(THREAD_WORK, BLOCK_UNITS * s->batch * unit_work) * BLOCK_UNITS;
    if (s->batch >= THREAD_ROWS * threads || s->columns < 2 * grain) {
        int64_t fewest = part_count(THREAD_WORK, s->steps * s->units * unit_work);
        dg_parallel_for(s->batch, most(part_count(s->batch, threads), fewest), all_passes_of_rows, s);
    } else {
        const int64_t share = part_count(s->columns, threads * BLOCK_UNITS) * BLOCK_UNITS;
        for (s->pass = 0; s->pass < s->passes; s->pass++)
            dg_parallel_for(s->columns, most(grain, share), one_pass_of_units, s);
    }
    return s->failed ? DG_OUT_OF_MEMORY : DG_SUCCESS;
}

/* For the templates: a row of a tensor that may be absent, and a vector at unit `j` of the patch `p`. */
#define ROW(arg, row, size) (s->args[arg].array ? (T *)s->args[arg].array->data + (row) * (size) : NULL)
#define IS_PADDING(arg, row) (s->args[arg].array && !s->args[arg].array->data[row])
#define IS_WHOLE (j + LANES(T) <= p.end)
#define LOAD(x) (IS_WHOLE ? v_load((x) + j) : v_load_partial((x) + j, p.end - j, 0))
#define STORE(x, v) (IS_WHOLE ? v_store((x) + j, v) : v_store_partial((x) + j, v, p.end - j))
#define EACH_VECTOR for (int64_t j = p.first; j < p.end; j += LANES(T))

#endif
