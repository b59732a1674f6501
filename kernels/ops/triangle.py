"""One triangle of each matrix, with zeros in the other."""

from dygrad.kernels.core.dtype import ALL, int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.dispatch.precision import UNTOUCHED
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.view import reshape

FARTHEST = 2**61  # A diagonal beyond this lies outside every matrix, and would overflow.


def _infer(x: Tensor, diagonal: int, lower: bool) -> Spec:
    if x.ndim < 2:
        raise InvalidArgumentError(
            f"{'tril' if lower else 'triu'}: x must have at least two axes, but it is {x.shape}."
        )
    if abs(diagonal) > FARTHEST:
        raise InvalidArgumentError(f"triangle: diagonal is out of range: {diagonal}.")
    return x._shape, x.dtype


def _triangle(x: Tensor, diagonal: int, lower: bool) -> Tensor:
    rows, columns = x._shape[-2:]
    edge = reshape(arange(rows, int64, x._device) + diagonal, (rows, 1))
    column = arange(columns, int64, x._device)
    return where(column <= edge if lower else column >= edge, x, False)


triangle = general(
    "triangle",
    "x",
    "diagonal, lower",
    ALL,
    infer=_infer,
    composite=_triangle,
    precision=UNTOUCHED,
    linear=True,
)
