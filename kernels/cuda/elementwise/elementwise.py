"""Launches elementwise ops, copies, casts and fills, which all share one kernel template."""

import re
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from dygrad.kernels.core.dtype import ALL, NUMBERS, DType, bool_, float64, int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import C_TYPES, WORDS, Kernel, by_dtype, kernel
from dygrad.kernels.cuda.elementwise.chain import Function, joining_chains
from dygrad.kernels.cuda.libraries.card import address
from dygrad.kernels.cuda.runtime.backend import KIND, backend_of, scratch
from dygrad.kernels.cuda.runtime.layouts import broadcast_strides, merged_axes, pack, words
from dygrad.kernels.dispatch import scalar_c
from dygrad.kernels.dispatch.bodies import split_inputs
from dygrad.kernels.dispatch.elementwise import Elementwise
from dygrad.kernels.dispatch.interop import from_numpy
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.table import all_ops

FILE = "elementwise/elementwise.cu"


def _map_name(op: str, out: str, inputs: Sequence[str]) -> str:
    return f"map<{op}, {out}, {', '.join(f'Input<{i}, {name}>' for i, name in enumerate(inputs, 1))}>"


@lru_cache(maxsize=4096)
def _plan(shape: Shape, out_strides: Shape, *operands: tuple[Shape, Shape]) -> tuple[bytes, int]:
    """The layout, in the order of the output's memory, and its number of quads."""
    strides = [out_strides, *[broadcast_strides(*operand, len(shape)) for operand in operands]]
    order = sorted(range(len(shape)), key=lambda axis: -abs(out_strides[axis]))
    axes = merged_axes(
        [shape[axis] for axis in order], *[[steps[axis] for axis in order] for steps in strides]
    )
    quads = (axes[0][0] + 3) // 4
    for size, _ in axes[1:]:
        quads *= size
    return pack(axes), quads


def _map(chosen: Kernel, number_types: Sequence[type], out: Tensor, *operands: Any) -> None:
    if not out._numel:
        return
    layouts, pointers, numbers = [], [], []
    for operand, number_type in zip(operands, number_types):
        is_tensor = isinstance(operand, Tensor)
        layouts.append((operand._shape, operand._strides) if is_tensor else ((), ()))
        pointers.append(address(operand) if is_tensor else 0)
        numbers.append(number_type(0 if is_tensor else operand))
    layout, quads = _plan(out._shape, out._strides, *layouts)
    backend_of(out).launch(chosen, quads, layout, quads, address(out), *pointers, *numbers)


def _number_type(dtype: DType) -> type:
    return float if dtype.is_floating_point else int


def _definitions(op: Elementwise, dtype: DType, name: str) -> list[str]:
    body = scalar_c.function(op, dtype, scalar_c.CUDA, "apply")
    return [scalar_c.prelude(dtype, scalar_c.CUDA), f"struct {name} {{\nstatic {body}}};"]


def function_of(op: Any, dtype: DType) -> Function:
    inputs = [bool_ if is_mask else dtype for _, is_mask in split_inputs(op.operands)]
    name = f"op_{op.name}_{dtype.name}"
    return Function(name, tuple(inputs), partial(_definitions, op, dtype, name))


def register_elementwise(op: Elementwise) -> None:
    # Beside its memory, a card's arithmetic is so quick that only the calls in a body count.
    cost = 1 + 3 * len(re.findall(r"\w\(", op.body))
    for dtype in op.dtypes:
        if dtype.is_complex:
            continue
        functor, inputs, _ = function = function_of(op, dtype)
        name = _map_name(functor, C_TYPES[(op.result or dtype).name], [C_TYPES[each.name] for each in inputs])
        chosen = kernel(FILE, name, function.definitions)
        launcher = partial(_map, chosen, [_number_type(each) for each in inputs])
        op.register(KIND, [dtype], joining_chains(launcher, function, cost))


def _copy_kernel(target: DType, source: DType) -> tuple[Kernel, list[type]]:
    if target is source:
        word = WORDS[target.itemsize]
        return kernel(FILE, _map_name("Copy", word, [word])), [int]
    name = _map_name("Copy", C_TYPES[target.name], [C_TYPES[source.name]])
    return kernel(FILE, name), [_number_type(source)]


_COPIES = {(target, source): _copy_kernel(target, source) for target in ALL for source in ALL}
_FILL_FLOAT64: tuple[Kernel, list[type]] = kernel(FILE, _map_name("Copy", "double", ["double"])), [float]
_ARANGE = by_dtype(FILE, "arange<{}>", NUMBERS)


def copy(out: Tensor, source: Tensor | complex) -> None:
    """Broadcasts and casts a tensor or a number."""
    if type(source) is complex:
        source = from_numpy(np.array(source), None, out._device)
    if isinstance(source, Tensor):
        chosen = _COPIES[out.dtype, source.dtype]
    elif type(source) is float:
        chosen = _FILL_FLOAT64 if out.dtype is float64 else _COPIES[out.dtype, float64]
    else:
        chosen = _COPIES[out.dtype, int64]
    _map(*chosen, out, source)


def dense(x: Tensor) -> Tensor:
    """`x` if it is contiguous, or else a copy that neither autograd nor a mode sees."""
    if x.is_contiguous():
        return x
    out = scratch(x, x.dtype, *x._shape)
    copy(out, x)
    return out


def mixed(x: Tensor | None, dtype: DType) -> bytes:
    """The Mixed of operands.cuh, for a kernel of `dtype`. `x` is a vector, or is contiguous."""
    if x is None:
        return words(0, 0, 0)
    return words(address(x), x.dtype is not dtype, x._strides[0] if x.ndim == 1 else 1)


def _arange(out: Tensor, *_: object) -> None:
    backend_of(out).launch(_ARANGE[out.dtype], out._numel, address(out), out._numel)


for _op in all_ops().values():
    if isinstance(_op, Elementwise):
        register_elementwise(_op)
OPS["copy"].register(KIND, ALL, joining_chains(copy, Function("Copy"), 1))
OPS["arange"].register(KIND, NUMBERS, _arange)
