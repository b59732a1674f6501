"""Sampling images at given points, and moving pixels between channels and space."""

from __future__ import annotations

from dygrad._binding.api import api
from dygrad._binding.arguments import Integers
from dygrad._binding.numbers import choice, integer
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import promote
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_shape
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import math as ops
from dygrad.kernels.ops._axes import Shape, widen
from dygrad.kernels.ops.copy import clone
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.grid import PADDINGS, grid_sample as sample
from dygrad.kernels.ops.view import reshape, subscript, transpose
from dygrad.nn.functional._normalization import require_floating
from dygrad.nn.functional._windows import channels_first, is_channels_last

__all__ = ["affine_grid", "channel_shuffle", "grid_sample", "pixel_shuffle", "pixel_unshuffle"]


@api(owns_errors=True)
def affine_grid(
    theta: Tensor, out_shape: Integers, align_corners: bool = True, name: str | None = None
) -> Tensor:
    """A sampling grid for `grid_sample`, from affine matrices of shape [N, 2, 3] or [N, 3, 4].

    `out_shape` is [N, C, H, W] or [N, C, D, H, W].
    """
    dtype = require_floating(theta, "affine_grid", "theta").dtype
    shape = parse_shape(out_shape, "affine_grid", "out_shape")
    rank = len(shape) - 2
    if rank not in (2, 3) or theta._shape != (shape[0], rank, rank + 1):
        raise InvalidArgumentError(
            "affine_grid: theta must be [N, 2, 3] for an out_shape of [N, C, H, W], or [N, 3, 4] for "
            f"[N, C, D, H, W], but they are {theta.shape} and {list(shape)}."
        )
    columns = reshape(widen(theta), (shape[0], *(1,) * rank, rank, rank + 1))
    # Sums, not a matrix product, which autocast would round to half precision.
    grid: Tensor = subscript(columns, (..., rank))
    for k, size in enumerate(reversed(shape[2:])):
        odd = arange(size, columns.dtype, theta._device) * 2 - (size - 1)
        centres = reshape(odd / max(size - 1 if align_corners else size, 1), (size, *(1,) * (k + 1)))
        grid = ops.multiply_add(centres, subscript(columns, (..., k)), grid)
    return in_dtype(grid, dtype)


@api(owns_errors=True)
def grid_sample(
    x: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
    name: str | None = None,
) -> Tensor:
    """The values of NCHW images at the (x, y) points of an [N, H, W, 2] grid; likewise for volumes.

    -1 and 1 are the centres of the corner pixels, or without `align_corners` their outer edges. Beyond them
    lie "zeros", the "border", or a "reflection".
    """
    op = "grid_sample"
    dtype = promote(require_floating(x, op).dtype, require_floating(grid, op, "grid").dtype)
    is_nearest = choice(mode, op, "mode", "bilinear", "nearest") == "nearest"
    padding = PADDINGS.index(choice(padding_mode, op, "padding_mode", *PADDINGS))
    return sample(in_dtype(x, dtype), in_dtype(grid, dtype), is_nearest, padding, bool(align_corners))


def _images(x: Tensor, data_format: str, op: str) -> tuple[Tensor, bool]:
    channels_last = is_channels_last(data_format, 2, op)
    return channels_first(x, 2, channels_last, op), channels_last


def _regrouped(x: Tensor, parts: Shape, order: Shape, shape: Shape) -> Tensor:
    return reshape(clone(transpose(reshape(x, parts), order)), shape)


def _quotient(size: int, divisor: int, op: str, what: str, x: Tensor) -> int:
    if size % divisor:
        raise InvalidArgumentError(f"{op}: {what} of x must be a multiple of {divisor}, but x is {x.shape}.")
    return size // divisor


@api
def pixel_shuffle(
    x: Tensor, upscale_factor: int, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """Spread each `upscale_factor ** 2` channels over a square of pixels."""
    op = "pixel_shuffle"
    (images, last), r = _images(x, data_format, op), integer(upscale_factor, op, "upscale_factor", 1)
    n, channels, h, w = images._shape
    c = _quotient(channels, r * r, op, "the channels", x)
    if last:
        return _regrouped(x, (n, h, w, c, r, r), (0, 1, 4, 2, 5, 3), (n, h * r, w * r, c))
    return _regrouped(x, (n, c, r, r, h, w), (0, 1, 4, 2, 5, 3), (n, c, h * r, w * r))


@api
def pixel_unshuffle(
    x: Tensor, downscale_factor: int, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """The inverse of `pixel_shuffle`."""
    op = "pixel_unshuffle"
    (images, last), r = _images(x, data_format, op), integer(downscale_factor, op, "downscale_factor", 1)
    n, c, *sizes = images._shape
    h, w = (_quotient(size, r, op, "the height and the width", x) for size in sizes)
    if last:
        return _regrouped(x, (n, h, r, w, r, c), (0, 1, 3, 5, 2, 4), (n, h, w, c * r * r))
    return _regrouped(x, (n, c, h, r, w, r), (0, 1, 3, 5, 2, 4), (n, c * r * r, h, w))


@api
def channel_shuffle(x: Tensor, groups: int, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """Interleave the channels of `groups` equal groups."""
    op = "channel_shuffle"
    (images, last), groups = _images(x, data_format, op), integer(groups, op, "groups", 1)
    n, channels, h, w = images._shape
    c = _quotient(channels, groups, op, "the channels", x)
    if last:
        return _regrouped(x, (n, h, w, groups, c), (0, 1, 2, 4, 3), x._shape)
    return _regrouped(x, (n, groups, c, h, w), (0, 2, 1, 3, 4), x._shape)
