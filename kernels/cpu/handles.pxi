# Objects that the fused kernels of inference take by address. Part of native.pyx.

cdef extern from "elementwise/activation.h" nogil:
    enum:
        DG_ACTIVATION_NUMBERS

    ctypedef struct dg_activation:
        pass

    bint dg_prepare_activation(dg_activation* a, const dg_map_op* op, int dtype, double* numbers, int count)


cdef extern from "conv/packings.h" nogil:
    ctypedef struct dg_packings:
        pass

    void dg_free_packings(dg_packings* packings)


@cython.final
@cython.auto_pickle(False)
cdef class Activation:
    """`op(x, *numbers)`, or nothing if op is None, for a kernel to fuse. As an integer it is an address.

    An op's `infer` must check that it got one of these, with the dtype that the kernel runs in.
    """

    cdef dg_activation prepared
    cdef readonly Op op
    cdef readonly tuple numbers
    cdef readonly DType dtype

    def __cinit__(self, Op op, tuple numbers not None, DType dtype not None):
        cdef double values[DG_ACTIVATION_NUMBERS]
        cdef const dg_map_op* loops = NULL
        if op is not None:
            loops = dg_find_map(op.name.encode())
        for i, number in enumerate(numbers[:DG_ACTIVATION_NUMBERS]):
            values[i] = number
        if (
            dtype.name not in ("float32", "float64")
            or (op is not None and loops == NULL)
            or not dg_prepare_activation(&self.prepared, loops, dtype.code, values, len(numbers))
        ):
            raise InvalidArgumentError(f"{op} with the numbers {numbers} cannot be fused in {dtype.name}.")
        self.op, self.numbers, self.dtype = op, numbers, dtype

    def __call__(self, x):
        return x if self.op is None else self.op(x, *self.numbers)

    def __index__(self):
        return <size_t>&self.prepared


@cython.final
@cython.auto_pickle(False)
cdef class Packings:
    """Owns the forms in which kernels keep a constant weight. As an integer it is an address.

    `key` is all that decides the forms. An op's `infer` must check that it is the key of the call.
    """

    cdef dg_packings forms
    cdef readonly object key

    def __cinit__(self, key):
        self.key = key

    def __dealloc__(self):
        dg_free_packings(&self.forms)

    def __index__(self):
        return <size_t>&self.forms
