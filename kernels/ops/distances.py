"""The distance from each row of one matrix to each row of another."""

import math

from dygrad.kernels.core.dtype import float32, float64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import broadcast_shapes
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.tracing import Symbol
from dygrad.kernels.dispatch.declare import Function, general
from dygrad.kernels.dispatch.precision import FLOAT32
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops.copy import cast, concat
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import sqrt
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.norm import euclidean_norm

_PIECE_ELEMENTS = 1 << 22


def over_differences(function: Function, x: Tensor, y: Tensor) -> Tensor:
    """Joins `function(differences, rows)` for a few rows of x at a time, which bounds the memory."""
    row_elements = math.prod(broadcast_shapes("cdist", x._shape[:-2], y._shape[:-2]) + y._shape[-2:])
    if isinstance(x._shape[-2], Symbol) or isinstance(row_elements, Symbol):  # a trace cannot loop over rows
        pieces = [slice(None)]
    else:
        step = max(_PIECE_ELEMENTS // max(row_elements, 1), 1)
        pieces = [slice(i, i + step) for i in range(0, max(x._shape[-2], 1), step)]
    return concat(*[function(x[..., rows, None, :] - y[..., None, :, :], rows) for rows in pieces], -2)


def centred(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """In float64 and about the points' centre, since products cancel for close points."""
    x, y = cast(x, float64), cast(y, float64)
    centre = reduction.mean(where(abs(y) < math.inf, y, 0).detach(), -2, True)
    centre = where(abs(centre) < math.inf, centre, 0)  # No points have no centre.
    return x - centre, y - centre


def _distances(x: Tensor, y: Tensor, p: float, by_products: bool) -> Tensor:
    if p == 1:
        return over_differences(lambda gaps, _: reduction.sum(abs(gaps), -1, False), x, y)
    if not by_products:
        return over_differences(lambda gaps, _: euclidean_norm(gaps, -1, False), x, y)
    x, y = centred(x, y)
    lengths = reduction.sum(x * x, -1, True) + reduction.sum(y * y, -1, False)[..., None, :]
    squares = matmul(x, y, lengths, False, True, -2.0, 1.0)
    coincide = (squares <= lengths * 2.0**-49) & (lengths < math.inf)
    return where(coincide, 0, sqrt(where(coincide, 1, squares)))


def infer_distances(x: Tensor, y: Tensor, p: float, by_products: bool) -> Spec:
    if min(x.ndim, y.ndim) < 2 or x._shape[-1] != y._shape[-1] or x.dtype is not y.dtype or p not in (1, 2):
        raise InvalidArgumentError(
            "distances: x and y must be matrices of one dtype with rows of one length, and p must be 1 or 2, "
            f"but they are {x.shape} and {y.shape}, and p is {p}."
        )
    return (*broadcast_shapes("cdist", x._shape[:-2], y._shape[:-2]), x._shape[-2], y._shape[-2]), x.dtype


# `by_products` lets the composite use a matrix product. The CPU's kernel is as fast without one.
distances = general(
    "distances",
    "x, y",
    "p, by_products",
    (float32, float64),
    infer=infer_distances,
    composite=_distances,
    precision=FLOAT32,
)
