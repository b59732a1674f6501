"""The values of images, [N, C, *sizes], at the points of a grid, [N, *counts, axes], whose x comes first."""

import math
from collections.abc import Sequence

from dygrad.kernels.core.dtype import FLOATS, int64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.dispatch.precision import UNTOUCHED
from dygrad.kernels.ops import math as ops
from dygrad.kernels.ops._axes import Shape, Spec
from dygrad.kernels.ops._windows import row_major_steps
from dygrad.kernels.ops.copy import cast, embed
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.view import reshape, subscript, transpose

SETTINGS = "is_nearest, padding, align_corners"
PADDINGS = ("zeros", "border", "reflection")  # `padding` is a place in this
# Coordinates are clipped to at most this many pixels outside the image, where all that they read is zero.
_MARGIN = 2


def sampled_shape(op: str, shape: Shape, values: Tensor, grid: Tensor, *settings: int) -> Shape:
    rank, points = len(shape) - 2, grid._shape
    if rank not in (2, 3) or len(points) != len(shape) or (points[0], points[-1]) != (shape[0], rank):
        raise InvalidArgumentError(
            f"{op}: x and grid must be [N, C, H, W] and [N, H, W, 2], or [N, C, D, H, W] and "
            f"[N, D, H, W, 3], but they are {list(shape)} and {grid.shape}."
        )
    if 0 in shape[2:]:
        raise InvalidArgumentError(f"{op}: x must have no empty spatial axis, but it is {list(shape)}.")
    if values.dtype is not grid.dtype:
        raise InvalidTypeError(f"{op}: grid must be {values.dtype.name}, but it is {grid.dtype.name}.")
    if settings[1] not in (0, 1, 2) or not {*settings[::2]} <= {False, True}:
        raise InvalidArgumentError(f"{op}: the settings must be a bool, 0 to 2 and a bool, not {settings}.")
    return *shape[:2], *points[1:-1]


def _coordinates(
    points: Tensor, size: int, padding: str, align_corners: bool
) -> tuple[Tensor, Tensor | float]:
    """From [-1, 1] to pixels, and from outside the image to where `padding` reads; and the slope of that."""
    span = size - 1 if align_corners else size
    distance = (points + 1) * (span / 2)
    slope: Tensor | float = 1
    if padding == "reflection" and span:
        distance = distance % (2 * span) - span
        distance, slope = span - ops.abs(distance), where(distance > 0, -1, 1)
    pixels = distance if align_corners else distance - 0.5
    if padding == "zeros":
        return ops.clip(pixels, -_MARGIN, size - 1 + _MARGIN), span / 2
    # No gradient on the outermost pixels: the last one's slope would be toward the padding of zeros.
    is_inside = (pixels > 0) & (pixels < size - 1)
    slope = cast(where(is_inside, slope, 0), points.dtype) * (span / 2)
    return where(is_inside, pixels, ops.clip(pixels.detach(), 0, size - 1)), slope


def swapped(x: Tensor) -> Tensor:
    return transpose(x, (1, 0, *range(2, x.ndim)))


class Corners:
    """Where points lie in images with frames of zeros. No read needs a mask, and channels share an index."""

    def __init__(
        self, shape: Shape, grid: Tensor, is_nearest: bool, padding: int, align_corners: bool
    ) -> None:
        batch, channels, *sizes = shape
        rank, framed = len(sizes), [size + 2 * _MARGIN + 1 for size in sizes]
        self.shape, self.flat = (channels, batch, *framed), (channels, batch * math.prod(framed))
        self.inside = (..., *[slice(_MARGIN, _MARGIN + size) for size in sizes])
        steps = row_major_steps(framed)
        first = reshape(arange(batch, int64, grid._device), (batch, *(1,) * rank)) * math.prod(framed)
        self.first = first + _MARGIN * sum(steps)
        self.axes: list[tuple[Tensor, int]] = []  # the share of the next pixel, and how far off that is
        self.slopes = []
        for k, size in enumerate(sizes):
            at, slope = _coordinates(
                subscript(grid, (..., rank - 1 - k)), size, PADDINGS[padding], align_corners
            )
            whole = (ops.round if is_nearest else ops.floor)(at.detach())
            self.first = self.first + cast(where(whole == whole, whole, 0), int64) * steps[k]
            self.axes.append((at - whole, steps[k]))
            self.slopes.append(slope)

    def pixels(self, x: Tensor) -> Tensor:
        return reshape(embed(swapped(x), self.shape, self.inside), self.flat)

    def unless_nan(self, values: Tensor) -> Tensor:
        """`values`, but NaN at a point that is."""
        return ops.multiply_add(sum([share for share, _ in self.axes[1:]], self.axes[0][0]), 0, values)


def blend(pixels: Tensor, corner: Tensor, axes: Sequence[tuple[Tensor, int]]) -> Tensor:
    """Interpolate between the pixels at `corner` and those one further along each axis."""
    if not axes:
        return take(pixels, corner, 1)
    share, step = axes[0]
    return ops.lerp(blend(pixels, corner, axes[1:]), blend(pixels, corner + step, axes[1:]), share)


def _infer(x: Tensor, grid: Tensor, *settings: int) -> Spec:
    return sampled_shape("grid_sample", x._shape, x, grid, *settings), x.dtype


def _sample(x: Tensor, grid: Tensor, is_nearest: bool, padding: int, align_corners: bool) -> Tensor:
    at = Corners(x._shape, grid, is_nearest, padding, align_corners)
    out = blend(at.pixels(x), at.first, [] if is_nearest else at.axes)
    return swapped(at.unless_nan(out) if is_nearest else out)


grid_sample = general(
    "grid_sample", "x, grid", SETTINGS, FLOATS, infer=_infer, composite=_sample, precision=UNTOUCHED
)
