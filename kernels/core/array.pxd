from libc.stdint cimport int16_t, int32_t, int64_t


cdef extern from "array.h" nogil:
    enum:
        DG_MAX_RANK
        DG_BOOL
        DG_UINT8
        DG_INT8
        DG_INT16
        DG_INT32
        DG_INT64
        DG_FLOAT16
        DG_BFLOAT16
        DG_FLOAT32
        DG_FLOAT64
        DG_COMPLEX64
        DG_COMPLEX128
        DG_DTYPE_COUNT

    ctypedef struct dg_array:
        char* data
        int64_t offset
        int64_t numel
        int32_t dtype
        int16_t rank
        int16_t contiguous
        int64_t shape[DG_MAX_RANK]
        int64_t strides[DG_MAX_RANK]

    int dg_itemsize(int dtype)
    void dg_copy_layout(dg_array* target, const dg_array* source)
    void dg_make_contiguous(dg_array* array)
    void dg_update_layout(dg_array* array)
    bint dg_same_shape(const dg_array* a, const dg_array* b)
    bint dg_same_elements(const dg_array* a, const dg_array* b)
    bint dg_broadcasts_to(const dg_array* source, int rank, const int64_t* shape)
    bint dg_may_overlap_itself(const dg_array* array)
    void dg_extent(const dg_array* array, int64_t* low, int64_t* high)
    bint dg_is_half(int dtype)
    bint dg_is_inexact(int dtype)
