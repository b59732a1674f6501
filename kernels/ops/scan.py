"""Running sums and products along one axis."""

from dygrad.kernels.core.dtype import FLOATS, DType, int64
from dygrad.kernels.core.layout import parse_axis
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.dispatch.precision import FLOAT32_AT_O1
from dygrad.kernels.ops._axes import Shape, along
from dygrad.kernels.ops.copy import concat


def _scan(name: str, x: Tensor, axis: int) -> tuple[Shape, DType]:
    parse_axis(axis, x.ndim, name)
    return x._shape, x.dtype


def _cumprod(x: Tensor, axis: int) -> Tensor:
    """Each round doubles the number of factors that an element holds."""
    reach = 1
    while x.ndim and reach < x._shape[axis]:
        x = concat(along(x, axis, 0, reach), along(x, axis, reach) * along(x, axis, 0, -reach), axis)
        reach *= 2
    return x


cumsum = general(
    "cumsum",
    "x",
    "axis: Axis",
    (int64, *FLOATS),
    infer=lambda x, axis: _scan("cumsum", x, axis),
    precision=FLOAT32_AT_O1,
    linear=True,
)
cumprod = general(
    "cumprod",
    "x",
    "axis: Axis",
    (int64, *FLOATS),
    infer=lambda x, axis: _scan("cumprod", x, axis),
    composite=_cumprod,
    precision=FLOAT32_AT_O1,
)
