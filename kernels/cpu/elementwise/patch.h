/* Copies of a two-dimensional patch on the calling thread, for kernels that cut up their own work. */
#ifndef DG_PATCH_H
#define DG_PATCH_H

#include "runtime/kernel.h"

typedef struct {
    char *data;
    int64_t row_step, column_step; /* in bytes */
    int dtype;
} dg_patch;

static inline dg_patch dg_dense_patch(void *data, int dtype, int64_t columns) {
    return (dg_patch){data, columns * dg_itemsize(dtype), dg_itemsize(dtype), dtype};
}

static inline dg_patch dg_patch_from(dg_patch patch, int64_t row, int64_t column) {
    patch.data += row * patch.row_step + column * patch.column_step;
    return patch;
}

/* For each ISA. map_simd.c fills it. */
extern void (*dg_patch_copiers[])(const dg_patch *to, const dg_patch *from, int64_t rows, int64_t columns);

/* Casts as dg_copy does. The patches do not overlap. */
static inline void dg_copy_patch(dg_patch to, dg_patch from, int64_t rows, int64_t columns) {
    if (rows && columns) dg_patch_copiers[dg_selected_isa](&to, &from, rows, columns);
}

#endif
