"""Turns each op's arguments into launches."""

from __future__ import annotations

import ctypes
import struct
from math import prod

from dygrad.device.plugin import Array
from dygrad_opencl.layout import Sizes, broadcast_strides, dense_strides, inner_walk, walk, without
from dygrad_opencl.runtime import DTYPES, INDEX_OPS, Runtime, number

_CODES = {name: number(code) for code, name in enumerate(DTYPES)}
_REDUCED_AT_ONCE = 64
_TILE = 4


def _compute_type(dtype: str) -> str:
    return {"float32": "float", "float64": "double"}.get(dtype, "long")


def _constant(value: float, compute_type: str) -> bytes:
    if compute_type == "long":
        return struct.pack("Q", int(value) % 2**64)
    if compute_type == "double":
        return struct.pack("d", value)
    return bytes(ctypes.c_float(value))  # Unlike struct, it overflows to infinity.


def _walk_over(shape: Sizes, *operands: Array | float) -> bytes:
    """For operands that already have the shape. A number stays in one place."""
    strides = tuple(x.strides if isinstance(x, Array) else (0,) * len(shape) for x in operands)
    return walk(shape, strides, [x.offset if isinstance(x, Array) else 0 for x in operands])


def elementwise(code: int, dtype: str, runtime: Runtime, out: Array, *operands: Array | float) -> None:
    kind = _compute_type(dtype)
    args = [number(code), _CODES[dtype], _walk_over(out.shape, out, *operands), out.buffer, _CODES[out.dtype]]
    for operand in (*operands, 0, 0)[:3]:
        if isinstance(operand, Array):
            args += [operand.buffer, _constant(0, kind)]
        else:
            args += [None, _constant(operand, kind)]
    runtime.launch(kind, "map", prod(out.shape), *args)


def copy(runtime: Runtime, out: Array, source: Array | float) -> None:
    widest = "double" if runtime.has_float64 else "float"
    whole, real = _constant(0, "long"), _constant(0, widest)
    if isinstance(source, Array):
        buffer, dtype = source.buffer, source.dtype
    elif isinstance(source, float):
        buffer, dtype, real = None, "float64", _constant(source, widest)
    else:
        buffer, dtype, whole = None, "int64", _constant(source, "long")
    args = (
        _walk_over(out.shape, out, source),
        out.buffer,
        _CODES[out.dtype],
        buffer,
        _CODES[dtype],
        whole,
        real,
    )
    runtime.launch(None, "copy", prod(out.shape), *args)


def arange(runtime: Runtime, out: Array, count: int, dtype: str, device: str) -> None:
    runtime.launch(None, "arange", out.shape[0], out.buffer, _CODES[out.dtype])


