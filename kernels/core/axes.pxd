from dygrad.kernels.core.array cimport dg_array


cdef extern from "axes.h" nogil:
    void dg_broadcast_like(dg_array* out, const dg_array* source, const dg_array* like)
    bint dg_streams_well(const dg_array* array)
    bint dg_compose(dg_array* out, const dg_array* view, const dg_array* source)
