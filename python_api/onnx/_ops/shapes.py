"""Ops that read a shape, make a tensor of one, or lay elements out anew."""

import math
from typing import Literal

import numpy as np

from dygrad._binding.operands import in_dtype
from dygrad._capture.known import Known, as_tensor, is_fixed, numbers_of, stored
from dygrad.kernels.core.dtype import DType, float32, float64, int64
from dygrad.kernels.core.layout import broadcast_shapes
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.tracing import larger, smaller
from dygrad.kernels.dispatch.interop import from_numpy
from dygrad.kernels.ops import copy, math as ops, view
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.view import broadcast, reshape, subscript
from dygrad.onnx._ops.common import at, axes_of, axis_of, counting, filled, require
from dygrad.onnx._ops.table import Metadata, Number, Numbers, Static, Unconverted, maps


@maps("Constant")
def constant(
    *,
    value: Tensor | Known | None = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> Tensor | Known:
    options = value, value_float, value_floats, value_int, value_ints
    given = [option for option in options if option is not None]
    require(len(given) == 1, "it must have exactly one value")
    if value is not None:
        return value
    return stored(from_numpy(np.array(given[0], "int64" if options[1:3] == (None, None) else "float32")))


@maps("Shape")
def shape_of(x: Metadata, *, start: int = 0, end: int | None = None) -> Known:
    sizes = x.shape[start:end]
    return Known([len(sizes)], int64, sizes)


@maps("Size")
def size_of(x: Metadata) -> Known:
    return Known([], int64, [math.prod(x.shape)])


@maps("ConstantOfShape")
def constant_of_shape(shape: Numbers, *, value: Known | None = None) -> Tensor:
    if value is None:
        return filled(shape, 0.0, float32)
    require(math.prod(value.shape) == 1, "value must have one element")
    return filled(shape, value.items()[0], value.dtype)


@maps("Range")
def evenly_spaced(start: Static, limit: Number, delta: Number, *, stash_type: Literal[1] = 1) -> Tensor:
    dtype, (first,) = start.dtype, numbers_of(start)
    require(delta != 0, "delta must not be 0")
    if dtype.is_integer:
        count = limit - first if is_fixed(delta) and delta == 1 else -((first - limit) // delta)
    else:
        count = math.ceil((limit - first) / delta)
    steps = counting(larger(count, 0), 0, int64 if dtype.is_integer else float64)
    is_plain = is_fixed(first) and is_fixed(delta) and (first, delta) == (0, 1)
    return in_dtype(steps if is_plain else steps * delta + first, dtype)


@maps("EyeLike")
def eye_like(x: Metadata, *, dtype: DType | None = None, k: int = 0) -> Tensor:
    require(len(x.shape) == 2, "the input must be a matrix")
    return in_dtype(counting(x.shape[0], 1) + k == counting(x.shape[1]), dtype or x.dtype)


@maps("Trilu")
def triangle(x: Tensor, k: Tensor | int = 0, *, upper: int = 1) -> Tensor:
    require(x.ndim >= 2, "the input must have at least 2 axes")
    offsets = counting(x.shape[-1]) - counting(x.shape[-2], 1)
    return where(offsets >= k if upper else offsets <= k, x, False)


@maps("OneHot")
def one_hot(indices: Tensor, depth: Number, values: Tensor, *, axis: int = -1) -> Tensor:
    axis, depth = axis_of(axis, indices.ndim + 1), math.floor(depth)
    require(values.shape == [2], "values must hold two elements")
    indices = at(in_dtype(indices, int64), axis, None)
    hits = where(indices < 0, indices + depth, indices) == counting(depth, indices.ndim - axis - 1)
    return where(hits, at(values, 0, 1), at(values, 0, 0))


@maps("Reshape")
def reshaped(x: Tensor, shape: Numbers, *, allowzero: int = 0) -> Tensor:
    for axis, (size, old) in enumerate(zip(shape, () if allowzero else x.shape)):
        if is_fixed(size):
            shape[axis] = size or old
        else:  # The same, without a branch.
            shape[axis] = size + old * larger(1 - abs(size), 0)
    return reshape(x, tuple(shape))


@maps("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    axis = axis if axis == x.ndim else axis_of(axis, x.ndim)
    return reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@maps("Squeeze")
def squeeze(x: Tensor, axes: Numbers | None = None) -> Tensor:
    dropped = axes_of(axes, x.ndim) if axes else [axis for axis, size in enumerate(x.shape) if size == 1]
    require(all(x.shape[axis] == 1 for axis in dropped), f"the axes {dropped} must have size 1")
    return reshape(x, tuple(size for axis, size in enumerate(x.shape) if axis not in dropped))


@maps("Unsqueeze")
def unsqueeze(x: Tensor, axes: Numbers) -> Tensor:
    shape = x.shape
    for axis in sorted(axes_of(axes, x.ndim + len(axes))):
        shape.insert(axis, 1)
    return reshape(x, tuple(shape))


@maps("Transpose")
def transpose(x: Tensor, *, perm: list[int] | None = None) -> Tensor:
    return view.transpose(x, tuple(reversed(range(x.ndim)) if perm is None else perm))


@maps("Expand")
def expand(x: Tensor, shape: Numbers) -> Tensor:
    return broadcast(x, broadcast_shapes("Expand", tuple(x.shape), tuple(shape)))


@maps("Tile")
def tile(x: Tensor, repeats: Numbers) -> Tensor:
    require(len(repeats) == x.ndim, f"repeats must hold {x.ndim} numbers, one for each axis")
    for axis, times in enumerate(repeats):
        if not (is_fixed(times) and times == 1):
            before, (size, *after) = x.shape[:axis], x.shape[axis:]
            copies = broadcast(at(x, axis, None), (*before, times, size, *after))
            x = reshape(copies, (*before, times * size, *after))
    return x


@maps("Concat")
def concat(*xs: Tensor, axis: int) -> Tensor:
    return copy.concat(*xs, axis_of(axis, xs[0].ndim))


def pieces(x: Tensor, sizes: list[int], axis: int) -> list[Tensor]:
    fits = all(size >= 0 for size in sizes) and sum(sizes) == x.shape[axis]
    require(fits, f"the pieces must add up to the size of axis {axis}")
    start, found = 0, []
    for size in sizes:
        found.append(at(x, axis, slice(start, start + size)))
        start = start + size
    return found


@maps("Split")
def split_up(
    x: Tensor, split: Numbers | None = None, *, axis: int = 0, num_outputs: int | None = None, outputs: int
) -> tuple[Tensor, ...]:
    axis = axis_of(axis, x.ndim)
    require(num_outputs in (None, outputs), f"num_outputs must be the number of outputs, {outputs}")
    if split:
        require(len(split) == outputs, f"split must hold {outputs} sizes, one for each output")
        return tuple(pieces(x, split, axis))
    size = x.shape[axis]
    require(num_outputs or size % outputs == 0, f"axis {axis} must divide into {outputs} equal pieces")
    step = (size + (outputs - 1)) // outputs
    return tuple(at(x, axis, slice(step * i, step * (i + 1))) for i in range(outputs))


@maps("Slice")
def sliced(
    x: Tensor, starts: Numbers, ends: Numbers, axes: Numbers | None = None, steps: Numbers | None = None
) -> Tensor:
    axes = axes_of(range(len(starts)) if axes is None else axes, x.ndim)
    steps = [1] * len(axes) if steps is None else steps
    require(len(starts) == len(ends) == len(axes) == len(steps), "its lists must have one length")
    key = [slice(None)] * x.ndim
    for axis, start, end, step in zip(axes, starts, ends, steps):
        if step < 0 and not (is_fixed(start) and start >= -1):
            start = larger(start, -x.shape[axis])  # Python would find nothing before the first element.
        key[axis] = slice(start, None if is_fixed(end) and end >= 2**62 and step > 0 else end, step)
    return subscript(x, tuple(key))


def _bordered(x: Tensor, axis: int, before: int, after: int, mode: str, value: Tensor) -> Tensor:
    size = x.shape[axis]
    if mode == "constant":
        first, last = (broadcast(value, (*x.shape[:axis], n, *x.shape[axis + 1 :])) for n in (before, after))
        return copy.concat(first, x, last, axis)
    sources = counting(size + before + after) - before
    if mode == "edge":
        sources = ops.clip(sources, 0, size - 1)
    elif mode == "wrap":
        sources = ops.remainder(sources, size)
    else:
        sources = size - 1 - ops.abs(ops.remainder(sources, larger(2 * size - 2, 1)) - (size - 1))
    return take(x, sources, axis)


@maps("Pad")
def pad(
    x: Tensor,
    pads: Numbers,
    constant_value: Unconverted = None,
    axes: Numbers | None = None,
    *,
    mode: Literal["constant", "edge", "reflect", "wrap"] = "constant",
    value: float = 0.0,
) -> Tensor:
    axes = axes_of(range(x.ndim) if axes is None else axes, x.ndim)
    require(len(pads) == 2 * len(axes), f"pads must hold {2 * len(axes)} numbers")
    fill = Known([], x.dtype, [value]) if constant_value is None else constant_value
    borders = {}
    for axis, *pair in zip(axes, pads, pads[len(axes) :]):
        if not all(is_fixed(amount) and amount >= 0 for amount in pair):
            (before, after), size = pair, x.shape[axis]
            total = size + before + after
            require(total >= 0, f"pads must not cut more than all of axis {axis}")
            x = at(x, axis, slice(larger(-before, 0), larger(size + smaller(after, 0), 0)))
            before = smaller(larger(before, 0), total)
            pair = [before, total - before - x.shape[axis]]
        if not all(is_fixed(amount) and amount == 0 for amount in pair):
            borders[axis] = pair
    if borders and mode == "constant" and type(fill) is Known and fill.is_constant and fill.items() == [0]:
        shape, key = x.shape, [slice(None)] * x.ndim
        for axis, (before, after) in borders.items():
            key[axis], shape[axis] = slice(before, before + shape[axis]), shape[axis] + before + after
        return copy.embed(x, tuple(shape), tuple(key))
    for axis, (before, after) in borders.items():
        x = _bordered(x, axis, before, after, mode, reshape(as_tensor(fill), ()))
    return x


@maps("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    require(x.ndim == 4 and blocksize > 0, "the input must have 4 axes, and blocksize must be positive")
    (n, depth, h, w), b = x.shape, blocksize
    c = depth // (b * b)
    if mode == "DCR":
        blocks = view.transpose(reshape(x, (n, b, b, c, h, w)), (0, 3, 4, 1, 5, 2))
    else:
        blocks = view.transpose(reshape(x, (n, c, b, b, h, w)), (0, 1, 4, 2, 5, 3))
    return reshape(blocks, (n, c, h * b, w * b))


@maps("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    require(x.ndim == 4 and blocksize > 0, "the input must have 4 axes, and blocksize must be positive")
    (n, c, h, w), b = x.shape, blocksize
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    blocks = view.transpose(reshape(x, (n, c, h // b, b, w // b, b)), order)
    return reshape(blocks, (n, c * b * b, h // b, w // b))
