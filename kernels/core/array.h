/* The layout that every Tensor embeds, so that C kernels read it with no conversion. */
#ifndef DG_ARRAY_H
#define DG_ARRAY_H

#include <stdint.h>

#define DG_MAX_RANK 12

typedef enum {
    DG_BOOL, DG_UINT8, DG_INT8, DG_INT16, DG_INT32, DG_INT64,
    DG_FLOAT16, DG_BFLOAT16, DG_FLOAT32, DG_FLOAT64, DG_COMPLEX64, DG_COMPLEX128,
    DG_DTYPE_COUNT
} dg_dtype;

typedef struct {
    char *data;      /* the first element, aligned to its type; set at each launch, for host memory */
    int64_t offset;  /* of the first element in its storage, in elements; `data` includes it */
    int64_t numel;
    int32_t dtype;
    int16_t rank;
    int16_t contiguous;             /* row-major with no gaps; axes of size 1 have any stride */
    int64_t shape[DG_MAX_RANK];
    int64_t strides[DG_MAX_RANK];   /* in elements; zero and negative ones occur */
} dg_array;

static inline int dg_itemsize(int dtype) {
    static const uint8_t sizes[DG_DTYPE_COUNT] = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};
    return sizes[dtype];
}

static inline int dg_is_half(int dtype) { return dtype == DG_FLOAT16 || dtype == DG_BFLOAT16; }

/* Floating or complex: the dtypes that can have a gradient. */
static inline int dg_is_inexact(int dtype) { return dtype >= DG_FLOAT16; }

static inline void dg_copy_layout(dg_array *target, const dg_array *source) {
    target->data = source->data;
    target->offset = source->offset;
    target->numel = source->numel;
    target->dtype = source->dtype;
    target->rank = source->rank;
    target->contiguous = source->contiguous;
    /* Two fixed sizes, since a loop over the rank becomes a call to memcpy. */
    __builtin_memcpy(target->shape, source->shape, 4 * sizeof(int64_t));
    __builtin_memcpy(target->strides, source->strides, 4 * sizeof(int64_t));
    if (source->rank > 4) {
        __builtin_memcpy(target->shape, source->shape, sizeof source->shape);
        __builtin_memcpy(target->strides, source->strides, sizeof source->strides);
    }
}

/* Derives row-major strides and numel from the shape. */
static inline void dg_make_contiguous(dg_array *array) {
    int64_t step = 1, numel = 1;
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        array->strides[axis] = step;
        step *= array->shape[axis] ? array->shape[axis] : 1;
        numel *= array->shape[axis];
    }
    array->numel = numel;
    array->contiguous = 1;
}

/* Derives numel and contiguous from the shape and the strides. */
static inline void dg_update_layout(dg_array *array) {
    int64_t numel = 1;
    int contiguous = 1;
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        if (array->shape[axis] != 1 && array->strides[axis] != numel) contiguous = 0;
        numel *= array->shape[axis];
    }
    array->numel = numel;
    array->contiguous = contiguous || numel == 0;
}

static inline int dg_same_shape(const dg_array *a, const dg_array *b) {
    if (a->rank != b->rank) return 0;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->shape[axis] != b->shape[axis]) return 0;
    return 1;
}

/* Whether two arrays of one storage name the same elements in the same order. */
static inline int dg_same_elements(const dg_array *a, const dg_array *b) {
    if (a->offset != b->offset || a->dtype != b->dtype || !dg_same_shape(a, b)) return 0;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->shape[axis] > 1 && a->strides[axis] != b->strides[axis]) return 0;
    return 1;
}

static inline int dg_broadcasts_to(const dg_array *source, int rank, const int64_t *shape) {
    if (source->rank > rank) return 0;
    shape += rank - source->rank;
    for (int axis = 0; axis < source->rank; axis++)
        if (source->shape[axis] != 1 && source->shape[axis] != shape[axis]) return 0;
    return 1;
}

/* False only if every element has its own address: each stride must clear all the smaller ones. */
static inline int dg_may_overlap_itself(const dg_array *array) {
    if (array->contiguous) return 0;
    for (int axis = 0; axis < array->rank; axis++) {
        if (array->shape[axis] == 1) continue;
        int64_t stride = __builtin_llabs(array->strides[axis]), reach = 0;
        for (int other = 0; other < array->rank; other++) {
            int64_t step = __builtin_llabs(array->strides[other]);
            if (other != axis && step <= stride) reach += step * (array->shape[other] - 1);
        }
        if (stride <= reach) return 1;
    }
    return 0;
}

/* The storage elements [low, high) between which the array lies. */
static inline void dg_extent(const dg_array *array, int64_t *low, int64_t *high) {
    *low = *high = array->offset;
    if (array->numel == 0) return;
    for (int axis = 0; axis < array->rank; axis++) {
        int64_t reach = array->strides[axis] * (array->shape[axis] - 1);
        *(reach < 0 ? low : high) += reach;
    }
    *high += 1;
}

#endif
