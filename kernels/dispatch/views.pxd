from dygrad.kernels.core.array cimport dg_array

cdef tuple plain_key(tuple key)
cdef int apply_key(const dg_array* source, tuple key, dg_array* out) except -1
