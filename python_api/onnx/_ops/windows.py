"""Convolution and pooling."""

import math
from typing import Any, Literal, NamedTuple

from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import float32, int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.tracing import larger
from dygrad.kernels.ops import convolution, math as ops, pooling, reduction
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops._windows import spans
from dygrad.kernels.ops.index import index_put
from dygrad.kernels.ops.view import reshape
from dygrad.onnx._ops.common import counting, filled, flat, require
from dygrad.onnx._ops.table import Numbers, maps

AutoPad = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]
Ints = list[int] | None


class _Windows(NamedTuple):
    window: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[Any, ...]
    dilation: tuple[int, ...]


def _given(rank: int, window: list[int], strides: Ints, pads: Ints, dilations: Ints) -> _Windows:
    ones = [1] * rank
    found = _Windows(*map(tuple, (window, strides or ones, pads or [0] * (2 * rank), dilations or ones)))
    require(
        rank > 0 and [len(setting) for setting in found] == [rank, rank, 2 * rank, rank],
        "the kernel, strides and dilations must have a number for each axis after the second, and pads two",
    )
    require(min(found.stride) > 0, "strides must be positive")
    return found


def _split_padding(totals: list[Any], auto_pad: str) -> tuple[Any, ...]:
    before = [total // 2 if auto_pad == "SAME_UPPER" else total - total // 2 for total in totals]
    return (*before, *[total - first for total, first in zip(totals, before)])


def _windows(
    x: Tensor, window: list[int], strides: Ints, pads: Ints, dilations: Ints, auto_pad: str
) -> _Windows:
    require(auto_pad == "NOTSET" or not any(pads or ()), "pads and auto_pad must not both be set")
    found = _given(x.ndim - 2, window, strides, pads, dilations)
    if not auto_pad.startswith("SAME"):
        return found
    totals = [
        span - 1 if step == 1 else larger(span - 1 - (size - 1) % step, 0)
        for size, span, step in zip(x.shape[2:], spans(found.window, found.dilation), found.stride)
    ]
    return found._replace(padding=_split_padding(totals, auto_pad))


def conv_settings(
    x: Tensor,
    weight: Tensor,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> tuple[Any, ...]:
    require(kernel_shape in (None, weight.shape[2:]), "kernel_shape must be that of the weight")
    return (*_windows(x, weight.shape[2:], strides, pads, dilations, auto_pad)[1:], group)


@maps("Conv", attributes_of=conv_settings)
def conv(x: Tensor, weight: Tensor, bias: Tensor | None = None, **settings: Any) -> Tensor:
    return convolution.conv(x, weight, bias, *conv_settings(x, weight, **settings))


@maps("ConvTranspose")
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    output_padding: Ints = None,
    output_shape: list[Any] | None = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    require(kernel_shape in (None, weight.shape[2:]), "kernel_shape must be that of the weight")
    require(auto_pad == "NOTSET" or not any(pads or ()), "pads and auto_pad must not both be set")
    rank = x.ndim - 2
    window, stride, padding, dilation = _given(rank, weight.shape[2:], strides, pads, dilations)
    extra = output_padding or [0] * rank
    require(len(extra) == rank, f"output_padding must hold {rank} numbers")
    totals = [span + more - step for span, more, step in zip(spans(window, dilation), extra, stride)]
    if output_shape:
        require(len(output_shape) in (rank, rank + 2), f"output_shape must hold {rank} numbers")
        sizes = zip(totals, x.shape[2:], stride, output_shape[-rank:])
        totals = [total + size * step - wanted for total, size, step, wanted in sizes]
    if output_shape or auto_pad.startswith("SAME"):
        before = _split_padding([larger(total, 0) for total in totals], auto_pad)[:rank]
        padding = (*before, *[total - first for total, first in zip(totals, before)])
    padding = (*padding[:rank], *[after - more for after, more in zip(padding[rank:], extra)])
    return convolution.conv_transpose(x, weight, bias, stride, padding, dilation, group)


@maps("Col2Im")
def columns_to_image(
    x: Tensor,
    image_shape: Numbers,
    block_shape: Numbers,
    *,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    """A transposed convolution, with a filter for each tap that is 1 at that tap."""
    rank, taps = len(image_shape), math.prod(block_shape)
    window, stride, padding, dilation = _given(rank, block_shape, strides, pads, dilations)
    rooms = [size + padding[axis] + padding[rank + axis] for axis, size in enumerate(image_shape)]
    gaps = [room - span for room, span in zip(rooms, spans(window, dilation))]
    counts = [gap // step + 1 for gap, step in zip(gaps, stride)]
    after = [amount - gap % step for amount, gap, step in zip(padding[rank:], gaps, stride)]
    batch, channels = x.shape[0], x.shape[1] // taps
    filters = reshape(in_dtype(counting(taps, 1) == counting(taps), x.dtype), (taps, 1, *window))
    planes = reshape(x, (batch * channels, taps, *counts))
    image = convolution.conv_transpose(planes, filters, None, stride, (*padding[:rank], *after), dilation, 1)
    return reshape(image, (batch, channels, *image_shape))


def _pooling(
    x: Tensor,
    *,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = None,
    kernel_shape: list[int],
    pads: Ints = None,
    strides: Ints = None,
) -> tuple[Any, ...]:
    """The arguments that the pooling ops share."""
    return *_windows(x, kernel_shape, strides, pads, dilations, auto_pad), bool(ceil_mode)


@maps("MaxPool", attributes_of=_pooling)
def max_pool(
    x: Tensor, *, storage_order: Literal[0, 1] = 0, outputs: int, **settings: Any
) -> tuple[Tensor, ...]:
    values = x if x.dtype.is_floating_point else in_dtype(x, float32)
    out, places = pooling.max_pool(values, *_pooling(x, **settings))
    if outputs == 1:
        return (in_dtype(out, x.dtype),)
    (batch, channels, *sizes), places = x.shape, in_dtype(places, int64)
    if storage_order:
        terms = [
            ops.remainder(places // math.prod(sizes[axis + 1 :]), size) * math.prod(sizes[:axis])
            for axis, size in enumerate(sizes)
        ]
        places = sum(terms[1:], terms[0])
    planes = reshape(counting(batch * channels), (batch, channels, *(1,) * len(sizes)))
    return in_dtype(out, x.dtype), places + planes * math.prod(sizes)


@maps("AveragePool", attributes_of=_pooling)
def average_pool(x: Tensor, *, count_include_pad: int = 0, **settings: Any) -> Tensor:
    return pooling.avg_pool(x, *_pooling(x, **settings), not count_include_pad, 0)


@maps("LpPool", attributes_of=_pooling)
def norm_pool(x: Tensor, *, p: int = 2, **settings: Any) -> Tensor:
    require(p > 0, "p must be positive")
    sums = pooling.avg_pool(ops.pow(ops.abs(widen(x)), p), *_pooling(x, **settings), False, 1)
    return in_dtype(ops.pow(sums, 1 / p), x.dtype)


def _image_axes(x: Tensor) -> tuple[int, ...]:
    require(x.ndim > 2, "the input must have at least 3 axes")
    return tuple(range(2, x.ndim))


@maps("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return reduction.mean(x, _image_axes(x), True)


@maps("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return reduction.max(x, _image_axes(x), True)


@maps("GlobalLpPool")
def global_norm_pool(x: Tensor, *, p: int = 2) -> Tensor:
    require(p > 0, "p must be positive")
    sums = reduction.sum(ops.pow(ops.abs(widen(x)), p), _image_axes(x), True)
    return in_dtype(ops.pow(sums, 1 / p), x.dtype)


@maps("MaxUnpool")
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Numbers | None = None,
    *,
    kernel_shape: list[int],
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor:
    rank = x.ndim - 2
    window, stride, padding, _ = _given(rank, kernel_shape, strides, pads, None)
    sizes = [
        (n - 1) * stride[i] + window[i] - padding[i] - padding[rank + i] for i, n in enumerate(x.shape[2:])
    ]
    shape = output_shape or [*x.shape[:2], *sizes]
    return reshape(index_put(filled([math.prod(shape)], 0, x.dtype), flat(indices), flat(x), 0), tuple(shape))
