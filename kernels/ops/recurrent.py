"""A simple RNN, GRU or LSTM over a whole sequence, whose inputs are already multiplied by their weight.

`projected` is [steps, batch, gates * units], and each step adds `hidden @ weight.T + bias` to it. The outputs
are every step's hidden state, cell and activated gates. A GRU's "cell" is its candidate's recurrent term; a
simple RNN has neither. All have gradients, so backward, which reads them, can be differentiated in turn.
Where `valid`, of shape [steps, batch], is False, the states are carried over and the rest is zero.
"""

from dygrad.kernels.core.dtype import FLOATS, DType, bool_
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.ops._axes import Shape, Spec, along
from dygrad.kernels.ops.activation import relu, sigmoid, tanh
from dygrad.kernels.ops.copy import concat, full
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.split import split
from dygrad.kernels.ops.view import reshape, subscript, unbind

TANH, RELU, GRU, LSTM = range(4)  # the kinds, as in cpu/recurrent/recurrent.h
GATES = {TANH: 1, RELU: 1, GRU: 3, LSTM: 4}  # reset, update, candidate; and input, forget, candidate, output


def require(op: str, arg: str, tensor: Tensor | None, shape: Shape, dtype: DType) -> None:
    if tensor is None:
        return
    if tensor._shape != shape:
        raise InvalidArgumentError(f"{op}: {arg} must be {list(shape)}, but is {tensor.shape}.")
    if tensor.dtype is not dtype:
        raise InvalidTypeError(f"{op}: {arg} must be {dtype.name}, but is {tensor.dtype.name}.")


def output_shapes(
    op: str, x: Tensor, hidden: Tensor, cell: Tensor | None, weight: Tensor, valid: Tensor | None, kind: int
) -> list[Shape]:
    """Checks what forward and backward share. `x` gives the steps, the batch and the dtype."""
    if type(kind) is not int or kind not in GATES or (cell is None) == (kind == LSTM):
        raise InvalidArgumentError(f"{op}: kind must be one of {list(GATES)}, and only an LSTM has a cell.")
    if x.ndim != 3 or not x._shape[0] or weight.ndim != 2 or not weight._shape[1]:
        raise InvalidArgumentError(
            f"{op}: the sequence must have 3 axes and a step, and weight must be a matrix with a column, but "
            f"they are {x.shape} and {weight.shape}."
        )
    (steps, batch, _), gates, dtype = x._shape, GATES[kind], x.dtype
    units = weight._shape[0] // gates
    # An LSTM that projects its output runs a step at a time, from a state of the projection's width.
    width = weight._shape[1] if kind == LSTM and steps == 1 and valid is None else units
    require(op, "weight", weight, (gates * units, width), dtype)
    require(op, "the hidden state", hidden, (batch, width), dtype)
    require(op, "the cell state", cell, (batch, units), dtype)
    require(op, "valid", valid, (steps, batch), bool_)
    extra = units if gates > 1 else 0
    return [(steps, batch, units), (steps, batch, extra), (steps, batch, gates * extra)]


def _infer(
    projected: Tensor,
    hidden: Tensor,
    cell: Tensor | None,
    weight: Tensor,
    bias: Tensor | None,
    valid: Tensor | None,
    kind: int,
    reverse: bool,
) -> list[Spec]:
    shapes, dtype = output_shapes("recurrence", projected, hidden, cell, weight, valid, kind), projected.dtype
    require("recurrence", "projected", projected, (*shapes[0][:2], weight._shape[0]), dtype)
    require("recurrence", "bias", bias, weight._shape[:1], dtype)
    return [(shape, dtype) for shape in shapes]


def by_gate(x: Tensor, kind: int) -> tuple[Tensor, ...]:
    return split(x, (x._shape[1] // GATES[kind],) * GATES[kind], 1)


def stacked(steps: list[Tensor], backwards: bool) -> Tensor:
    """It reads no shape, so that a trace can drop the gates, which ONNX does not give."""
    return concat(*[subscript(step, (None,)) for step in steps[:: -1 if backwards else 1]], 0)


def in_order(x: Tensor, backwards: bool) -> list[Tensor]:
    return list(unbind(x, 0))[:: -1 if backwards else 1]


def _step(x: Tensor, term: Tensor, hidden: Tensor, cell: Tensor, kind: int) -> tuple[Tensor, Tensor, Tensor]:
    if kind == LSTM:
        sums = by_gate(x + term, kind)
        in_gate, forget = sigmoid(sums[0]), sigmoid(sums[1])
        candidate, out_gate = tanh(sums[2]), sigmoid(sums[3])
        cell = forget * cell + in_gate * candidate
        return out_gate * tanh(cell), cell, concat(in_gate, forget, candidate, out_gate, 1)
    if kind == GRU:
        xs, terms = by_gate(x, kind), by_gate(term, kind)
        reset, update = sigmoid(xs[0] + terms[0]), sigmoid(xs[1] + terms[1])
        candidate = tanh(xs[2] + reset * terms[2])
        return update * (hidden - candidate) + candidate, terms[2], concat(reset, update, candidate, 1)
    nothing = full((x._shape[0], 0), 0.0, x.dtype, x._device)
    return (tanh if kind == TANH else relu)(x + term), nothing, nothing


def _recurrence(
    projected: Tensor,
    hidden: Tensor,
    cell: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    valid: Tensor | None,
    kind: int,
    reverse: bool,
) -> list[Tensor]:
    masks = None if valid is None else in_order(reshape(valid, (*valid._shape, 1)), reverse)
    steps = []
    for i, x in enumerate(in_order(projected, reverse)):
        new = _step(x, matmul(hidden, weight, bias, False, True, 1.0, 1.0), hidden, cell, kind)
        if masks is not None:
            kept_cell = where(masks[i], new[1], cell if kind == LSTM else 0.0)
            new = where(masks[i], new[0], hidden), kept_cell, where(masks[i], new[2], 0.0)
        steps.append(new)
        hidden, cell, _ = new
    return [stacked(list(output), reverse) for output in zip(*steps, strict=True)]


def states_before(first: Tensor, states: Tensor, reverse: bool) -> Tensor:
    """The state that each step started from."""
    first = reshape(first, (1, *first._shape))
    if states._shape[0] == 1:
        return first
    return concat(along(states, 0, 1), first, 0) if reverse else concat(first, along(states, 0, 0, -1), 0)


recurrence = general(
    "recurrence",
    "projected, hidden, cell?, weight, bias?, valid?",
    "kind, reverse",
    FLOATS,
    infer=_infer,
    composite=_recurrence,
    outputs="hiddens, cells, gates",
)
