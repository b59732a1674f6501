"""Functions that move, drop or merge entries."""

import builtins
import math

from dygrad._binding.api import api
from dygrad._binding.arguments import Integers
from dygrad.kernels.core.dtype import DTypeLike, bool_, int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_axes, parse_axis, parse_ints, parse_shape
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import view
from dygrad.kernels.ops._axes import along, reduced_shape
from dygrad.kernels.ops.copy import full
from dygrad.kernels.ops.index import flat_nonzero, take
from dygrad.sparse._pattern import Pattern, unravel
from dygrad.sparse._tensor import SparseTensor, require_sparse


@api(owns_errors=True)
def transpose(x: Tensor, perm: Integers, name: str | None = None) -> Tensor:
    """x with its axes in the order `perm`. A dense axis that moves before a sparse one becomes sparse."""
    source = require_sparse(x, "transpose")
    order = [parse_axis(axis, source.ndim, "transpose") for axis in parse_ints(perm, "transpose", "perm")]
    if sorted(order) != list(range(source.ndim)):
        raise InvalidArgumentError(f"transpose: perm must name each of {source.ndim} axes once, not {order}.")
    depth = next(n for n in range(source._pattern.depth, source.ndim + 1) if max(order[:n]) < n)
    source = source._deepened(depth)
    own = source._pattern
    values = view.transpose(source._stored, (0, *(axis - depth + 1 for axis in order[depth:])))
    coordinates = [own.coordinates[axis] for axis in order[:depth]]
    shape = tuple(own.shape[axis] for axis in order)
    return source._moved(values, coordinates, shape, order[:depth] == sorted(order[:depth]))


@api(owns_errors=True)
def reshape(x: Tensor, shape: Integers, name: str | None = None) -> Tensor:
    """x with another shape, in which 0 keeps a size and -1 takes the rest."""
    source = require_sparse(x, "reshape")
    own, given = source._pattern, parse_ints(shape, "reshape", "shape")
    sizes = [own.shape[axis] if size == 0 and axis < source.ndim else size for axis, size in enumerate(given)]
    known = -math.prod(sizes)
    if sizes.count(-1) == 1 and known:
        sizes[sizes.index(-1)] = source.size // known
    if not sizes or min(sizes) < 0 or math.prod(sizes) != source.size:
        raise InvalidArgumentError(f"reshape: a sparse tensor of {source.shape} cannot become {list(given)}.")
    wanted = parse_shape(sizes, "reshape")
    # The dense axes stay dense if the new shape has a boundary where they begin.
    ends = range(len(wanted), 0, -1)
    split = (n for n in ends if (math.prod(wanted[:n]), n < len(wanted)) == (math.prod(own.sizes), True))
    depth = next(split, None) if own.dense_shape else None
    if depth is None:
        source, depth = source._deepened(source.ndim), len(wanted)
    values = view.reshape(source._stored, (source._pattern.count, *wanted[depth:]))
    return source._moved(values, unravel(source._pattern.positions, wanted[:depth]), wanted, True)


@api(owns_errors=True)
def slice(x: Tensor, axes: Integers, starts: Integers, ends: Integers, name: str | None = None) -> Tensor:
    """The part `starts[i]:ends[i]` of each axis `axes[i]`."""
    source = require_sparse(x, "slice")
    own, values = source._pattern, source._stored
    chosen = [parse_axis(axis, source.ndim, "slice") for axis in parse_ints(axes, "slice", "axes")]
    firsts, lasts = parse_ints(starts, "slice", "starts"), parse_ints(ends, "slice", "ends")
    if not len(set(chosen)) == len(chosen) == len(firsts) == len(lasts):
        raise InvalidArgumentError("slice: axes must be distinct, and each needs one start and one end.")
    shape, coordinates = list(own.shape), list(own.coordinates)
    inside: Tensor = full((own.count,), True, bool_, values._device)
    for axis, start, end in zip(chosen, firsts, lasts, strict=True):
        start, end, _ = builtins.slice(start, end).indices(shape[axis])
        shape[axis] = max(end - start, 0)
        if axis < own.depth:
            inside = inside & (coordinates[axis] >= start) & (coordinates[axis] < end)
            coordinates[axis] = coordinates[axis] - start
        else:
            values = along(values, axis - own.depth + 1, start, end)
    kept = flat_nonzero(inside)
    return source._moved(take(values, kept, 0), [take(c, kept, 0) for c in coordinates], tuple(shape), True)


@api(owns_errors=True)
def sum(
    x: Tensor,
    axis: Integers | None = None,
    dtype: DTypeLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
) -> Tensor:
    """The sum over some axes or all, as a sparse tensor.

    Summed axes stay, with size 1, where the layout needs them: one sparse axis for COO, and two for CSR.
    """
    source = require_sparse(x, "sum")
    source = source if dtype is None else require_sparse(source.astype(dtype), "sum")
    own, values = source._pattern, source._stored
    axes = (() if axis is None else parse_axes(axis, source.ndim, "sum")) or tuple(range(source.ndim))
    dropped = [] if keepdim else sorted(axes)
    while own.depth - len([one for one in dropped if one < own.depth]) < 1 + own.is_csr:
        dropped.pop(0)
    inner = [one - own.depth + 1 for one in axes if one >= own.depth]
    # The added axis gives a sum's dtype also where no dense axis is summed.
    values = values[..., None].sum([*inner, -1], keepdim=True)
    zeros = full((own.count,), 0, int64, values._device)
    coordinates = [zeros if one in axes else c for one, c in enumerate(own.coordinates) if one not in dropped]
    shape = reduced_shape(reduced_shape(own.shape, axes, True), dropped, False)
    values = view.reshape(values, (own.count, *shape[len(coordinates) :]))
    if len(axes) == source.ndim:  # one entry, also for an empty tensor, and a blocked sum
        values = values.sum(0, keepdim=True)
        coordinates = [full((1,), 0, int64, values._device)] * len(coordinates)
    total = SparseTensor(Pattern(coordinates, shape, own.index_dtype, own.is_csr), values)._coalesced()
    return total if dtype is None else total.astype(dtype)
