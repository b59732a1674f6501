from libc.stdint cimport int64_t

from dygrad.kernels.core.array cimport dg_array

cpdef object parse_int(object value, str op, str arg)
cpdef tuple parse_ints(object values, str op, str arg)
cpdef tuple parse_shape(object values, str op, str arg=*)
cpdef int parse_axis(object axis, int rank, str op) except -1
cpdef tuple parse_axes(object axes, int rank, str op)

cdef int64_t read_int(object value, str op, str arg) except? -1
cdef int read_ints(object values, int64_t* out, str op, str arg) except -1
cdef int read_shape(object values, dg_array* out, str op, str arg) except -1
cdef int check_size(const dg_array* array, str op) except -1
cdef int check_rank(Py_ssize_t rank, str op) except -1
cdef bint broadcast_into(dg_array* out, int rank, const int64_t* shape) noexcept
cdef tuple int_tuple(const int64_t* values, int count)


cdef inline list shape_list(const dg_array* array):
    return list(int_tuple(array.shape, array.rank))
