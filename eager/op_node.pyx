"""The grad node of an op: it saves what the rule names, and calls the rule's formulas."""

cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM

from dygrad.eager.grad_node cimport Edge, GradNode, give, peek
from dygrad.eager.history cimport connect
from dygrad.eager.rule cimport (
    ATTRIBUTE,
    DTYPE,
    INPUT,
    MAX_CAPTURES,
    NEEDS,
    RANK,
    SHAPE,
    VALUE,
    Aspect,
    Capture,
    Rule,
    Signature,
)
from dygrad.eager.tensor_wrapper cimport TensorWrapper, wrap
from dygrad.kernels.core.array cimport DG_COMPLEX64, dg_is_inexact
from dygrad.kernels.core.capi cimport (
    PyObject_Vectorcall,
    dg_keep_spares,
    dg_park,
    dg_reuse,
    dg_salvage,
    dg_spares,
    items_of,
)
from dygrad.kernels.core.dtype cimport dtype_of
from dygrad.kernels.core.layout cimport int_tuple
from dygrad.kernels.core.state cimport thread_state
from dygrad.kernels.core.tensor cimport Tensor, is_tensor
from dygrad.kernels.dispatch.op cimport Op

from dygrad.kernels.core.errors import UnimplementedError


@cython.final
cdef class OpNode(GradNode):
    cdef Rule rule
    cdef tuple saved
    cdef bint holds_data, has_many_outputs

    def name(self):
        return f"{self.rule.op.name}_backward"

    cdef int save(self, Op op, PyObject** args, Py_ssize_t count, object outputs, unsigned users) except -1:
        cdef tuple saved = PyTuple_New(self.rule.capture_count)
        cdef Capture* capture
        cdef int i
        for i in range(self.rule.capture_count):
            capture = &self.rule.captures[i]
            if not capture.users & users or capture.source == NEEDS:
                item = None
            elif capture.source == ATTRIBUTE:
                item = <object>args[count - op.attr_count + capture.position]
            elif capture.source == INPUT and op.variadic:
                item = self.keep_all(args, self.edge_count, capture.aspect, False)
            elif capture.source == INPUT:
                item = self.keep(<object>args[capture.position], capture.aspect, capture.position, False)
            elif not self.has_many_outputs:
                item = self.keep(outputs, capture.aspect, 0, True)
            elif len(op.outputs) == 1:
                item = self.keep_all(items_of(outputs), self.slot_count, capture.aspect, True)
            else:
                item = self.keep(outputs[capture.position], capture.aspect, capture.position, True)
            Py_INCREF(item)
            PyTuple_SET_ITEM(saved, i, item)
        self.saved = saved
        return 0

    cdef inline object keep(self, object value, Aspect aspect, int slot, bint is_output):
        if not isinstance(value, Tensor):
            return () if aspect == SHAPE and value is not None else value if aspect == VALUE else None
        if aspect == VALUE:
            self.holds_data = True
            return wrap(<Tensor>value, slot, is_output)
        if aspect == RANK:
            return (<Tensor>value).array.rank
        if aspect == SHAPE:
            return int_tuple((<Tensor>value).array.shape, (<Tensor>value).array.rank)
        return dtype_of((<Tensor>value).array.dtype) if aspect == DTYPE else (<Tensor>value).storage.device

    cdef list keep_all(self, PyObject** values, int count, Aspect aspect, bint is_output):
        return [self.keep(<object>values[i], aspect, i, is_output) for i in range(count)]

    cdef int apply(self, PyObject** gradients, PyObject** results, const int* targets) except -1:
        cdef PyObject* restored[MAX_CAPTURES]
        cdef Rule rule = self.rule
        cdef tuple saved = self.saved
        cdef int i
        if self.released:
            raise self._released_error()
        if self.has_many_outputs:
            gradient = tuple([peek(gradients[i]) for i in range(self.slot_count)])
        else:
            gradient = <object>gradients[0]
        for i in range(rule.capture_count):
            restored[i] = NULL
        try:
            if rule.joint:
                computed = self.evaluate(0, gradient, saved, restored, targets)
                for i in range(self.edge_count):
                    if targets[i] >= 0:
                        give(&results[i], computed[i])
            else:
                for i in range(self.edge_count):
                    if rule.unchanged >> i & 1:
                        give(&results[i], gradient)
                    elif targets[i] >= 0:
                        give(&results[i], self.evaluate(i, gradient, saved, restored, targets))
        finally:
            for i in range(rule.capture_count):
                Py_XDECREF(restored[i])
        return 0

    cdef inline object evaluate(
        self, int formula, gradient, tuple saved, PyObject** restored, const int* targets
    ):
        cdef PyObject* args[MAX_CAPTURES + 1]
        cdef Signature* signature = &self.rule.signatures[formula]
        cdef int i, index
        args[0] = <PyObject*>gradient
        for i in range(signature.count):
            index = signature.captures[i]
            if restored[index] == NULL:
                value = self.restore(index, <object>items_of(saved)[index], targets)
                Py_INCREF(value)
                restored[index] = <PyObject*>value
            args[i + 1] = restored[index]
        return PyObject_Vectorcall(
            <object>items_of(self.rule.formulas)[formula], args, signature.count + 1, NULL
        )

    cdef object restore(self, int index, object item, const int* targets):
        if self.rule.captures[index].source == ATTRIBUTE:
            return item
        if isinstance(item, TensorWrapper):
            return self.unwrap(<TensorWrapper>item, items_of(self.rule.capture_names)[index])
        if self.rule.captures[index].source == NEEDS:
            return tuple([targets[i] >= 0 for i in range(self.edge_count)])
        if type(item) is list:
            return tuple([self.restore(index, each, targets) for each in <list>item])
        return item

    cdef inline Tensor unwrap(self, TensorWrapper wrapper, PyObject* name):
        """The saved tensor; under create_graph with its history, which the node itself knows."""
        # Borrowed, since counting a reference would fetch names that only an error reads.
        cdef PyObject* op_name = <PyObject*>(<Op>self.rule.op).name
        cdef Tensor tensor = wrapper.unwrap(<str>op_name, <str>name)
        cdef Edge* edge
        if thread_state().no_grad or not dg_is_inexact(tensor.array.dtype):
            return tensor
        if wrapper.is_output:
            tensor.node, tensor.slot, tensor.differentiable = self, wrapper.slot, True
        else:
            edge = &self.edges[wrapper.slot]
            if edge.node != NULL:
                tensor.node, tensor.slot, tensor.differentiable = <object>edge.node, edge.slot, True
        return tensor

    cdef int release(self) except -1:
        if self.holds_data:
            self.released = True
            self.saved = None
        return 0


