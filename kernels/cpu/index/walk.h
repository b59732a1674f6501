/* A walk over indices, each of which pairs a value with a place in a table: the loop of gathers and scatters.
 *
 * A batch of indices becomes offsets, and a mover then does the work for one dtype. Each place of the table
 * belongs to one thread, which meets its values in row-major order. So the result is the same at any thread
 * count, and no update needs a lock. */
#ifndef DG_WALK_H
#define DG_WALK_H

#include "index/index.h"

/* With a width of 1, value k lies at k * step. Otherwise an index names a contiguous row of the table, and
 * its values start at sources[k], `step` apart, which is then 0 or 1. All of these count elements. */
typedef struct {
    char *table, *values;
    const int64_t *offsets, *sources;
    int64_t count, step, width;
    bool far; /* rows are worth prefetching */
} dg_batch;

typedef void (*dg_mover)(const dg_batch *work);

/* offsets[k] = index k, from the front, times `stride`, plus k * table_step. False for a bad index. */
typedef bool (*dg_locator)(int64_t *offsets, dg_indices indices, int64_t index_step, int64_t size,
                           int64_t stride, int64_t table_step);

typedef enum {
    DG_READS,
    DG_WRITES,
    DG_WRITES_BACKWARDS, /* a place meets its last value first */
    DG_ADDS_INT64,       /* which may happen in any order */
} dg_access;

/* `locate` and `move` come from the caller's ISA. */
typedef struct {
    const dg_array *table, *index, *values;
    int axis;
    /* The axes of the index replace `axis` in the values. Otherwise all three have one rank, and off `axis`
     * the table and the index broadcast to the values. */
    bool names_rows;
    dg_access access;
    dg_locator locate;
    dg_mover move;
} dg_walk;

dg_status dg_run_walk(const dg_walk *task);

typedef enum { DG_TAKE, DG_PUT, DG_ADD, DG_MULTIPLY, DG_MIN, DG_MAX, DG_MOVE_COUNT } dg_move;

/* The movers that are too rare to be built for each ISA. */
dg_mover dg_rare_mover(dg_move move, int dtype);

INDEX_INLINE bool locate_run(int64_t *restrict offsets, dg_indices indices, int64_t index_step, int64_t size,
                             int64_t stride, int64_t table_step) {
    uint64_t violations = 0, start = 0;
    for (int64_t k = 0; k < indices.count; k++, start += (uint64_t)table_step) {
        int64_t index = index_at(indices, k * index_step);
        violations |= index_violation(index, -size, size);
        offsets[k] = (int64_t)(start + (uint64_t)(index + (index >> 63 & size)) * (uint64_t)stride);
    }
    return !(violations >> 63);
}

static inline bool locate(int64_t *offsets, dg_indices indices, int64_t index_step, int64_t size,
                          int64_t stride, int64_t table_step) {
    if (index_step == 0) return locate_run(offsets, indices, 0, size, stride, table_step);
    if (index_step != 1) return locate_run(offsets, indices, index_step, size, stride, table_step);
    if (stride == 1 && !table_step && indices.wide) return locate_run(offsets, indices, 1, size, 1, 0);
    return locate_run(offsets, indices, 1, size, stride, table_step);
}

/* Runs `element` with `to` in the table and `from` among the values, or its last argument for whole rows. */
#define EACH_PAIR(T, element, ...)                                                                    \
    const int64_t *offsets = work->offsets, *sources = work->sources;                                 \
    const int64_t count = work->count, step = work->step, width = work->width;                        \
    T *const table = (T *)work->table, *const values = (T *)work->values;                             \
    if (width == 1) {                                                                                 \
        T *from = values;                                                                             \
        _Pragma("GCC unroll 4") for (int64_t k = 0; k < count; k++, from += step) {                   \
            T *to = table + offsets[k];                                                               \
            element;                                                                                  \
        }                                                                                             \
        return;                                                                                       \
    }                                                                                                 \
    for (int64_t k = 0, last = work->far ? count - PREFETCH_AHEAD : 0; k < count; k++) {              \
        if (k < last) prefetch_row((char *)(table + offsets[k + PREFETCH_AHEAD]), width * sizeof(T)); \
        T *restrict to = table + offsets[k], *restrict from = values + sources[k];                    \
        __VA_ARGS__;                                                                                  \
    }

#define PLAIN_MOVER(name, T, statement)                                                            \
    static void name(const dg_batch *work) {                                                       \
        EACH_PAIR(T, statement, for (T *end = to + width; to < end; to++, from += step) statement) \
    }

#endif
