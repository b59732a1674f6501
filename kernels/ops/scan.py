"""Running sums, products and extremes along one axis."""

import operator
from collections.abc import Callable
from functools import partial

from dygrad.kernels.core.dtype import FLOATS, int64
from dygrad.kernels.core.errors import AxisError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.dispatch.precision import FLOAT32_AT_O1, UNTOUCHED
from dygrad.kernels.ops._axes import Spec, along, infer_along
from dygrad.kernels.ops.copy import concat
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import logaddexp
from dygrad.kernels.ops.view import broadcast, reshape


def _doubling(combine: Callable[[Tensor, Tensor], Tensor], x: Tensor, axis: int) -> Tensor:
    """Each round doubles the number of elements that a result holds."""
    reach = 1
    while x.ndim and reach < x._shape[axis]:
        x = concat(along(x, axis, 0, reach), combine(along(x, axis, reach), along(x, axis, 0, -reach)), axis)
        reach *= 2
    return x


def _log_sums(x: Tensor, axis: int) -> Tensor:
    return _doubling(logaddexp, x, axis)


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
    composite=partial(_doubling, operator.mul),
    precision=FLOAT32_AT_O1,
)
logcumsumexp = general(
    "logcumsumexp",
    "x",
    "axis: Axis",
    FLOATS,
    infer=partial(infer_along, "logcumsumexp"),
    composite=_log_sums,
    precision=FLOAT32_AT_O1,
)


def _infer_extreme(x: Tensor, axis: int, largest: bool) -> list[Spec]:
    if not 0 <= axis < x.ndim:
        raise AxisError(f"running_extreme: axis must be in [0, {x.ndim}), but it is {axis}.")
    return [(x._shape, x.dtype), (x._shape, int64)]


def _running_extreme(best: Tensor, axis: int, largest: bool) -> tuple[Tensor, Tensor]:
    """Each round doubles how far back an element has looked."""
    size, reach = best._shape[axis], 1
    places = reshape(arange(size, int64, best._device), (size,) + (1,) * (best.ndim - axis - 1))
    positions = broadcast(places, best._shape)
    while reach < size:
        earlier, own = along(best, axis, 0, -reach), along(best, axis, reach)
        stays = (own >= earlier if largest else own <= earlier) | (own != own)
        best, positions = (
            concat(
                along(t, axis, 0, reach), where(stays, along(t, axis, reach), along(t, axis, 0, -reach)), axis
            )
            for t in (best, positions)
        )
        reach *= 2
    return best, positions


# The largest or the smallest element so far, and its position. The latest of equal values wins, as does NaN.
running_extreme = general(
    "running_extreme",
    "x",
    "axis: Axis, largest",
    (int64, *FLOATS),
    infer=_infer_extreme,
    composite=_running_extreme,
    outputs="out, positions",
    precision=UNTOUCHED,
)
