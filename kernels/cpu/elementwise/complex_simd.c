/* Elementwise arithmetic on complex numbers, whose two parts are computed in separate vectors. */
#include "elementwise/map_intrinsics.h"
#include "elementwise/map_plan.h"
#include "runtime/pool.h"
#include "simd/shuffles.h"

enum { TILE = 1024, THREAD_ELEMENTS = 1 << 14 };

/* On dense operands, of which the first is the output. `count` is a whole number of vectors. */
typedef void (*complex_loop)(char *const *data, int64_t count);

typedef struct {
    complex_loop loop;
    int lanes;
    dg_plan plan;
} job;

static void run_dense(const job *j, char *const *data, const int *sizes, int operands, int64_t count) {
    const int64_t rest = count & (j->lanes - 1), whole = count - rest;
    j->loop(data, whole);
    if (!rest) return;
    char last[3][2 * VEC_BYTES] = {{0}};
    for (int i = 1; i < operands; i++) memcpy(last[i], data[i] + whole * sizes[i], (size_t)(rest * sizes[i]));
    j->loop((char *const[]){last[0], last[1], last[2]}, j->lanes);
    memcpy(data[0] + whole * sizes[0], last[0], (size_t)(rest * sizes[0]));
}

/* Copies an operand's part of the tile to a dense buffer or, for the output, from one. */
static void copy_part(const dg_plan *plan, const dg_cursor *at, int operand, char *buffer) {
    dg_array dense = {.data = buffer, .dtype = plan->dtypes[operand], .rank = 2};
    dense.shape[0] = at->rows, dense.shape[1] = at->columns;
    dg_make_contiguous(&dense);
    dg_array given = dense;
    given.data = at->data[operand], given.contiguous = 0;
    for (int axis = 0; axis < 2; axis++)
        given.strides[axis] = plan->steps[1 - axis][operand] / dg_itemsize(given.dtype);
    dg_copy(operand ? &dense : &given, operand ? &given : &dense);
}

static void run_tiles(void *context, int64_t begin, int64_t end) {
    const job *j = context;
    const dg_plan *plan = &j->plan;
    _Alignas(64) char buffers[3][TILE * 16 + 64];
    struct { const char *source; int64_t rows, columns; } held[3] = {{0}}; /* A broadcast is spread out once. */
    dg_cursor at;
    dg_seek_tile(plan, &at, begin);
    for (int64_t number = begin; number < end; number++, dg_next_tile(plan, &at)) {
        char *data[3] = {0};
        int sizes[3] = {0};
        for (int i = 0; i < plan->operands; i++) {
            sizes[i] = dg_itemsize(plan->dtypes[i]);
            const int is_dense =
                plan->steps[0][i] == sizes[i] && (at.rows == 1 || plan->steps[1][i] == at.columns * sizes[i]);
            data[i] = is_dense ? at.data[i] : buffers[i];
            if (is_dense || i == 0) continue;
            if (held[i].source != at.data[i] || held[i].rows < at.rows || held[i].columns != at.columns)
                copy_part(plan, &at, i, buffers[i]);
            held[i].source = at.data[i], held[i].rows = at.rows, held[i].columns = at.columns;
        }
        run_dense(j, data, sizes, plan->operands, at.rows * at.columns);
        if (data[0] == buffers[0]) copy_part(plan, &at, 0, buffers[0]);
    }
}

static __attribute__((noinline)) dg_status run(const dg_arg *args, int count, complex_loop loop, int lanes) {
    const dg_array *out = args[0].array, *inputs[] = {args[1].array, args[count].array};
    if (out->numel == 0) return DG_SUCCESS;
    job j;
    j.loop = loop, j.lanes = lanes;
    dg_make_plan(&j.plan, out, inputs, count, TILE, TILE);
    dg_parallel_for(j.plan.tiles, 1 + THREAD_ELEMENTS / (out->numel / j.plan.tiles), run_tiles, &j);
    return DG_SUCCESS;
}

#define DTYPE_real VM_EITHER(DG_FLOAT32, DG_FLOAT64)
#define DTYPE_complex VM_EITHER(DG_COMPLEX64, DG_COMPLEX128)
#define KERNEL(op, signature, first, second, result, ...)                                            \
    static void TYPED(op##_loop)(char *const *data, int64_t count) {                                 \
        char *out = data[0];                                                                         \
        const char *xs = data[1], *ys = data[2];                                                     \
        for (int64_t i = 0; i < count; i += LANES(REAL)) {                                           \
            __auto_type x = TYPED(load_##first)(xs, i);                                              \
            __attribute__((unused)) __auto_type y = TYPED(load_##second)(ys, i);                     \
            TYPED(store_##result)(out, i, __VA_ARGS__);                                              \
        }                                                                                            \
    }                                                                                                \
    static dg_status TYPED(op)(const dg_arg *args) {                                                 \
        return run(args, (int)sizeof signature - 2, TYPED(op##_loop), LANES(REAL));                  \
    }                                                                                                \
    DG_KERNEL(#op, signature, DG_BIT(DTYPE_##first), TYPED(op))
#define BINARY(op, first, second, ...) KERNEL(op, "ttt", first, second, complex, __VA_ARGS__)
#define UNARY(op, result, ...) KERNEL(op, "tt", complex, nothing, result, __VA_ARGS__)

#include "simd/vector_math_names.h"
#define VM_EITHER(single, double_) single
#include "elementwise/complex_floats.h"
#undef VM_EITHER
#define VM_EITHER(single, double_) double_
#include "elementwise/complex_floats.h"
