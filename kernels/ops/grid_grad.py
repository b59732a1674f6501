"""Training only. Gradients of sampling at the points of a grid. `shape` is that of x."""

from typing import Any

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops._gradients import check_gradient
from dygrad.kernels.ops.copy import concat, full
from dygrad.kernels.ops.grid import SETTINGS, Corners, blend, sampled_shape, swapped
from dygrad.kernels.ops.index import index_add
from dygrad.kernels.ops.view import reshape, subscript


def _infer_x(g: Tensor, grid: Tensor, *attrs: Any) -> Spec:
    op, (*settings, shape) = "grid_sample_grad", attrs
    check_gradient(op, g, sampled_shape(op, shape, g, grid, *settings), g.dtype)
    return shape, g.dtype


def _for_x(
    g: Tensor, grid: Tensor, is_nearest: bool, padding: int, align_corners: bool, shape: Any
) -> Tensor:
    at = Corners(shape, grid, is_nearest, padding, align_corners)
    parts = [(at.first, at.unless_nan(swapped(g)) if is_nearest else swapped(g))]
    for share, step in [] if is_nearest else at.axes:
        parts = [
            pair
            for first, part in parts
            for pair in ((first, part * (1 - share)), (first + step, part * share))
        ]
    sums = full(at.flat, 0, g.dtype, g._device)
    for corner, part in parts:
        sums = index_add(sums, corner, part, 1)
    return swapped(subscript(reshape(sums, at.shape), at.inside))


def _infer_grid(g: Tensor, x: Tensor, grid: Tensor, *settings: int) -> Spec:
    op = "grid_sample_point_grad"
    check_gradient(op, g, sampled_shape(op, x._shape, x, grid, *settings), x.dtype)
    return grid._shape, g.dtype


def _for_grid(
    g: Tensor, x: Tensor, grid: Tensor, is_nearest: bool, padding: int, align_corners: bool
) -> Tensor:
    if is_nearest:
        return full(grid._shape, 0, g.dtype, g._device)
    at = Corners(x._shape, grid, False, padding, align_corners)
    pixels, parts = at.pixels(x), []
    for k, (_, step) in enumerate(at.axes):
        others = at.axes[:k] + at.axes[k + 1 :]
        rise = blend(pixels, at.first + step, others) - blend(pixels, at.first, others)
        parts.append((reduction.sum(swapped(g) * rise, 0, False) * at.slopes[k])[..., None])
    return concat(*parts[::-1], grid.ndim - 1)


grid_sample_grad = general(
    "grid_sample_grad",
    "g, grid",
    f"{SETTINGS}, shape: Shape",
    FLOATS,
    infer=_infer_x,
    composite=_for_x,
    training=True,
)
grid_sample_point_grad = general(
    "grid_sample_point_grad",
    "g, x, grid",
    SETTINGS,
    FLOATS,
    infer=_infer_grid,
    composite=_for_grid,
    training=True,
)
