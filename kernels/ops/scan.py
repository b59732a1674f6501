"""Running sums and products along one axis."""

from functools import partial

from dygrad.kernels.core.dtype import FLOATS, int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.dispatch.precision import FLOAT32_AT_O1
from dygrad.kernels.ops._axes import along, infer_along
from dygrad.kernels.ops.copy import concat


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
    infer=partial(infer_along, "cumsum"),
    precision=FLOAT32_AT_O1,
    linear=True,
)
cumprod = general(
    "cumprod",
    "x",
    "axis: Axis",
    (int64, *FLOATS),
    infer=partial(infer_along, "cumprod"),
    composite=_cumprod,
    precision=FLOAT32_AT_O1,
)
