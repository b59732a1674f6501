"""Pooling over regions of interest. Boxes get no gradient."""

from __future__ import annotations

import dygrad
from dygrad import nn
from dygrad._binding.api import api
from dygrad._binding.numbers import real
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_int
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import Shape, widen
from dygrad.kernels.ops.bins import bin_argmax, bin_sums
from dygrad.kernels.ops.checks import checked, greatest
from dygrad.kernels.ops.index import take
from dygrad.nn.functional._windows import Sizes, per_axis
from dygrad.vision.ops._shared import by_pixel, counting, images_of, linear_taps, shaped

_FARTHEST = 2.0**30  # of a coordinate, so that it can become an integer


def _parsed(
    op: str, x: Tensor, boxes: Tensor, boxes_num: Tensor, output_size: Sizes, spatial_scale: float
) -> tuple[Tensor, Tensor, Tensor, Shape, float]:
    """x and the boxes in one wide dtype, each box's image, the bins along each axis, and the scale."""
    x = widen(shaped(x, op, "x", "N", "C", "H", "W"))
    boxes = shaped(boxes, op, "boxes", "boxes", 4, kind="numbers").detach().astype(x.dtype)
    shaped(boxes_num, op, "boxes_num", x._shape[0], kind="integers")
    scale = real(spatial_scale, op, "spatial_scale", 2.0**-100, _FARTHEST)
    boxes = checked(
        boxes, ~(boxes.abs() * scale < _FARTHEST), f"{op}: boxes must be finite, and below 2**30."
    )
    images = images_of(boxes_num, boxes._shape[0], op, "boxes_num")
    return x, boxes, images, per_axis(output_size, 2, op, "output_size"), scale


def _rounded(x: Tensor) -> Tensor:
    return (x + x.sign() * 0.5).trunc()


def _whole_taps(edges: Tensor, origin: Tensor | int, size: int, step: int) -> tuple[Tensor, Tensor]:
    """The pixels that each bin between `edges` [A + 1, 1, M] touches, and the share of one."""
    first, end = (
        (part + origin).clip(0, size).astype("int64") for part in (edges[:-1].floor(), edges[1:].ceil())
    )
    pixels = first + counting(greatest(end - first), first)[:, None]
    share = 1 / (end - first).clip(1).astype(edges.dtype)
    return dygrad.where(pixels < end, pixels * step, -1), share.expand(pixels._shape)


def _moved(pixels: Tensor, distance: Tensor) -> Tensor:
    return dygrad.where(pixels < 0, -1, pixels + distance)


def _channels_second(bins: Tensor, like: Tensor) -> Tensor:
    return bins.moveaxis(3, 1).astype(like.dtype).contiguous()


@api
def roi_align(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: Sizes,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = True,
    name: str | None = None,
) -> Tensor:
    """Cut each box into `output_size` bins, and average a grid of bilinear samples in each.

    `boxes_num` says how many boxes each image has, and `spatial_scale` takes them to the pixels of x. The
    grid has `sampling_ratio` points a side or, if that is not positive, about one for each pixel. With
    `aligned`, the centres of pixels lie at halves.
    """
    op = "roi_align"
    values, boxes, images, bins, scale = _parsed(op, x, boxes, boxes_num, output_size, spatial_scale)
    ratio, (height, width) = parse_int(sampling_ratio, op, "sampling_ratio"), values._shape[2:]
    left, top, right, bottom = (boxes * scale - (0.5 if aligned else 0)).unbind(1)

    def taps(start: Tensor, end: Tensor, count: int, size: int, step: int) -> tuple[Tensor, Tensor]:
        extent = (end - start if aligned else (end - start).clip(1)) / count
        grid = dygrad.full_like(extent, ratio) if ratio > 0 else extent.ceil()
        samples = counting(ratio if ratio > 0 else greatest(grid), grid)[:, None]
        points = start + counting(count, grid)[:, None, None] * extent + (samples + 0.5) * extent / grid
        is_inside = (samples < grid) & (points >= -1) & (points <= size)
        pixels, weights = linear_taps(points.clip(0, max(size - 1, 0)), is_inside, size, step)
        return pixels, weights / grid.clip(1)

    rows, row_weights = taps(top, bottom, bins[0], height, width)
    rows = _moved(rows, images * (height * width))
    return _channels_second(
        bin_sums(by_pixel(values), rows, row_weights, *taps(left, right, bins[1], width, 1)), x
    )


