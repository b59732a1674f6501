from dygrad.kernels.core.tensor cimport Tensor

cdef int check_writable(Tensor target, str op) except -1
cdef bint may_share_memory(Tensor a, Tensor b) noexcept
cdef object number_for(object number, int dtype, str op)
cdef bint fits(object integer, int dtype) except -1
