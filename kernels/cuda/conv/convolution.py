"""Launches convolution and its transpose."""

import math
from functools import lru_cache, partial
from typing import Any, NamedTuple

from dygrad.kernels.core.dtype import FLOATS, DType
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import Kernel, by_dtype
from dygrad.kernels.cuda.composite import run_composite
from dygrad.kernels.cuda.conv.windows import Windows, plan_windows
from dygrad.kernels.cuda.elementwise.elementwise import dense, mixed
from dygrad.kernels.cuda.libraries.card import Argument, address
from dygrad.kernels.cuda.runtime.backend import KIND, backend_of
from dygrad.kernels.cuda.runtime.layouts import MAX_THREADS, SHORT_LIMIT, divisor, tiles, words
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.ops._axes import Shape

FILE = "conv/convolution.cu"
LEAST_TILED = 8  # outputs of a group: as many as one warp of a tile has

_TILED, _DIRECT = by_dtype(FILE, "conv_tiled<{}>", FLOATS), by_dtype(FILE, "conv_direct<{}>", FLOATS)


class Plan(NamedTuple):
    kernels: dict[DType, Kernel]
    threads: int
    arguments: tuple[Argument, ...]


class Filters(NamedTuple):
    batch: int
    groups: int
    inputs: int
    outputs: int
    input_step: int
    output_step: int


def geometry(
    x: Shape,
    out: Shape,
    window: Shape,
    transposed: bool,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    groups: int,
) -> tuple[Windows, Filters] | None:
    """None if a plane or a filter is too large for the kernels."""
    windows, groups = plan_windows(x[2:], out[2:], window, stride, padding, dilation, transposed), int(groups)
    inputs, outputs, taps = x[1] // groups, out[1] // groups, math.prod(window)
    if windows is None or inputs * taps >= SHORT_LIMIT:
        return None
    steps = (outputs * taps, taps) if transposed else (taps, inputs * taps)
    return windows, Filters(x[0], groups, inputs, outputs, *steps)


def _tiling(windows: Windows, filters: Filters) -> tuple[int, bytes]:
    """The number of tiles, and the Tiling of convolution.cu."""
    phases, outputs, axes = 1, 1, b""
    for axis in windows.axes:
        tap_step = axis.spacing // math.gcd(axis.spacing, axis.dilation)
        own = min(axis.spacing, axis.outputs)
        each, most = -(-axis.outputs // axis.spacing), -(-axis.taps // tap_step)
        phases, outputs = phases * own, outputs * each
        axes += words(tap_step, tap_step * axis.dilation // axis.spacing)
        axes += b"".join(map(divisor, (own, each, most, most - 1)))
    columns = filters.batch * outputs
    sizes = tiles(filters.outputs), tiles(columns), phases
    count = filters.groups * math.prod(sizes)
    return count, words(count, columns) + b"".join(map(divisor, (*sizes, outputs))) + axes


@lru_cache(maxsize=1024)
def _plan(*problem: Any) -> Plan | None:
    found = geometry(*problem)
    if found is None:
        return None
    windows, filters = found
    if filters.outputs >= LEAST_TILED:
        count, tiling = _tiling(windows, filters)
        return Plan(_TILED, count * MAX_THREADS, (windows.packed, words(*filters), tiling))
    channels = filters.groups * filters.outputs
    count = -(-filters.batch // 4) * channels * windows.outputs
    return Plan(
        _DIRECT, count, (windows.packed, words(*filters), divisor(channels), divisor(filters.outputs), count)
    )


def _convolve(op: str, out: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> None:
    if not out._numel:
        return
    plan = _plan(x._shape, out._shape, weight._shape[2:], op == "conv_transpose", *settings)
    if plan is None:
        run_composite(op, (out,), x, weight, bias, *settings)
        return
    x, weight = dense(x), dense(weight)
    operands = address(out), address(x), address(weight), mixed(bias, x.dtype)
    backend_of(out).launch(plan.kernels[x.dtype], plan.threads, *plan.arguments, *operands)


for _op in ("conv", "conv_transpose"):
    OPS[_op].register(KIND, FLOATS, partial(_convolve, _op))