cdef dg_spares spares


cdef void recycle(PyObject* dying) noexcept:
    if not dg_salvage(&spares, dying):
        return
    cdef OpNode node = <OpNode>dying
    node.released = node.holds_data = False
    if node.saved is not None:
        node.saved = None
    if node._hooks is not None or node._origin is not None:
        node._hooks = node._origin = None
    node.disconnect()
    node = None
    dg_park(&spares, dying)


dg_keep_spares(&spares, OpNode, recycle)


cdef inline bint has_gradient_dtype(object outputs) noexcept:
    if type(outputs) is not tuple:
        return dg_is_inexact((<Tensor>outputs).array.dtype)
    for output in <tuple>outputs:
        if dg_is_inexact((<Tensor>output).array.dtype):
            return True
    return False


cdef int record_op(Op op, PyObject** args, Py_ssize_t count, object outputs) except -1:
    cdef Py_ssize_t i, input_count = count - op.attr_count
    cdef unsigned connected = 0
    cdef Rule rule = <Rule>op.rule
    if not has_gradient_dtype(outputs):
        return 0
    if rule is not None and rule.for_twins is not None and args[0] == args[1]:
        if (<Tensor>args[0]).array.dtype < DG_COMPLEX64:
            rule = rule.for_twins if thread_state().saver == NULL else rule.for_twins.for_twins
    cdef OpNode node = <OpNode>dg_reuse(&spares) if spares.count else OpNode.__new__(OpNode)
    node.reserve_edges(input_count)
    for i in range(input_count):
        if not is_tensor(args[i]) or rule is not None and i < 32 and rule.constants >> i & 1:
            continue
        if connect(&node.edges[i], <Tensor>args[i]):
            if rule is None or not rule.joint and rule.missing >> i & 1:
                raise no_gradient_error(op, i, "")
            if (<Tensor>args[i]).array.dtype >= DG_COMPLEX64 and not rule.takes_complex:
                raise no_gradient_error(op, i, "complex ")
            connected |= 1 if rule.joint else 1u << i
    if not connected:
        return 0
    node.rule = rule
    node.broadcasts = True
    node.has_many_outputs = type(outputs) is tuple
    node.reserve_slots(len(<tuple>outputs) if node.has_many_outputs else 1)
    node.stamp()
    if rule.capture_count:
        node.save(op, args, count, outputs, connected)
    if node.has_many_outputs:
        for i in range(node.slot_count):
            node.own(i, <Tensor>(<tuple>outputs)[i])
    else:
        node.own(0, <Tensor>outputs)
    return 0


cdef object no_gradient_error(Op op, Py_ssize_t position, str kind):
    name = op.inputs[0 if op.variadic else position]
    return UnimplementedError(f"{op.name} has no gradient for its {kind}input {name}. Pass {name}.detach().")
