"""Launches recurrent layers: at each step a product and a kernel, and one more product for a projection.

Half types have no kernel here, so the dispatcher runs the whole sequence in float32 and rounds once.
"""

from typing import Any

from dygrad.kernels.core.dtype import float32, float64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import by_dtype
from dygrad.kernels.cuda.elementwise.elementwise import dense
from dygrad.kernels.cuda.libraries.card import address
from dygrad.kernels.cuda.runtime.backend import KIND, backend_of, scratch
from dygrad.kernels.cuda.runtime.layouts import divisor, words
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.ops.recurrent import GATES, LSTM

DTYPES = (float32, float64)

_STEP = by_dtype("recurrent/recurrent.cu", "recurrent_step<{}>", DTYPES)


class Steps:
    """The time steps of one call, in the order that forward runs them."""

    def __init__(self, hiddens: Tensor, weight: Tensor, valid: Tensor | None, kind: int, reverse: bool):
        (count, self.batch, _), (rows, width) = hiddens._shape, weight._shape
        self.order, self.units = range(count)[:: -1 if reverse else 1], rows // GATES[kind]
        self.threads = self.batch * max(self.units, width)
        self._sizes = words(self.batch, self.units, width, kind) + divisor(max(self.units, width))
        self._valid = valid

    def packed(self, step: int) -> bytes:
        """The Step of recurrent.cuh."""
        return self._sizes + words(at(self._valid, step))

    def multiply(self, out: int, x: int, matrix: Tensor, transposed: bool, beta: float) -> None:
        """out = x @ matrix + beta * out, for one step's rows at these addresses."""
        inner, columns = matrix._shape[:: -1 if transposed else 1]
        if self.batch and matrix._numel:
            operands = (address(matrix), transposed, matrix._shape[1], 0), (x, False, inner, 0)
            sizes = 1, columns, self.batch, inner
            backend_of(matrix).gemm(matrix.dtype.name, sizes, 1.0, *operands, beta, out)


def at(x: Tensor | None, step: int = 0) -> int:
    """The address of a contiguous x[step], or 0 if x is absent or empty."""
    return 0 if x is None or not x._numel else address(x) + step * x._numel // x._shape[0] * x.dtype.itemsize


def all_dense(*tensors: Tensor | None) -> list[Tensor | None]:
    return [None if x is None else dense(x) for x in tensors]


def _recurrence(
    hiddens: Tensor,
    cells: Tensor,
    gates: Tensor,
    projected: Tensor,
    hidden: Tensor | None,
    cell: Tensor | None,
    weight: Tensor,
    bias: Tensor | None,
    valid: Tensor | None,
    kind: int,
    reverse: bool,
    projection: Tensor | None = None,
) -> None:
    projected, weight = dense(projected), dense(weight)
    hidden, cell, bias, valid, projection = all_dense(hidden, cell, bias, valid, projection)
    steps, launch = Steps(hiddens, weight, valid, kind, reverse), backend_of(hiddens).launch
    terms = scratch(weight, weight.dtype, *projected._shape[1:])
    wide = None if projection is None else scratch(weight, weight.dtype, steps.batch, steps.units)
    states = at(hidden), at(cell)
    for t in steps.order:
        steps.multiply(at(terms), states[0], weight, True, 0.0)
        outputs, inputs = (
            (at(hiddens, t), at(cells, t), at(gates, t)),
            (at(projected, t), at(terms), at(bias)),
        )
        launch(_STEP[weight.dtype], steps.threads, steps.packed(t), *outputs, at(wide), *inputs, *states)
        if projection is not None:
            steps.multiply(outputs[0], at(wide), projection, False, 1.0)
        states = outputs[:2]


def _projected_lstm(*args: Any) -> None:
    projection, valid, reverse = args[-3:]
    reordered: list[Any] = [*args[:-3], valid, LSTM, reverse, projection]
    _recurrence(*reordered)


OPS["recurrence"].register(KIND, DTYPES, _recurrence)
OPS["projected_lstm"].register(KIND, DTYPES, _projected_lstm)
