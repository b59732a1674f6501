"""Gradient rules. A formula's parameter names say what its node must save."""

cimport cython

from dygrad.kernels.dispatch.op cimport Op

from dygrad.kernels.core.errors import UnimplementedError

REASONS = {}

cdef object MISSING = object()
cdef dict ASPECTS = {"shape": SHAPE, "rank": RANK, "dtype": DTYPE, "device": DEVICE}
cdef dict ASPECT_ATTRIBUTES = {SHAPE: "_shape", RANK: "ndim", DTYPE: "dtype", DEVICE: "_device"}


@cython.final
cdef class Rule:
    def __init__(self, Op op not None, tuple formulas, bint joint, bint takes_complex):
        if len(formulas) > MAX_FORMULAS:
            raise ValueError(f"{op.name} has too many inputs for separate formulas; use joint_rule")
        self.op = op
        self.formulas = tuple([item[0] if type(item) is tuple else item for item in formulas])
        self.joint = joint
        self.takes_complex = takes_complex
        self.capture_names = []
        for position, formula in enumerate(formulas):
            if formula is None:
                self.constants |= 1 << position
            elif formula is MISSING:
                self.missing |= 1 << position
            else:
                self.unchanged |= (formula is unchanged) << position
                self.add_formula(position, formula)

    cdef int add_formula(self, int position, object formula) except -1:
        cdef Signature* signature = &self.signatures[position]
        cdef int index
        for name in required_parameters(formula)[1:]:
            index = self.capture(name)
            self.captures[index].users |= 1u << position
            signature.captures[signature.count] = index
            signature.count += 1
        return 0

    cdef int capture(self, str name) except -1:
        if name in self.capture_names:
            return self.capture_names.index(name)
        if self.capture_count == MAX_CAPTURES:
            raise ValueError(f"the rule of {self.op.name} saves too many values")
        cdef Capture* capture = &self.captures[self.capture_count]
        op, subject = self.op, name
        if name not in op.inputs + op.attrs + op.outputs and name.rpartition("_")[2] in ASPECTS:
            subject, _, aspect = name.rpartition("_")
            capture.aspect = ASPECTS[aspect]
        if subject in op.inputs:
            capture.source, capture.position = INPUT, op.inputs.index(subject)
        elif subject in op.outputs:
            capture.source, capture.position = OUTPUT, op.outputs.index(subject)
        elif name in op.attrs:
            capture.source, capture.position = ATTRIBUTE, op.attrs.index(name)
        elif name == "needs":
            capture.source = NEEDS
        else:
            raise ValueError(f"the rule of {op.name} asks for {name}, which the op does not have")
        self.capture_names.append(name)
        self.capture_count += 1
        return self.capture_count - 1

    def apply_formula(self, int position, g, tuple args not None, out):
        """What one input's formula gives for `g`, at a call of the op that gave `out`. None is zero."""
        if self.constants >> position & 1:
            return None
        if self.missing >> position & 1:
            name = self.op.inputs[position]
            raise UnimplementedError(f"{self.op.name} has no derivative for its input {name}.")
        cdef Signature* signature = &self.signatures[position]
        cdef Capture* capture
        cdef list values = [g]
        cdef int i
        for i in range(signature.count):
            capture = &self.captures[signature.captures[i]]
            value = out if capture.source == OUTPUT else args[
                capture.position + (len(self.op.inputs) if capture.source == ATTRIBUTE else 0)
            ]
            if capture.source == OUTPUT and type(out) is tuple:
                value = out[capture.position]
            if capture.aspect != VALUE:
                value = getattr(value, ASPECT_ATTRIBUTES[capture.aspect])
            values.append(value)
        return self.formulas[position](*values)


def unchanged(g):
    """The formula of an input that gets the gradient as it is. A node does not spend a call on it."""
    return g


cdef tuple required_parameters(object formula):
    if isinstance(formula, Op):
        return (<Op>formula).inputs + (<Op>formula).attrs
    if type(formula) is tuple:
        return <tuple>formula  # The op stands where the gradient's name would.
    code = getattr(formula, "__code__", None)
    if code is not None:
        return code.co_varnames[:code.co_argcount - len(formula.__defaults__ or ())]
    import inspect
    return tuple([p.name for p in inspect.signature(formula).parameters.values() if p.default is p.empty])


def rule(Op op not None, /, *, complex=False, **formulas):
    """Give `op` a formula for each input: `x=lambda g, out: ...`, or None for an input that is constant.

    After the gradient, a formula takes inputs, attributes and outputs by name, or `<tensor>_shape`,
    `_rank`, `_dtype` and `_device` where it needs no data. It returns None for zero.

    A formula that is one op needs no Python frame: give the op if its arguments have those names, or else
    the op and the names, as in `(multiply, "y")`.
    """
    unknown = set(formulas) - set(op.inputs)
    if unknown or op.variadic:
        raise ValueError(f"{op.name} has no single input called {', '.join(unknown or formulas)}")
    op.rule = Rule(op, tuple([formulas.get(name, MISSING) for name in op.inputs]), False, complex)


def twin_rule(Op op not None, formula):
    """Give the whole gradient by one formula where a real tensor is both inputs of `op`."""
    op.rule.for_twins = Rule(op, (formula, None), False, False)
    # Under recompute both inputs are saved, since its second call may get two objects for the one tensor.
    op.rule.for_twins.for_twins = Rule(op, (lambda g, x, y: formula(g, x), None), False, False)


def joint_rule(Op op not None, formula, *, complex=False):
    """Give `op` one formula for the gradients of all inputs. It may take `needs`, a bool for each."""
    op.rule = Rule(op, (formula,), True, complex)


def no_rule(Op op not None, str reason not None):
    """Declare the outputs of `op` constant."""
    op.constant = True
    REASONS[op.name] = reason
