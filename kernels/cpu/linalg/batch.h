/* The matrices in the last two axes of an array. */
#ifndef DG_BATCH_H
#define DG_BATCH_H

#include "elementwise/patch.h"
#include "matmul/gemm.h"
#include "simd/rows.h"

static inline int64_t rows_of(const dg_array *x) { return x->shape[x->rank - 2]; }
static inline int64_t columns_of(const dg_array *x) { return x->shape[x->rank - 1]; }

/* Matrix number `item` of x, whose other axes broadcast to the first `rank` of `like`. */
static inline dg_matrix matrix_at(const dg_array *x, const dg_array *like, int rank, int64_t item) {
    int64_t offset = 0;
    for (int own = x->rank - 3, axis = rank - 1; own >= 0; own--, axis--) {
        const int64_t rest = axis ? item / like->shape[axis] : 0;
        if (x->shape[own] != 1) offset += (item - rest * like->shape[axis]) * x->strides[own];
        item = rest;
    }
    return (dg_matrix){x->data + offset * dg_itemsize(x->dtype), x->strides[x->rank - 2],
                       x->strides[x->rank - 1]};
}

static inline dg_patch as_patch(dg_matrix x, int dtype) {
    return (dg_patch){x.data, x.row * dg_itemsize(dtype), x.column * dg_itemsize(dtype), dtype};
}

static inline void copy_matrix(dg_matrix to, int to_dtype, dg_matrix from, int from_dtype, int64_t rows,
                               int64_t columns) {
    dg_copy_patch(as_patch(to, to_dtype), as_patch(from, from_dtype), rows, columns);
}

#endif
