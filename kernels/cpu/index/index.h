/* What the indexing kernels share: a tensor seen as rows along one axis, and index tensors. */
#ifndef DG_INDEX_H
#define DG_INDEX_H

#include <stdbool.h>

#include "runtime/kernel.h"

#define INDEX_INLINE static inline __attribute__((always_inline, unused))

/* A tensor as [outer, size, inner], where `size` is the indexed axis. All strides are in bytes. */
typedef struct {
    char *data;
    int64_t outer, size, inner, stride, item, row_bytes;
    const int64_t *inner_offsets; /* NULL where a row is contiguous */
    bool far;                     /* too large for the nearest caches, so worth prefetching */
    int outer_rank;
    int64_t outer_shape[DG_MAX_RANK], outer_strides[DG_MAX_RANK];
} dg_rows;

/* Takes DG_SCRATCH_KERNEL if rows are strided, and returns false if that cannot be had. */
bool dg_rows_of(dg_rows *rows, const dg_array *array, int axis);

INDEX_INLINE char *rows_block(const dg_rows *rows, int64_t outer) {
    char *block = rows->data;
    for (int axis = rows->outer_rank - 1; axis > 0; axis--) {
        block += outer % rows->outer_shape[axis] * rows->outer_strides[axis];
        outer /= rows->outer_shape[axis];
    }
    return block + outer * rows->outer_strides[0];
}

/* A contiguous int32 or int64 tensor. */
typedef struct {
    const void *data;
    int64_t count;
    bool wide;
} dg_indices;

INDEX_INLINE dg_indices indices_of(const dg_array *array) {
    return (dg_indices){array->data, array->numel, array->dtype == DG_INT64};
}

INDEX_INLINE int64_t index_at(dg_indices indices, int64_t i) {
    return indices.wide ? ((const int64_t *)indices.data)[i] : ((const int32_t *)indices.data)[i];
}

INDEX_INLINE int64_t row_at(dg_indices indices, int64_t i, int64_t size) {
    int64_t index = index_at(indices, i);
    return index + (index < 0 ? size : 0);
}

/* Has its top bit set unless lowest <= index < size. With no comparison, it vectorises on any ISA. */
INDEX_INLINE uint64_t index_violation(int64_t index, int64_t lowest, int64_t size) {
    return ((uint64_t)index - (uint64_t)lowest) | ((uint64_t)size - 1 - (uint64_t)index);
}

/* The error for the first index outside [lowest, size), if there is one. */
dg_status dg_check_indices(dg_indices indices, int64_t lowest, int64_t size);

enum { PREFETCH_AHEAD = 16, PREFETCH_BYTES = 256, CACHE_LINE = 64, TASK_BYTES = 128 << 10 };

/* The hardware follows a long row by itself, once it has begun. */
INDEX_INLINE void prefetch_row(const char *row, int64_t bytes) {
    if (bytes > PREFETCH_BYTES) bytes = PREFETCH_BYTES;
    for (int64_t at = 0; at < bytes; at += CACHE_LINE) __builtin_prefetch(row + at);
    if (bytes > 8) __builtin_prefetch(row + bytes - 1);
}

/* How many rows make a task worth a thread. A short row still costs about a cache line. */
INDEX_INLINE int64_t rows_per_task(int64_t row_bytes) {
    return TASK_BYTES / (row_bytes < 16 ? 16 : row_bytes) + 1;
}

/* Runs `call` with `bytes` a constant for the common sizes, so that memcpy becomes a few moves. */
#define WITH_CONSTANT_BYTES(value, call)                    \
    switch (value) {                                        \
        case 1: { const int64_t bytes = 1; call; } break;   \
        case 2: { const int64_t bytes = 2; call; } break;   \
        case 4: { const int64_t bytes = 4; call; } break;   \
        case 8: { const int64_t bytes = 8; call; } break;   \
        case 16: { const int64_t bytes = 16; call; } break; \
        case 32: { const int64_t bytes = 32; call; } break; \
        case 64: { const int64_t bytes = 64; call; } break; \
        default: { const int64_t bytes = (value); call; }   \
    }

#endif
