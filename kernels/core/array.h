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
    char *data;      /* the first element, aligned to its type; NULL outside host memory */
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

#endif
