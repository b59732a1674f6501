/* Loops along a row of T, for the templates of the norms and of attention. */
#ifndef DG_ROWS_H
#define DG_ROWS_H

#include "runtime/pool.h"
#include "simd/simd.h"

/* Runs its body for each vector of `count` elements, with `i` at the vector's start. */
#define ALONG_ROW(count, ...)                      \
    do {                                           \
        int64_t i = 0;                             \
        for (; i + LANES(T) <= (count); i += LANES(T)) { \
            const int lanes = LANES(T);            \
            __VA_ARGS__;                           \
        }                                          \
        if (i < (count)) {                         \
            const int lanes = (int)((count) - i) & (LANES(T) - 1); \
            __VA_ARGS__;                           \
        }                                          \
    } while (0)
#define READ_OR(row, fill) (lanes == LANES(T) ? v_load((row) + i) : v_load_partial((row) + i, lanes, fill))
#define READ(row) READ_OR(row, 0)
#define WRITE(row, v) (lanes == LANES(T) ? v_store((row) + i, v) : v_store_partial((row) + i, v, lanes))

#define WHOLE_VECTORS(count) (((count) + LANES(T) - 1) / LANES(T) * LANES(T))

static inline void *data_or_null(dg_arg arg) { return arg.array ? arg.array->data : NULL; }

/* The product of the sizes of axes [first, end). */
static inline int64_t size_between(const dg_array *array, int64_t first, int64_t end) {
    int64_t size = 1;
    for (int64_t axis = first; axis < end; axis++) size *= array->shape[axis];
    return size;
}

/* How many items of `size` elements are worth handing to another thread. */
static inline int64_t grain_for(int64_t size) { return part_count(16384, most(size, 1)); }

#endif
