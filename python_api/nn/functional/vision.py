"""Sampling images at given points, and moving pixels between channels and space."""

from __future__ import annotations

import math

from dygrad._binding.api import api
from dygrad._binding.arguments import Integers
from dygrad._binding.numbers import choice, integer
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import int64, promote
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_shape
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import math as ops
from dygrad.kernels.ops._axes import Shape, widen
from dygrad.kernels.ops.copy import cast, clone, embed
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.view import reshape, subscript, transpose
from dygrad.nn.functional._normalization import require_floating
from dygrad.nn.functional._windows import channels_first, is_channels_last

__all__ = ["affine_grid", "channel_shuffle", "grid_sample", "pixel_shuffle", "pixel_unshuffle"]

# Coordinates are clipped to at most this many pixels outside the image, where all that they read is zero.
_MARGIN = 2


@api(owns_errors=True)
def affine_grid(
    theta: Tensor, out_shape: Integers, align_corners: bool = True, name: str | None = None
) -> Tensor:
    """The points, for `grid_sample`, to which [N, 2, 3] or [N, 3, 4] matrices send the pixels of an output.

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


def _pixel_coordinates(points: Tensor, size: int, padding_mode: str, align_corners: bool) -> Tensor:
    """From [-1, 1] to pixels, and from outside the image to where `padding_mode` reads."""
    span = size - 1 if align_corners else size
    distance = (points + 1) * (span / 2)
    if padding_mode == "reflection" and span:
        distance = span - ops.abs(distance % (2 * span) - span)
    pixels = distance if align_corners else distance - 0.5
    if padding_mode == "zeros":
        return ops.clip(pixels, -_MARGIN, size - 1 + _MARGIN)
    # No gradient on the outermost pixels: the last one's slope would be toward the padding of zeros.
    return where((pixels > 0) & (pixels < size - 1), pixels, ops.clip(pixels.detach(), 0, size - 1))


def _blend(pixels: Tensor, corner: Tensor, fractions: list[Tensor], strides: list[int]) -> Tensor:
    """Interpolate between the pixels at `corner` and those one further along each axis."""
    if not fractions:
        return take(pixels, corner, 1)
    low, high = (_blend(pixels, at, fractions[1:], strides[1:]) for at in (corner, corner + strides[0]))
    return ops.lerp(low, high, fractions[0])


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
    choice(mode, op, "mode", "bilinear", "nearest")
    choice(padding_mode, op, "padding_mode", "zeros", "border", "reflection")
    rank = x.ndim - 2
    if rank not in (2, 3) or grid.ndim != x.ndim or (grid._shape[0], grid._shape[-1]) != (x._shape[0], rank):
        raise InvalidArgumentError(
            f"{op}: x and grid must be [N, C, H, W] and [N, H, W, 2], or [N, C, D, H, W] and "
            f"[N, D, H, W, 3], but they are {x.shape} and {grid.shape}."
        )
    batch, channels, *sizes = x._shape
    if 0 in sizes:
        raise InvalidArgumentError(f"{op}: x must have no empty spatial axis, but it is {x.shape}.")
    x, grid = (widen(in_dtype(part, dtype)) for part in (x, grid))

    # With a frame of zeros around each image no read needs a mask, and one index serves all channels.
    swap, framed = (1, 0, *range(2, rank + 2)), [size + 2 * _MARGIN + 1 for size in sizes]
    inside = (..., *[slice(_MARGIN, _MARGIN + size) for size in sizes])
    pixels = embed(transpose(x, swap), (channels, batch, *framed), inside)
    pixels = reshape(pixels, (channels, batch * math.prod(framed)))
    strides = [math.prod(framed[k + 1 :]) for k in range(rank)]
    corner = reshape(arange(batch, int64, x._device), (batch, *(1,) * rank)) * math.prod(framed)
    corner, fractions = corner + _MARGIN * sum(strides), []
    for k, size in enumerate(sizes):
        at = _pixel_coordinates(subscript(grid, (..., rank - 1 - k)), size, padding_mode, align_corners)
        whole = (ops.round if mode == "nearest" else ops.floor)(at.detach())
        corner = corner + cast(where(whole == whole, whole, 0), int64) * strides[k]
        fractions.append(at - whole)
    if mode == "nearest":
        # The product is zero, or NaN at a point that is NaN.
        out = ops.multiply_add(sum(fractions[1:], fractions[0]), 0, take(pixels, corner, 1))
    else:
        out = _blend(pixels, corner, fractions, strides)
    return cast(transpose(out, swap), dtype)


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
