"""Pooling over any number of axes, behind the public functions for 1, 2 and 3."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dygrad._binding.numbers import positive, real
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.errors import DygradError, InvalidArgumentError
from dygrad.kernels.core.layout import parse_ints
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.tracing import Symbol
from dygrad.kernels.dispatch.interop import from_numpy
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.ops import pooling as ops, reduction
from dygrad.kernels.ops._axes import Shape, widen
from dygrad.kernels.ops._windows import covered, padded
from dygrad.kernels.ops.copy import cast, full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import index_put, ravel_index, require_index
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.view import reshape
from dygrad.nn.functional._normalization import require_floating
from dygrad.nn.functional._windows import (
    Padding,
    Sizes,
    channels_first,
    is_channels_last,
    parse_padding,
    per_axis,
    restore_channels,
    same_padding,
)
from dygrad.tensor.random import rand

OutputSize = int | Sequence[int | None]
# kernel_size, stride, padding, dilation and ceil_mode, as the caller gave them.
Windows = tuple[Sizes, Sizes | None, Padding, Sizes, bool]


def _input(name: str, rank: int, x: Tensor, data_format: str | None) -> tuple[Tensor, bool]:
    last = data_format is not None and is_channels_last(data_format, rank, name)
    return require_floating(channels_first(x, rank, last, name), name), last


def _slide(op: Op, name: str, x: Tensor, last: bool, windows: Windows, *more: object) -> Any:
    kernel_size, stride, padding, dilation, ceil_mode = windows
    rank = x.ndim - 2
    window = per_axis(kernel_size, rank, name, "kernel_size")
    dilations = per_axis(dilation, rank, name, "dilation")
    strides = window if stride is None else per_axis(stride, rank, name, "stride")
    amounts = parse_padding(padding, rank, last, name) or same_padding(
        x._shape[2:], window, strides, dilations
    )
    try:
        return op(x, window, strides, amounts, dilations, bool(ceil_mode), *more)
    except DygradError as error:
        error.attribute_to(name)
        raise


def maximum(rank: int, x: Tensor, windows: Windows, return_mask: bool, data_format: str) -> Any:
    name = f"max_pool{rank}d"
    x, last = _input(name, rank, x, data_format)
    out, mask = _slide(ops.max_pool, name, x, last, windows)
    out = restore_channels(out, last)
    return (out, restore_channels(mask, last)) if return_mask else out


def average(
    rank: int, x: Tensor, windows: Windows, exclusive: bool, divisor: float | None, data_format: str
) -> Tensor:
    name = f"avg_pool{rank}d"
    x, last = _input(name, rank, x, data_format)
    divisor = 0.0 if divisor is None else positive(divisor, name, "divisor_override")
    return restore_channels(_slide(ops.avg_pool, name, x, last, windows, bool(exclusive), divisor), last)


def power_sum(rank: int, x: Tensor, norm_type: float, windows: Windows, data_format: str) -> Tensor:
    name = f"lp_pool{rank}d"
    if isinstance(windows[2], bool):  # PyTorch has ceil_mode where Paddle has padding.
        windows = (*windows[:2], 0, windows[3], windows[2] or windows[4])
    x, last = _input(name, rank, x, data_format)
    p = real(norm_type, name, "norm_type")
    if p in (0, -math.inf):
        raise InvalidArgumentError(f"{name}: norm_type must not be 0 or -inf, but it is {p}.")
    if p == math.inf:
        return restore_channels(_slide(ops.max_pool, name, x, last, windows)[0], last)
    out = _slide(ops.avg_pool, name, widen(x) ** p, last, windows, True, 1.0)
    if p > 1:  # the root has no finite slope at 0, where 0 is a subgradient
        vanishes = out == 0
        out = where(vanishes, 0.0, where(vanishes, 1.0, out) ** (1 / p))
    else:
        out = out ** (1 / p)
    return restore_channels(in_dtype(out, x.dtype), last)


def _adaptive_counts(name: str, size: Shape, output_size: OutputSize) -> Shape:
    if isinstance(output_size, (list, tuple)) and len(output_size) == len(size):
        output_size = [n if count is None else count for n, count in zip(size, output_size, strict=True)]
    if 0 in size:
        raise InvalidArgumentError(
            f"{name}: the pooled axes of x must not be empty, but they are {list(size)}."
        )
    return per_axis(output_size, len(size), name, "output_size")


def _even_windows(size: Shape, counts: Shape) -> Windows | None:
    """The sliding windows that equal the adaptive ones, if there are any."""
    rest = sum([n % count for n, count in zip(size, counts, strict=True)])
    if isinstance(rest, Symbol) or rest:  # a trace takes the general path, which is right for every size
        return None
    return [n // count for n, count in zip(size, counts, strict=True)], None, 0, 1, False


def adaptive_average(rank: int, x: Tensor, output_size: OutputSize, data_format: str) -> Tensor:
    name = f"adaptive_avg_pool{rank}d"
    x, last = _input(name, rank, x, data_format)
    counts = _adaptive_counts(name, x._shape[2:], output_size)
    if all(count == 1 for count in counts):
        out = reduction.mean(x, tuple(range(2, x.ndim)), True)
    elif windows := _even_windows(x._shape[2:], counts):
        out = _slide(ops.avg_pool, name, x, last, windows, True, 0.0)
    else:
        axes = ops.adaptive_taps(x._shape[2:], counts, x._device)
        sums = ops.window_sums(widen(x), axes)
        out = in_dtype(sums / ops.window_sizes([taps.counts for taps in axes], sums.dtype), x.dtype)
    return restore_channels(out, last)


def _maxima(x: Tensor, tables: list[Tensor]) -> Any:
    return ops.tap_maxima(x, *[None] * (3 - len(tables)), *tables)


def adaptive_maximum(rank: int, x: Tensor, output_size: OutputSize, return_mask: bool) -> Any:
    name = f"adaptive_max_pool{rank}d"
    x, _ = _input(name, rank, x, None)
    counts = _adaptive_counts(name, x._shape[2:], output_size)
    # The CPU's sliding windows want a plane for each lane.
    has_few_planes = x._device is CPU and current_tracer() is None and x._shape[0] * x._shape[1] <= 8
    if not has_few_planes and (windows := _even_windows(x._shape[2:], counts)):
        out, mask = _slide(ops.max_pool, name, x, False, windows)
    else:
        out, mask = _maxima(
            x, [taps.positions for taps in ops.adaptive_taps(x._shape[2:], counts, x._device)]
        )
    return (out, mask) if return_mask else out


def _fractional_windows(size: int, count: int, window: int, u: float) -> np.ndarray:
    """The positions in each window. A short one repeats its last. As in Paddle, the sums are float32."""
    single = np.float32
    step, shift = single(size - window) / single(max(count - (window > 0), 1)), single(u)
    if not window:
        base = size // count
        shift *= min(single(base + 2) / step - single(1), single(size + 1 - base) / step - single(count - 1))
    edges = ((np.arange(count + 1, dtype=single) + shift) * step).astype(np.int64) - int(shift * step)
    ends = np.minimum(edges[:-1] + window if window else edges[1:], size)
    return np.minimum(edges[:-1, None] + np.arange((ends - edges[:-1]).max()), ends[:, None] - 1)


def fractional_maximum(
    rank: int,
    x: Tensor,
    output_size: OutputSize,
    kernel_size: Sizes | None,
    u: float | None,
    return_mask: bool,
) -> Any:
    name = f"fractional_max_pool{rank}d"
    x, _ = _input(name, rank, x, None)
    size = x._shape[2:]
    counts = _adaptive_counts(name, size, output_size)
    window = per_axis(0 if kernel_size is None else kernel_size, rank, name, "kernel_size", 0)
    if any(count + max(span - 1, 0) > n for n, count, span in zip(size, counts, window, strict=True)):
        raise InvalidArgumentError(f"{name}: {list(counts)} different windows do not fit in {list(size)}.")
    u = (
        rand([], "float32", device="cpu").item()
        if u is None
        else real(u, name, "random_u", 2**-149, 1 - 2**-24)
    )
    windows = [_fractional_windows(*axis, u) for axis in zip(size, counts, window, strict=True)]
    out, mask = _maxima(x, [from_numpy(found, None, x._device) for found in windows])
    return (out, mask) if return_mask else out


def unpool(
    rank: int,
    x: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Padding,
    data_format: str,
    output_size: Sequence[int] | None,
) -> Tensor:
    name = f"max_unpool{rank}d"
    values, last = _input(name, rank, x, data_format)
    if require_index(indices, name, "indices")._shape != x._shape:
        raise InvalidArgumentError(f"{name}: indices must be {x.shape}, like x, but it is {indices.shape}.")
    window = per_axis(kernel_size, rank, name, "kernel_size")
    strides = window if stride is None else per_axis(stride, rank, name, "stride")
    amounts, planes, counts = parse_padding(padding, rank, last, name), values._shape[:2], values._shape[2:]
    if output_size is not None:
        size = parse_ints(output_size, name, "output_size")
        if len(size) == rank + 2:
            size = size[1:-1] if last else size[2:]
    elif amounts is None:
        size = tuple([count * step for count, step in zip(counts, strides, strict=True)])
    else:
        size = padded(covered(counts, window, strides, (1,) * rank), tuple([-n for n in amounts]))
    if len(size) != rank or min(size) < 0:
        raise InvalidArgumentError(f"{name}: output_size must be {rank} sizes, but it comes to {list(size)}.")
    grid = (math.prod(planes), math.prod(size))
    plane_of = reshape(arange(grid[0], int64, x._device), planes + (1,) * rank)
    positions = channels_first(cast(indices, int64), rank, last, name)
    try:
        # ravel_index would count a negative position from the end, so move those out of its range.
        positions = ravel_index(plane_of, where(positions < 0, positions - grid[1], positions), grid)
        out = index_put(full((grid[0] * grid[1],), 0, x.dtype, x._device), positions, values, 0)
    except DygradError as error:
        error.attribute_to(name)
        raise
    return restore_channels(reshape(out, planes + size), last)