@api
def roi_pool(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: Sizes,
    spatial_scale: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """The largest value in each bin of each box, or 0 in an empty one. Corners are rounded to pixels."""
    values, boxes, images, bins, scale = _parsed("roi_pool", x, boxes, boxes_num, output_size, spatial_scale)
    channels, height, width = values._shape[1:]
    left, top, right, bottom = _rounded(boxes * scale).unbind(1)

    def taps(start: Tensor, end: Tensor, count: int, size: int, step: int) -> Tensor:
        edges = counting(count + 1, start)[:, None, None] * ((end - start + 1).clip(1) / count)
        return _whole_taps(edges, start, size, step)[0]

    rows = _moved(taps(top, bottom, bins[0], height, width), images * (height * width))
    # Pixel -1, which an empty bin names, is the row of zeros.
    table = nn.functional.pad(by_pixel(values), [0, 1, 0, 0])
    winners = bin_argmax(table.detach(), rows, taps(left, right, bins[1], width, 1))
    return _channels_second(take(table.flatten(), winners * channels + counting(channels, winners), 0), x)


@api
def psroi_pool(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: Sizes,
    spatial_scale: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """Position-sensitive pooling: each bin averages channels of its own.

    The channels of x are (channel of the result, row of the bin, column of the bin), flattened.
    """
    op = "psroi_pool"
    values, boxes, images, bins, scale = _parsed(op, x, boxes, boxes_num, output_size, spatial_scale)
    (batch, channels, height, width), places = values._shape, bins[0] * bins[1]
    if channels % places:
        raise InvalidArgumentError(
            f"{op}: the {channels} channels of x must be a multiple of the {places} bins."
        )
    left, top, right, bottom = _rounded(boxes).unbind(1)

    def taps(start: Tensor, end: Tensor, count: int, size: int, step: int, apart: int) -> list[Tensor]:
        extent = ((end + 1) * scale - start * scale).clip(0.1) / count
        edges = counting(count + 1, start)[:, None, None] * extent + start * scale
        pixels, weights = _whole_taps(edges, 0, size, step)
        return [_moved(pixels, counting(count, pixels)[:, None, None] * (apart * height * width)), weights]

    rows, row_weights = taps(top, bottom, bins[0], height, width, bins[1])
    rows = _moved(rows, images * (places * height * width))
    table = by_pixel(values.reshape([batch, channels // places, places * height * width]))
    return _channels_second(bin_sums(table, rows, row_weights, *taps(left, right, bins[1], width, 1, 1)), x)


class _RegionLayer(nn.Layer):
    def __init__(self, output_size: Sizes, spatial_scale: float = 1.0) -> None:
        super().__init__()
        self.output_size, self.spatial_scale = output_size, spatial_scale

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}, spatial_scale={self.spatial_scale}"


class RoIAlign(_RegionLayer):
    """`roi_align` as a layer."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor, aligned: bool = True) -> Tensor:
        return roi_align(x, boxes, boxes_num, self.output_size, self.spatial_scale, aligned=aligned)


class RoIPool(_RegionLayer):
    """`roi_pool` as a layer."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor) -> Tensor:
        return roi_pool(x, boxes, boxes_num, self.output_size, self.spatial_scale)


class PSRoIPool(_RegionLayer):
    """`psroi_pool` as a layer."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor) -> Tensor:
        return psroi_pool(x, boxes, boxes_num, self.output_size, self.spatial_scale)