def random_words(runtime: Runtime, out: Array, shape: Sizes, seed: int, stream: int, device: str) -> None:
    count = prod(out.shape)
    key = _constant(seed, "long"), _constant(stream, "long")
    runtime.launch(None, "random_words", -(-count // 4), out.buffer, number(count), *key)


def _index_check(op: str, index: Array, size: int) -> tuple[object, ...]:
    arrays = _walk_over(index.shape, index), index.buffer, _CODES[index.dtype]
    return prod(index.shape), *arrays, number(size), number(INDEX_OPS.index(op))


def take(runtime: Runtime, out: Array, x: Array, index: Array, axis: int) -> None:
    x_strides = x.strides[:axis] + (0,) * len(index.shape) + x.strides[axis + 1 :]
    index_strides = (0,) * axis + index.strides + (0,) * (len(x.shape) - axis - 1)
    places = walk(out.shape, (out.strides, x_strides, index_strides), (0, x.offset, index.offset))
    args = places, out.buffer, x.buffer, number(x.itemsize), index.buffer, _CODES[index.dtype]
    work = None, "take", prod(out.shape), *args, number(x.shape[axis]), number(x.strides[axis])
    runtime.checked_launch(_index_check("take", index, x.shape[axis]), work)


def _update(
    op: str, kind: str | None, runtime: Runtime, out: Array, index: Array, values: Array, axis: int
) -> None:
    """One item for each position across the axis. It takes the indices in order, so no atomics are needed."""
    shape, rank = without(out.shape, axis), len(index.shape)
    strides = without(out.strides, axis), without(values.strides, axis, rank), (0,) * len(shape)
    places = walk(shape, strides, (out.offset, values.offset, index.offset))
    along = inner_walk(index.shape, index.strides, values.strides[axis : axis + rank])
    element = _CODES[out.dtype] if kind else number(out.itemsize)
    args = places, along, number(prod(index.shape)), out.buffer, values.buffer, element, index.buffer
    axis_layout = number(out.shape[axis]), number(out.strides[axis])
    work = kind, op, prod(shape), *args, _CODES[index.dtype], *axis_layout
    runtime.checked_launch(_index_check(op, index, out.shape[axis]), work)


def index_add(runtime: Runtime, out: Array, x: Array, index: Array, values: Array, axis: int) -> None:
    _update("index_add", _compute_type(out.dtype), runtime, out, index, values, axis)


def index_put(runtime: Runtime, out: Array, x: Array, index: Array, values: Array, axis: int) -> None:
    _update("index_put", None, runtime, out, index, values, axis)


def reduce(is_max: bool, runtime: Runtime, out: Array, x: Array, axes: Sizes, keepdim: bool) -> None:
    """Each pass shortens the lines 64 times, which keeps long sums accurate and spreads the work."""
    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    lines, length = prod(out.shape), prod(x.shape[axis] for axis in axes)
    places = walk(
        tuple(x.shape[axis] for axis in kept), (tuple(x.strides[axis] for axis in kept),), [x.offset]
    )
    along = inner_walk(tuple(x.shape[axis] for axis in axes), tuple(x.strides[axis] for axis in axes))
    source, dtype = x.buffer, x.dtype
    while lines:
        parts = max(-(-length // _REDUCED_AT_ONCE), 1)
        target = out.buffer if parts == 1 else runtime.allocate(lines * parts * out.itemsize)
        args = places, along, number(length), number(parts), target, _CODES[out.dtype], source, _CODES[dtype]
        runtime.launch(_compute_type(x.dtype), "reduce", lines * parts, number(is_max), *args)
        if parts == 1:
            break
        places, along = walk((lines,), ((parts,),)), inner_walk((parts,), (1,))
        source, dtype, length = target, out.dtype, parts


def _lines(x: Array, axis: int) -> tuple[int, bytes, bytes, bytes]:
    """The number of lines along an axis, the walk over their starts, their length and their stride."""
    shape, strides = x.shape or (1,), x.strides or (0,)
    across = without(shape, axis)
    starts = walk(across, (without(dense_strides(shape), axis), without(strides, axis)), (0, x.offset))
    return prod(across), starts, number(shape[axis]), number(strides[axis])


def argmax(runtime: Runtime, out: Array, x: Array, axis: int, keepdim: bool) -> None:
    runtime.launch(_compute_type(x.dtype), "argmax", *_lines(x, axis), out.buffer, x.buffer, _CODES[x.dtype])


def cumsum(runtime: Runtime, out: Array, x: Array, axis: int) -> None:
    out_stride = number(prod(x.shape[axis + 1 :]))
    runtime.launch(_compute_type(x.dtype), "cumsum", *_lines(x, axis), out.buffer, out_stride, x.buffer)


def matmul(
    runtime: Runtime,
    out: Array,
    x: Array,
    y: Array,
    addend: Array | None,
    transpose_x: bool,
    transpose_y: bool,
    alpha: float,
    beta: float,
) -> None:
    kind, batch, (rows, columns) = _compute_type(out.dtype), out.shape[:-2], out.shape[-2:]
    arrays = (out, x, y, addend or out)
    strides = [broadcast_strides(array.shape, array.strides, len(out.shape)) for array in arrays]
    places = walk(batch, tuple(each[:-2] for each in strides), [array.offset for array in arrays])
    x_steps, y_steps = (
        strides[1][-2:][:: -1 if transpose_x else 1],
        strides[2][-2:][:: -1 if transpose_y else 1],
    )
    depth = x.shape[-2 if transpose_x else -1]
    sizes = struct.pack("9q", rows, columns, depth, *x_steps, *y_steps, *strides[3][-2:])
    buffers = out.buffer, x.buffer, y.buffer, addend.buffer if addend and beta else None
    tiles = prod(batch) * -(-rows // _TILE) * -(-columns // _TILE)
    scales = _constant(alpha, kind), _constant(beta, kind)
    runtime.launch(kind, "matmul", tiles, places, sizes, *buffers, _CODES[out.dtype], *scales)
