"""Maximum and average over sliding windows. Channels come first; _windows.py has the geometry.

A window holds only its taps that fall inside the input, and every window holds at least one.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from dygrad.kernels.core.device import Device
from dygrad.kernels.core.dtype import FLOATS, DType, int32, int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.tracing import smaller
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.dispatch.precision import UNTOUCHED
from dygrad.kernels.ops import _windows as windows, reduction
from dygrad.kernels.ops._axes import Shape, Spec
from dygrad.kernels.ops.copy import cast
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.taps import remembered, tap_sums
from dygrad.kernels.ops.view import reshape

SETTINGS = "window, stride, padding, dilation, ceil_mode"


def _count(size: int, before: int, room: int, span: int, step: int, ceil_mode: bool) -> int:
    if room < span or not ceil_mode:
        # As in Paddle, a lone window may overhang the input by less than a stride.
        return max((room - span) // step + 1, int(span - room < step))
    count = -((span - room) // step) + 1
    return count - 1 if (count - 1) * step >= size + before and (room - span) % step else count


def _has_empty_window(size: int, count: int, taps: int, step: int, before: int, dilation: int) -> bool:
    def is_empty(start: int) -> bool:
        first = max(-(start // dilation), 0)
        return first >= taps or start + first * dilation >= size

    # A window in the middle can miss the input only by stepping over it, which repeats with the dilation.
    inner = range(min(count, dilation) if dilation > size else 1)
    return is_empty((count - 1) * step - before) or any(is_empty(o * step - before) for o in inner)


@lru_cache(maxsize=1024)
def pooled_shape(
    op: str, shape: Shape, window: Shape, stride: Shape, padding: Shape, dilation: Shape, ceil_mode: bool
) -> Shape:
    windows.check_settings(op, shape, window, stride, padding, dilation)
    size = shape[2:]
    room, reach = windows.padded(size, padding), windows.spans(window, dilation)
    counts = tuple(
        [_count(*axis, ceil_mode) for axis in zip(size, padding, room, reach, stride, strict=False)]
    )
    if min(counts) < 1:
        raise windows.too_small(op, size, room, reach)
    if min(padding) < 0 or any(map(_has_empty_window, size, counts, window, stride, padding, dilation)):
        raise InvalidArgumentError(
            f"{op}: every window must hold an element of x, but with x {list(shape)}, kernel_size "
            f"{list(window)}, padding {list(padding)} and dilation {list(dilation)}, one holds only padding."
        )
    return shape[:2] + counts


class Taps(NamedTuple):
    """The windows along one axis. A window with fewer taps than the longest repeats its last."""

    positions: Tensor  # [windows, longest]
    counts: Tensor  # [windows]
    is_own: Tensor  # [windows, longest], false for a repeat

    @classmethod
    def of(cls, first: Tensor, counts: Tensor, longest: int, dilation: int) -> "Taps":
        taps, last = arange(longest, int64, first._device), reshape(counts - 1, (-1, 1))
        return cls(reshape(first, (-1, 1)) + where(taps < last, taps, last) * dilation, counts, taps <= last)


def _taps_before(end: int, starts: Tensor, taps: int, dilation: int) -> Tensor:
    counts = (end - starts + (dilation - 1)) // dilation
    return where(counts < 0, 0, where(counts < taps, counts, taps))


def sliding_taps(
    size: Shape, counts: Shape, window: Shape, stride: Shape, padding: Shape, dilation: Shape, device: Device
) -> list[Taps]:
    axes = []
    for n, count, taps, step, before, apart in zip(
        size, counts, window, stride, padding, dilation, strict=False
    ):
        starts = arange(count, int64, device) * step - before
        skipped = _taps_before(0, starts, taps, apart)
        held = _taps_before(n, starts, taps, apart) - skipped
        axes.append(Taps.of(starts + skipped * apart, held, min(taps, n), apart))
    return axes


@remembered
def adaptive_taps(size: Shape, counts: Shape, device: Device) -> list[Taps]:
    """Window `i` of `m` over `n` elements runs from floor(i * n / m) up to ceil((i + 1) * n / m)."""
    axes = []
    for n, m in zip(size, counts, strict=True):
        edges = arange(m, int64, device) * n
        first = edges // m
        axes.append(Taps.of(first, (edges + (n + m - 1)) // m - first, smaller(n // m + 2, n), 1))
    return axes


def position_dtype(shape: Shape) -> DType:
    return int32 if math.prod(shape[2:]) < 2**31 else int64


def plane_starts(shape: Shape, device: Device) -> Tensor:
    """Where each plane starts in a flat tensor of `shape`, broadcastable against a pooled one."""
    starts = arange(shape[0] * shape[1], int64, device) * math.prod(shape[2:])
    return reshape(starts, shape[:2] + (1,) * (len(shape) - 2))


def _maxima(x: Tensor, *tables: Tensor | None) -> tuple[Tensor, Tensor]:
    """The first largest element of each window, and its row-major position in its plane."""
    shape, device, rank, axes = x._shape, x._device, x.ndim - 2, [at for at in tables if at is not None]
    offsets = []
    for axis, (taps, step) in enumerate(zip(axes, windows.row_major_steps(shape[2:]), strict=True)):
        spread = [1] * (2 * rank)
        spread[axis], spread[rank + axis] = taps._shape
        offsets.append(reshape(taps * step, spread))
    grid = sum(offsets[1:], offsets[0])
    counts, length = grid._shape[:rank], math.prod(grid._shape[rank:])
    planes = reshape(x.detach(), (*shape[:2], math.prod(shape[2:])))
    winners = reduction.argmax(take(planes, reshape(grid, (*counts, length)), 2), 2 + rank, False)
    rows = reshape(arange(math.prod(counts), int64, device) * length, counts)
    positions = take(reshape(grid, (grid._numel,)), winners + rows, 0)
    out = take(reshape(x, (x._numel,)), positions + plane_starts(shape, device), 0)
    return out, cast(positions, position_dtype(shape))


def window_sums(x: Tensor, axes: Sequence[Taps]) -> Tensor:
    for axis, taps in enumerate(axes, 2):
        x = tap_sums(x, taps.positions, cast(taps.is_own, x.dtype), axis)
    return x


def window_sizes(counts: Sequence[Tensor], dtype: DType) -> Tensor:
    sizes = counts[0]
    for along_axis in counts[1:]:
        sizes = reshape(sizes, (*sizes._shape, 1)) * along_axis
    return cast(sizes, dtype)


def divisors(dtype: DType, size: Shape, axes: Sequence[Taps], settings: Sequence[Any]) -> Tensor | float:
    """What each sum of avg_pool is divided by."""
    window, stride, padding, dilation, _, exclusive, divisor = settings
    if divisor:
        return float(divisor)
    counts = [taps.counts for taps in axes]
    if not exclusive:
        rooms = windows.padded(size, padding)
        counts = [
            _taps_before(room, arange(held._numel, int64, held._device) * step, taps, apart)
            for held, room, taps, step, apart in zip(counts, rooms, window, stride, dilation, strict=True)
        ]
    return window_sizes(counts, dtype)


def _axes_of(op: str, x: Tensor, settings: Sequence[Any]) -> list[Taps]:
    counts = pooled_shape(op, x._shape, *settings[:5])[2:]
    window, stride, padding, dilation = settings[:4]
    return sliding_taps(x._shape[2:], counts, window, stride, padding, dilation, x._device)


def _infer_max(x: Tensor, *settings: object) -> list[Spec]:
    shape = pooled_shape("max_pool", x._shape, *settings)
    return [(shape, x.dtype), (shape, position_dtype(x._shape))]


def _avg_pool(x: Tensor, *settings: object) -> Tensor:
    axes = _axes_of("avg_pool", x, settings)
    return window_sums(x, axes) / divisors(x.dtype, x._shape[2:], axes, settings)


# NaN counts as the largest value.
max_pool = general(
    "max_pool",
    "x",
    SETTINGS,
    FLOATS,
    infer=_infer_max,
    composite=lambda x, *settings: _maxima(
        x, *[taps.positions for taps in _axes_of("max_pool", x, settings)]
    ),
    outputs="out, positions",
)


def _infer_listed(x: Tensor, *tables: Tensor | None) -> list[Spec]:
    axes = [at for at in tables[5 - x.ndim :] if at is not None]
    fits = len(axes) == x.ndim - 2 == sum([at is not None for at in tables])
    if not (fits and all(at.dtype is int64 and at.ndim == 2 and at._shape[1] for at in axes)):
        raise InvalidArgumentError(f"tap_maxima: each spatial axis of {x.shape} needs int64 [windows, taps].")
    shape = (*x._shape[:2], *[at._shape[0] for at in axes])
    return [(shape, x.dtype), (shape, position_dtype(x._shape))]


# As max_pool, for windows whose positions are listed along each axis that x has.
tap_maxima = general(
    "tap_maxima",
    "x, layers?, rows?, columns",
    "",
    FLOATS,
    infer=_infer_listed,
    composite=_maxima,
    outputs="out, positions",
    precision=UNTOUCHED,
)

# Each sum is divided by `divisor`. If that is 0, by the number of taps in the input, or without `exclusive`
# by the number in the input and its padding.
avg_pool = general(
    "avg_pool",
    "x",
    f"{SETTINGS}, exclusive, divisor",
    FLOATS,
    infer=lambda x, *settings: (pooled_shape("avg_pool", x._shape, *settings[:5]), x.dtype),
    composite=_avg_pool,
    linear=True,
)
