from dygrad.kernels.core.device cimport Device
from dygrad.kernels.core.tensor cimport Tensor

cpdef Tensor from_numpy(object array, object dtype=*, object device=*)
cpdef Tensor from_data(object data, object dtype=*, object device=*)
cpdef object to_numpy(Tensor tensor)
cdef Tensor moved(Tensor tensor, Device device)
