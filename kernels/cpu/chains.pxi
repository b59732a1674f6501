# Hands a Chain to the C code that runs it. Part of native.pyx.

cdef extern from "fusion/chain.h" nogil:
    enum:
        DG_COMPUTED

    ctypedef struct dg_chain_value:
        const dg_array* input
        const dg_array* output
        const dg_map_op* op
        int op_dtype, dtype
        int args[5]

    ctypedef struct dg_chain

    dg_chain* dg_plan_chain(const dg_chain_value* values, int count, int64_t numel, bint is_consumed)
    void dg_run_chain(const dg_chain* chain)


cdef inline const dg_array* bound(Tensor tensor) except NULL:
    bind_memory(tensor)
    return &tensor.array


cdef int describe(Value value, dg_chain_value* out, Number* number) except -1:
    cdef int i
    out.input, out.output, out.op = NULL, NULL, NULL
    if value.output is not None:
        out.output = bound(value.output)
    if value.tensor is None:
        wrap_number(value.number, number)
        out.input = &number.array
    elif value.op is None:
        out.input = bound(value.tensor)
    else:
        out.op, out.op_dtype = (<MapKernel>value.kernel).loops, (<MapKernel>value.kernel).dtype
        out.dtype = value.tensor.array.dtype
        for i in range(value.count):
            out.args[i] = value.args[i]
    return 0


cdef dg_chain* plan_of(Chain chain, Number* numbers) except NULL:
    """`numbers` has room for a Number and a dg_chain_value for each value. The plan points into it."""
    cdef Py_ssize_t i, count = len(chain.values)
    cdef dg_chain_value* values = <dg_chain_value*>(numbers + count)
    for i in range(count):
        describe(<Value>chain.values[i], &values[i], &numbers[i])
    cdef dg_chain* plan = dg_plan_chain(values, count, chain.numel, chain.consumer is not None)
    if plan == NULL:
        raise ResourceExhaustedError("cannot allocate the plan of a chain of ops on cpu.")
    return plan


cdef int consume(Chain chain, dg_chain* plan) except -1:
    """Run the consumer on a tensor that has its input's layout, and the plan in place of memory."""
    cdef list args = list(chain.consumer_args)
    cdef Tensor stand_in = tensor_over((<Tensor>args[1]).storage, &(<Tensor>args[1]).array)
    stand_in.array.data, stand_in.array.contiguous = <char*>plan, DG_COMPUTED
    args[1] = stand_in
    bind_memory(<Tensor>args[0])
    return chain.consumer.run(chain.consumer_op, items_of(args), len(args))


@cython.final
cdef class ChainRunner(Kernel):
    cdef int run(self, Op op, PyObject** args, Py_ssize_t count) except -1:
        cdef Chain chain = <Chain>args[0]
        cdef Py_ssize_t each = sizeof(Number) + sizeof(dg_chain_value)
        room = PyByteArray_FromStringAndSize(NULL, len(chain.values) * each)
        cdef dg_chain* plan = plan_of(chain, <Number*>PyByteArray_AS_STRING(room))
        try:
            if chain.consumer is not None:
                consume(chain, plan)
            elif chain.keeps_gil:
                dg_run_chain(plan)
            else:
                with nogil:
                    dg_run_chain(plan)
        finally:
            free(plan)
        return 0
