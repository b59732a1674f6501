/* Work on whole lines along one axis of contiguous arrays: what the softmax family shares.
 *
 * A kernel sees only panels. A panel is one long line, or LANES lines that are short or strided,
 * interleaved so that each fills one lane. Either way it is contiguous, and the same loops serve both.
 */
#ifndef DG_LINES_H
#define DG_LINES_H

#include <stdatomic.h>

#include "elementwise/patch.h"
#include "norm/widening.h"
#include "runtime/pool.h"
#include "simd/simd.h"
#include "simd/vector_math.h"

#define SHORT_LINE 56        /* up to this length, interleaving costs less than working across lanes */
#define GROUP_ELEMENTS 34816 /* panels are packed several at a time, up to this size */
#define TASK_ELEMENTS 16384
#define MAX_PARTS 64         /* that a long panel is reduced in, */
#define PART_ELEMENTS 32768  /* each at least this long */

typedef enum { LOSS_NONE, LOSS_MEAN, LOSS_SUM } loss_reduction;

typedef struct {
    const dg_array *out; /* of x's shape, or NULL */
    const dg_array *x;
    const dg_array *y; /* a second input of x's shape, or NULL */
    void *per_line; /* a number for each line, read or written by the kernel */
    const dg_array *label;
    int64_t ignored;
    double grad; /* the gradient of every line, where per_line is NULL */
    int64_t lines, length, inner;
    int width; /* lines in a panel */
    atomic_int out_of_memory;
} line_job;

DG_INLINE void describe_lines(line_job *job, const dg_array *x, int64_t axis) {
    if (axis < 0) axis += x->rank;
    job->x = x;
    job->length = x->rank ? x->shape[axis] : 1;
    job->lines = job->inner = 1;
    for (int i = 0; i < x->rank; i++) {
        if (i != axis) job->lines *= x->shape[i];
        if (i > axis) job->inner *= x->shape[i];
    }
}

DG_INLINE int64_t label_at(const dg_array *label, int64_t line) {
    return label->dtype == DG_INT64 ? ((const int64_t *)label->data)[line]
                                    : ((const int32_t *)label->data)[line];
}

/* Checks every label, and gives what the total loss is divided by. */
DG_INLINE dg_status check_labels(const line_job *job, int64_t reduction, double *divisor) {
    int64_t counted = 0;
    for (int64_t line = 0; line < job->lines; line++) {
        int64_t label = label_at(job->label, line);
        if (label == job->ignored) continue;
        if (label < 0 || label >= job->length) return DG_INDEX_ERROR(label, job->length);
        counted++;
    }
    *divisor = reduction != LOSS_MEAN || (job->lines && !counted) ? 1 : (double)counted;
    return DG_SUCCESS;
}

/* Copies `count` lines from the first on between an array and the columns of a matrix. */
static void move_lines(const line_job *job, const dg_array *array, dg_patch matrix, int64_t first,
                       int64_t count, int writes_array) {
    const int64_t size = dg_itemsize(array->dtype), inner = job->inner;
    /* Either neighbours within one entry of the outer axes, or one line from each entry. */
    const int by_entry = inner * inner >= count;
    for (int64_t lane = 0, lines; lane < (by_entry ? count : inner); lane += by_entry ? lines : 1) {
        const int64_t outer = (first + lane) / inner, column = (first + lane) % inner;
        lines = by_entry ? least(count - lane, inner - column) : divide_up(count - lane, inner);
        const dg_patch there = {array->data + (outer * job->length * inner + column) * size, inner * size,
                                by_entry ? size : job->length * inner * size, array->dtype};
        dg_patch here = dg_patch_from(matrix, 0, lane);
        if (!by_entry) here.column_step *= inner;
        dg_copy_patch(writes_array ? there : here, writes_array ? here : there, job->length, lines);
    }
}

/* Runs the statement for each vector of a panel, with its offset `i` and its `width` in elements. */
#define EACH_VECTOR(size, ...)                         \
    do {                                               \
        int64_t i = 0;                                 \
        for (; i + W <= (size); i += W) {              \
            const int width = W;                       \
            __VA_ARGS__;                               \
        }                                              \
        if (i < (size)) {                              \
            const int64_t width = (size) - i;          \
            __VA_ARGS__;                               \
        }                                              \
    } while (0)

/* Sets `total` to the sum of an expression of `i` and `width` over a panel, in blocks of blocks. */
#define SUM_VECTORS(total, size, ...)                                                     \
    do {                                                                                  \
        const int64_t body = (size) / W * W;                                              \
        int64_t i = 0;                                                                    \
        total = v_splat(T, 0);                                                            \
        while (i < body) {                                                                \
            V block = v_splat(T, 0);                                                      \
            for (const int64_t block_end = least(body, i + 8192 * W); i < block_end;) { \
                const int width = W;                                                      \
                V run = v_splat(T, 0);                                                    \
                for (const int64_t end = least(body, i + 64 * W); i < end; i += W)      \
                    run += (__VA_ARGS__);                                                 \
                block += run;                                                             \
            }                                                                             \
            total += block;                                                               \
        }                                                                                 \
        if (i < (size)) {                                                                 \
            const int64_t width = (size) - i;                                             \
            total += (__VA_ARGS__);                                                       \
        }                                                                                 \
    } while (0)

#define LOAD(p, fill) (width == W ? v_load((p) + i) : v_load_partial((p) + i, width, fill))
#define STORE(p, v) (width == W ? v_store((p) + i, v) : v_store_partial((p) + i, v, width))

#define V VEC(T)
#define W LANES(T)

#endif
