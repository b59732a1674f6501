"""Medians, quantiles, counts and the statistics that skip NaN. `axis` is as in the reductions."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dygrad._binding import lazy as _lazy
from dygrad._binding.api import api
from dygrad._binding.arguments import Integer, Integers, real_number
from dygrad._binding.numbers import choice, integer
from dygrad._binding.operands import floating, in_dtype, is_exact
from dygrad.kernels.core.dtype import DTypeLike, default_dtype, float32, float64, int64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import parse_axes, parse_shape
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.interop import from_data, from_numpy
from dygrad.kernels.ops import math as ops, reduction, view
from dygrad.kernels.ops._axes import along, broadcasts_to, reduced_shape, widen
from dygrad.kernels.ops.checks import all_examples, checked
from dygrad.kernels.ops.copy import cast, contiguous, full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import index_add, require_index
from dygrad.kernels.ops.logic import isinf, where
from dygrad.kernels.ops.sort import insertion_points, top_positions
from dygrad.tensor._algorithms.lines import Lines, pick
from dygrad.tensor._algorithms.positions import flat, tally
from dygrad.tensor.reduction import sum

__all__ = [
    "bincount", "histogram", "histogram_bin_edges", "histogramdd", "median", "nanmean", "nanmedian",
    "nanquantile", "nansum", "quantile", "reduce_as",
]  # fmt: skip

_Fractions = float | Sequence[float] | Tensor


def _ranks(lines: Lines, fractions: Tensor | float, skip_nan: bool) -> tuple[Tensor, Tensor]:
    """Each line's argsort, and the fractions' float64 ranks. Without `skip_nan`, they point at any NaN."""
    lines.require_elements()
    order = top_positions(lines.data, lines.size, False)
    numbers = cast(reduction.sum(lines.data == lines.data, -1, True), float64)
    ranks = ops.maximum(numbers - 1, 0.0) * fractions
    return order, ranks if skip_nan else where(numbers < lines.size, numbers, ranks)


def _between(low: Tensor, high: Tensor, weight: Tensor) -> Tensor:
    """Linear interpolation that is exact at both ends, and survives infinite and huge values."""
    start, end, weight = widen(low), widen(high), cast(weight, widen(low.detach()).dtype)
    end = where(weight == 0, start, end)
    mixed = start * (1 - weight) + end * where(weight == 0, isinf(end), weight)
    return in_dtype(where(isinf(end - start) | isinf(start), mixed, ops.lerp(start, end, weight)), low.dtype)


def _median(op: str, x: Tensor, axis: Integers | None, keepdim: bool, mode: str, skip_nan: bool) -> Any:
    choice(mode, op, "mode", "avg", "min")
    lines = Lines(floating(x, op) if mode == "avg" else x, axis, op, merge=True)
    order, rank = _ranks(lines, 0.5, skip_nan)
    position = pick(order, cast(rank, int64))
    value = pick(lines.data, position)
    if mode == "avg" and not skip_nan and type(lines.size) is int and lines.size % 2:
        return lines.reduced(value, keepdim)
    if mode == "avg":
        above = pick(lines.data, pick(order, cast(ops.ceil(rank), int64)))
        return lines.reduced(_between(value, above, rank % 1), keepdim)
    if axis is None or len(lines.axes) > 1:
        return lines.reduced(value, keepdim)
    return lines.reduced(value, keepdim), lines.reduced(position, keepdim)


@api(method=True, owns_errors=True)
def median(
    x: Tensor,
    axis: Integers | None = None,
    keepdim: bool = False,
    mode: str | None = None,
    name: str | None = None,
    *,
    dim: int | None = None,
) -> Any:
    """The middle value, or NaN if there is one.

    Of two middle values, mode "avg" gives the mean. "min" gives the lower, and with one axis its position
    too. The default is "avg", but "min" with `dim=`, as in PyTorch.
    """
    if dim is not None and axis is not None:
        raise InvalidArgumentError("median: axis is given twice, under two spellings.")
    mode = mode or ("avg" if dim is None else "min")
    return _median("median", x, axis if dim is None else dim, keepdim, mode, skip_nan=False)


@api(method=True, owns_errors=True)
def nanmedian(
    x: Tensor, axis: Integers | None = None, keepdim: bool = False, mode: str = "avg", name: str | None = None
) -> Any:
    """`median` of the values that are not NaN."""
    return _median("nanmedian", x, axis, keepdim, mode, skip_nan=True)


def _fractions(op: str, q: _Fractions, x: Tensor) -> Tensor:
    if not isinstance(q, Tensor):
        listed: Any = q if isinstance(q, (list, tuple)) or getattr(q, "ndim", 0) > 0 else [q]
        numbers = [real_number(one, op, "q") for one in listed]
        q = from_numpy(np.array(numbers, np.float64), float64, x._device)
        if numbers and all(0 <= one <= 1 for one in numbers):  # with no read of the device
            return q
    given = all_examples(q)
    if q.ndim > 1 or q._numel == 0 or not all(0 <= one <= 1 for one in flat(given).tolist()):
        raise InvalidArgumentError(
            f"{op}: q must be a number or a vector in [0, 1], but it is {given.tolist()}."
        )
    return in_dtype(flat(q), float64)


def _quantile(
    op: str, x: Tensor, q: _Fractions, axis: Integers | None, keepdim: bool, how: str, skip_nan: bool
) -> Tensor:
    choice(how, op, "interpolation", "linear", "lower", "higher", "nearest", "midpoint")
    lines, fractions = Lines(floating(x, op), axis, op, merge=True), _fractions(op, q, x)
    order, ranks = _ranks(lines, fractions, skip_nan)

    def at(rounding: Callable[[Tensor], Tensor]) -> Tensor:
        return pick(lines.data, pick(order, cast(rounding(ranks), int64)))

    if how in ("linear", "midpoint"):
        weight = ranks % 1 if how == "linear" else ops.ceil(ranks % 1) / 2
        result = _between(at(ops.floor), at(ops.ceil), weight)
    else:
        result = at({"lower": ops.floor, "higher": ops.ceil, "nearest": ops.round}[how])
    if fractions._numel == 1:
        return lines.reduced(result, keepdim)
    result = contiguous(view.transpose(result, (result.ndim - 1, *range(result.ndim - 1))))
    return view.reshape(result, (fractions._numel, *reduced_shape(lines.shape, lines.axes, keepdim)))


@api(method=True, owns_errors=True)
def quantile(
    x: Tensor,
    q: _Fractions,
    axis: Integers | None = None,
    keepdim: bool = False,
    interpolation: str = "linear",
    name: str | None = None,
) -> Tensor:
    """The value below which a fraction q of the values lie. More than one q adds a first axis.

    Between two values, `interpolation` is "linear", "lower", "higher", "nearest" or "midpoint".
    """
    return _quantile("quantile", x, q, axis, keepdim, interpolation, skip_nan=False)


@api(method=True, owns_errors=True)
def nanquantile(
    x: Tensor,
    q: _Fractions,
    axis: Integers | None = None,
    keepdim: bool = False,
    interpolation: str = "linear",
) -> Tensor:
    """`quantile` of the values that are not NaN."""
    return _quantile("nanquantile", x, q, axis, keepdim, interpolation, skip_nan=True)


@api(method=True, owns_errors=True)
def nansum(
    x: Tensor,
    axis: Integers | None = None,
    dtype: DTypeLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
) -> Tensor:
    """The sum of the values that are not NaN."""
    return sum(where(require_tensor(x, "nansum", "x") == x, x, False), axis, dtype, keepdim)


@api(method=True, owns_errors=True)
def nanmean(
    x: Tensor, axis: Integers | None = None, keepdim: bool = False, name: str | None = None
) -> Tensor:
    """The mean of the values that are not NaN, or NaN if there are none."""
    x = floating(x, "nanmean")
    axes, is_number = parse_axes(axis, x.ndim, "nanmean"), x == x
    total = reduction.sum(where(is_number, widen(x), 0), axes, keepdim)
    return in_dtype(total / reduction.sum(is_number, axes, keepdim), x.dtype)


@api(method=True, owns_errors=True)
def reduce_as(x: Tensor, target: Tensor, name: str | None = None) -> Tensor:
    """Sum x down to the shape of `target`, which must broadcast to that of x."""
    shape, sizes = (
        require_tensor(x, "reduce_as", "x")._shape,
        require_tensor(target, "reduce_as", "target")._shape,
    )
    if not broadcasts_to(sizes, shape):
        raise InvalidArgumentError(f"reduce_as: target must broadcast to {x.shape}, but is {target.shape}.")
    padded = (1,) * (len(shape) + 1 - len(sizes)) + sizes
    # A leading axis keeps the list from being empty, which would mean all axes.
    return view.reshape(sum(x[None], [axis for axis, size in enumerate(padded) if size == 1]), sizes)


def _tally(op: str, bins: Tensor, count: int, weights: Tensor | None, arg: str) -> Tensor:
    """For each bin, its number of elements as int64, or their total weight as float64."""
    if weights is None:
        return tally(bins, count)
    if require_tensor(weights, op, arg)._shape != bins._shape:
        raise InvalidArgumentError(f"{op}: {arg} must have shape {bins.shape}, but it is {weights.shape}.")
    if weights.dtype.is_complex:
        raise InvalidTypeError(f"{op}: {arg} must be real, but it is {weights.dtype.name}.")
    return index_add(full((count,), 0, float64, bins._device), bins, in_dtype(weights, float64), 0)


@api(method=True, owns_errors=True)
def bincount(
    x: Tensor, weights: Tensor | None = None, minlength: Integer = 0, name: str | None = None
) -> Tensor:
    """How often each of 0, 1, ... occurs in a vector, or the sum of its weights."""
    count = integer(minlength, "bincount", "minlength", 0)
    if require_index(x, "bincount", "x").ndim != 1:
        raise InvalidArgumentError(f"bincount: x must be a vector, but it is {x.shape}.")
    if x._numel:
        if (lowest := int(reduction.min(x, None, False))) < 0:
            raise InvalidArgumentError(f"bincount: x must not be negative, but it holds {lowest}.")
        count = max(count, int(reduction.max(x, None, False)) + 1)
    totals = _tally("bincount", x, count, weights, "weights")
    return totals if weights is None or is_exact(weights) else in_dtype(totals, weights.dtype)


def _edges(op: str, x: Tensor, bins: int, low: float, high: float, spans_data: bool) -> Tensor:
    count = integer(bins, op, "bins", 1)
    low, high = real_number(low, op, "min"), real_number(high, op, "max")
    if require_tensor(x, op, "input").dtype.is_complex:
        raise InvalidTypeError(f"{op}: input must be real, but it is {x.dtype.name}.")
    if spans_data and x._numel:
        low, high = (float(extreme(x, None, False)) for extreme in (reduction.min, reduction.max))
    if not -math.inf < low <= high < math.inf:
        raise InvalidArgumentError(f"{op}: the range must be finite and ascend, but it is [{low}, {high}].")
    if low == high:
        low, high = low - 0.5, high + 0.5
    steps = cast(arange(count + 1, int64, x._device), float64)
    if (high - low) * count == math.inf:
        return ops.lerp(float(low), float(high), steps / count)
    # Dividing last keeps an edge exact where it is a whole number.
    return where(steps < count, steps * float(high - low) / count + float(low), float(high))


def _bins_of(values: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
    """The bin of each value, and whether it is in one. The last bin holds both its edges."""
    found = insertion_points(along(edges, 0, 1, -1)[None], flat(values)[None], True)
    return view.reshape(found, values._shape), (values >= edges[0]) & (values <= edges[-1])


@api(method=True, owns_errors=True)
def histogram(
    input: Tensor,
    bins: int = 100,
    min: float = 0.0,
    max: float = 0.0,
    weight: Tensor | None = None,
    density: bool = False,
    name: str | None = None,
) -> Tensor:
    """Counts in equal bins from `min` to `max` or, if those are equal, across the data.

    With `weight` it sums weights, and with `density` it integrates to 1. Both give float32.
    """
    edges = _edges("histogram", input, bins, min, max, bool(min == max))
    values, count = cast(input.detach(), float64), edges._numel - 1
    # In the input's precision, so that a float32 0.1 lies on the edge 0.1 and not beside it.
    rounded = cast(cast(edges, input.dtype), float64) if input.dtype is float32 else edges
    found, inside = _bins_of(values, rounded)
    bin_of = where(inside, found, count)
    totals = along(_tally("histogram", bin_of, count + 1, weight, "weight"), 0, 0, count)
    if density:
        totals = cast(totals, float64) / (reduction.sum(totals, None, False) * (edges[1] - edges[0]))
    return totals if totals.dtype is int64 else cast(totals, float32)


@api(method=True, owns_errors=True)
def histogram_bin_edges(
    input: Tensor, bins: int = 100, min: float = 0.0, max: float = 0.0, name: str | None = None
) -> Tensor:
    """`bins + 1` edges from `min` to `max` or, if both are 0, across the data, in the default dtype."""
    return cast(_edges("histogram_bin_edges", input, bins, min, max, bool(min == max == 0)), default_dtype())


def _edges_of(values: Tensor, bins: object, bounds: Sequence[float] | None) -> Tensor:
    op = "histogramdd"
    if isinstance(bins, int | np.integer):
        low, high = bounds or (0, 0)
        return cast(_edges(op, values, int(bins), low, high, bounds is None), values.dtype)
    edges = from_data(bins, values.dtype, values._device)
    if edges.ndim != 1 or edges._numel < 2:
        raise InvalidArgumentError(
            f"{op}: edges must be a vector of two or more, but they are {edges.shape}."
        )
    return checked(edges, ~(edges[:-1] <= edges[1:]), f"{op}: the edges in bins must ascend.")


@api(method=True, owns_errors=True)
def histogramdd(
    x: Tensor,
    bins: int | Sequence[int | Tensor] = 10,
    ranges: Sequence[float] | None = None,
    density: bool = False,
    weights: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, list[Tensor]]:
    """The histogram of points whose coordinates are the last axis of x, and the edges of each of its axes.

    `bins` is one count, or a count or the edges for each coordinate. `ranges` is low, high, low, high and so
    on, and spans the data by default.
    """
    x = floating(x, "histogramdd").detach()
    rank = x._shape[-1] if x.ndim > 1 else 0
    listed = bins if isinstance(bins, list | tuple) else [bins] * min(rank, 64)
    if not 0 < rank == len(listed) or (ranges is not None and len(ranges) != 2 * rank):
        raise InvalidArgumentError(
            "histogramdd: x must have two axes or more, and for each coordinate bins one entry and ranges "
            f"two, but x is {x.shape}."
        )
    edges = [
        _edges_of(x[..., axis], one, None if ranges is None else tuple(ranges[2 * axis : 2 * axis + 2]))
        for axis, one in enumerate(listed)
    ]
    shape = parse_shape([one._numel - 1 for one in edges], "histogramdd", "bins")
    cells: Any = 0
    inside: Any = True
    volumes: Any = 1
    for axis, one in enumerate(edges):
        found, fits = _bins_of(x[..., axis], one)
        cells, inside = cells * shape[axis] + found, inside & fits
        volumes = (
            volumes * view.reshape(widen(one[1:] - one[:-1]), (-1, *(1,) * (rank - axis - 1)))
            if density
            else 1
        )
    count = math.prod(shape)
    totals = view.reshape(
        _tally("histogramdd", where(inside, cells, count), count + 1, weights, "weights")[:-1], shape
    )
    if density:
        totals = cast(totals, float64) / reduction.sum(totals, None, False) / volumes
    return cast(totals, x.dtype), edges


_lazy.finish_module(__name__)
