"""Launches reductions, on any strides."""

import math
from functools import lru_cache, partial
from typing import NamedTuple

from dygrad.kernels.core.dtype import DType, complex128
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import Kernel, by_dtype
from dygrad.kernels.cuda.elementwise.chain import Packed
from dygrad.kernels.cuda.elementwise.elementwise import copy
from dygrad.kernels.cuda.libraries.card import address
from dygrad.kernels.cuda.runtime.backend import KIND, backend_of, scratch
from dygrad.kernels.cuda.runtime.layouts import Axis, merged_axes, pack, quad_teams, words
from dygrad.kernels.cuda.runtime.replay import Launcher
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.ops._normalization import computed_in

# A line is cut into parts until about this many threads are busy, but a thread keeps at least LEAST_SHARE
# quads. It never adds more than MOST_SHARE, which bounds the rounding error.
BUSY_THREADS, LEAST_SHARE, MOST_SHARE = 1 << 18, 8, 2048


class _Plan(NamedTuple):
    threads: int
    arguments: tuple[bytes | int, ...]
    parts: int


def _walk(axes: list[Axis], in_quads: bool) -> tuple[int, bytes]:
    """The number of steps, and the layout with the three operands of reduction.cu."""
    walk: list[Axis] = []
    number = 1
    for size, (stride,) in axes:
        walk.append((-(-size // 4), (0, 4, 4)) if in_quads and not walk else (size, (stride, 0, number)))
        number *= size
    return math.prod([size for size, _ in walk]), pack(walk)


@lru_cache(maxsize=4096)
def _plan(shape: Shape, strides: Shape, axes: Shape, may_split: bool) -> _Plan:
    others = [axis for axis in range(len(shape)) if axis not in axes]
    in_memory_order = sorted(axes, key=lambda axis: -abs(strides[axis]))
    kept, reduced = (
        merged_axes([shape[axis] for axis in group], [strides[axis] for axis in group])
        for group in (others, in_memory_order)
    )
    (width, (step,)), (length, (stride,)) = kept[0], reduced[0]
    across = width > 1 and (length == 1 or abs(step) < abs(stride))
    (lines, kept_walk), (quads, reduced_walk) = _walk(kept, across), _walk(reduced, not across)
    teams = quad_teams(quads, -(-width // 4) if across else 1)
    share = quads // teams.size
    parts = max(min(BUSY_THREADS // (lines * teams.size), share // LEAST_SHARE), -(-share // MOST_SHARE), 1)
    parts, outputs = parts if may_split else 1, math.prod([size for size, _ in kept])
    axis = words(True, width, step) if across else words(False, length, stride)
    arguments = kept_walk, reduced_walk, axis, words(*teams), lines, quads, outputs, parts
    return _Plan(teams.threads(lines * parts), arguments, parts)


def _reduce(
    chosen: Kernel, out: Tensor, x: Tensor, axes: Shape, divisor: int = 1, chain: Packed | None = None
) -> None:
    """With a `chain` that computes its elements, x gives only the layout."""
    if not out._numel:
        return
    launch, plan = backend_of(out).launch, _plan(x._shape, x._strides, axes, True)
    first = chain.kernel(chosen.file, chosen.name.replace(">", ", Computed<{}>>")) if chain else chosen
    source = chain.argument if chain else address(x)
    if plan.parts == 1:
        launch(first, plan.threads, *plan.arguments, source, 0, address(out), 0, divisor)
        return
    partials = scratch(out, complex128, plan.parts, out._numel)  # room for the largest state
    launch(first, plan.threads, *plan.arguments, source, 0, 0, address(partials), divisor)
    plan = _plan(partials._shape, partials._strides, (0,), False)
    launch(chosen, plan.threads, *plan.arguments, 0, address(partials), address(out), 0, divisor)


def _kernels(op: str, reduction: str) -> dict[DType, Kernel]:
    real = [dtype for dtype in OPS[op].dtypes if not dtype.is_complex]
    return by_dtype("reduce/reduction.cu", f"reduce<{reduction}, {{}}>", real)


def _over_axes(
    chosen: Kernel, out: Tensor, x: Tensor, axes: Shape, keepdim: bool, chain: Packed | None = None
) -> None:
    _reduce(chosen, out, x, axes, 1, chain)


def _mean(
    chosen: Kernel, out: Tensor, x: Tensor, axes: Shape, keepdim: bool, chain: Packed | None = None
) -> None:
    _reduce(chosen, out, x, axes, math.prod([x._shape[axis] for axis in axes]), chain)


def _position(
    chosen: Kernel, out: Tensor, x: Tensor, axis: int, keepdim: bool, chain: Packed | None = None
) -> None:
    _reduce(chosen, out, x, (int(axis) % x.ndim,) if x.ndim else (), 1, chain)


_SUMS = _kernels("sum", "Sum")


def sum_into(out: Tensor, x: Tensor, axes: Shape) -> None:
    _reduce(_SUMS[x.dtype], out, x, axes)


def partial_sums(out: Tensor, parts: int) -> Tensor:
    """Room for the `parts` unrounded terms of each element of `out`, which `add_parts` then fills."""
    wide = computed_in(out.dtype)
    return out if parts == 1 and out.dtype is wide else scratch(out, wide, parts, out._numel)


def add_parts(out: Tensor, partials: Tensor) -> None:
    if partials is not out:
        total = out if out.dtype is partials.dtype else scratch(out, partials.dtype, *out._shape)
        sum_into(total, partials, (0,))
        if total is not out:
            copy(out, total)


for _op, _reduction, _launcher in (
    ("sum", "Sum", _over_axes),
    ("mean", "Sum", _mean),
    ("prod", "Prod", _over_axes),
    ("max", "Max", _over_axes),
    ("min", "Min", _over_axes),
    ("argmax", "ArgMax", _position),
    ("argmin", "ArgMin", _position),
):
    for _dtype, _kernel in _kernels(_op, _reduction).items():
        _consumer = Launcher(partial(_launcher, _kernel))
        _consumer.takes_chains = True
        OPS[_op].register(KIND, [_dtype], _consumer)
