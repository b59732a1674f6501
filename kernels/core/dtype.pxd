cdef class DType:
    cdef int code
    cdef readonly str name
    cdef readonly int itemsize
    cdef readonly bint is_floating_point, is_complex, is_integer
    cdef object numpy_dtype

cdef enum Kind:
    BOOL_KIND
    INTEGER_KIND
    FLOAT_KIND
    COMPLEX_KIND

cdef DType dtype_of(int code)
cdef Kind kind_of(int code) noexcept
cdef int promote_codes(int a, int b) noexcept
cdef int default_code(Kind kind) noexcept
cpdef DType as_dtype(object value)
