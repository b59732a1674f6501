/* LU, Cholesky and QR of real matrices, and the solvers and determinants that follow from them. */
#include "linalg/large_factors.h"
#include "linalg/small_factors.h"

/* The most elements, of x and the right-hand side, that run side by side: if the batch fills half of the
 * lanes, and if not. */
enum { STACKED_ELEMENTS = 2048, LONE_ELEMENTS = 288 };

#define SINGULAR "x must be invertible, but a matrix in it is singular."

static __attribute__((noinline)) dg_status run(problem *p, const char *refusal) {
    if (!p->out->numel && !(p->second && p->second->numel)) return DG_SUCCESS;
    p->rank = p->y ? p->out->rank - 2 : p->x->rank - 2;
    p->count = size_between(p->out, 0, p->rank);
    p->rows = rows_of(p->x), p->columns = columns_of(p->x);
    p->width = p->method == SOLVE || p->method == SUBSTITUTE || p->method == QR ? columns_of(p->out) : 0;
    const int64_t elements = p->rows * (p->columns + p->width);
    const int64_t grain = THREAD_WORK / 4 / most(elements, 1) / (least(p->rows, p->columns) + 24) + 1;
    if (elements <= (2 * p->count >= DOUBLES ? STACKED_ELEMENTS : LONE_ELEMENTS))
        dg_parallel_for(part_count(p->count, DOUBLES), part_count(grain, DOUBLES), run_stacks, p);
    else dg_parallel_for(p->count, grain, run_matrices, p);
    return p->out_of_memory ? DG_OUT_OF_MEMORY : p->refused ? DG_VALUE_ERROR(refusal) : DG_SUCCESS;
}

#define ARRAY(i) args[i].array
#define FLAG(i) (args[i].integer != 0)
#define MATRIX_KERNEL(op, signature, refusal, ...)                                                           \
    static dg_status op##_kernel(const dg_arg *args) {                                                       \
        return run(&(problem){.out = ARRAY(0), .method = __VA_ARGS__}, refusal);                             \
    }                                                                                                        \
    DG_KERNEL(#op, signature, DG_WIDE_FLOATS, op##_kernel)

MATRIX_KERNEL(lu, "ttt", NULL, LU, .second = ARRAY(1), .x = ARRAY(2), .unchecked = 1)
MATRIX_KERNEL(det, "tt", NULL, DETERMINANT, .x = ARRAY(1))
MATRIX_KERNEL(slogdet, "ttt", NULL, DETERMINANT, .second = ARRAY(1), .x = ARRAY(2))
MATRIX_KERNEL(inverse, "tt", SINGULAR, SOLVE, .x = ARRAY(1))
MATRIX_KERNEL(solve, "ttt", SINGULAR, SOLVE, .x = ARRAY(1), .y = ARRAY(2))
MATRIX_KERNEL(triangular_solve, "tttii", SINGULAR, SUBSTITUTE, .x = ARRAY(1), .y = ARRAY(2), .upper = FLAG(3),
              .unit = FLAG(4))
MATRIX_KERNEL(substitute, "tttii", NULL, SUBSTITUTE, .x = ARRAY(1), .y = ARRAY(2), .upper = FLAG(3),
              .unit = FLAG(4), .unchecked = 1)
MATRIX_KERNEL(cholesky, "tt", "x must be positive definite, but a matrix in it is not.", CHOLESKY,
              .x = ARRAY(1))
MATRIX_KERNEL(qr, "ttt_", NULL, QR, .second = ARRAY(1), .x = ARRAY(2))

static dg_status pivot_order(const dg_arg *args) {
    const dg_array *out = args[0].array, *pivots = args[1].array;
    int64_t rows = out->shape[out->rank - 1], count = pivots->shape[pivots->rank - 1];
    const int32_t *pivot = (const int32_t *)pivots->data;
    for (int64_t start = 0; start < out->numel; start += rows) {
        int64_t *order = (int64_t *)out->data + start;
        for (int64_t i = 0; i < rows; i++) order[i] = i;
        for (int64_t i = 0; i < count; i++, pivot++) {
            if (*pivot < 1 || *pivot > rows) return DG_INDEX_ERROR((int64_t)*pivot - 1, rows);
            int64_t kept = order[i];
            order[i] = order[*pivot - 1], order[*pivot - 1] = kept;
        }
    }
    return DG_SUCCESS;
}
DG_KERNEL("pivot_order", "tc_", DG_BIT(DG_INT32), pivot_order)
