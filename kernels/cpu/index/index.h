/* What the indexing kernels share: index tensors, their checks, and prefetching. */
#ifndef DG_INDEX_H
#define DG_INDEX_H

#include <stdbool.h>

#include "runtime/kernel.h"

#define INDEX_INLINE static inline __attribute__((always_inline, unused))

/* The elements of an int32 or int64 tensor. */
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
dg_status dg_check_indices(const dg_array *index, int64_t lowest, int64_t size);

/* A hash whose high bits are the good ones. */
INDEX_INLINE uint64_t scramble(uint64_t row) { return row * 0x9e3779b97f4a7c15u; }

enum { PREFETCH_AHEAD = 16, PREFETCH_BYTES = 256, CACHE_LINE = 64 };
enum { TASK_BYTES = 128 << 10, NEAR_BYTES = 256 << 10 };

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

#endif
