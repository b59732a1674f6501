"""Launches pooling."""

import struct
from typing import Any

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import by_dtype
from dygrad.kernels.cuda.composite import run_composite
from dygrad.kernels.cuda.conv.windows import Windows, plan_windows
from dygrad.kernels.cuda.elementwise.elementwise import dense
from dygrad.kernels.cuda.libraries.card import address
from dygrad.kernels.cuda.runtime.backend import KIND, backend_of
from dygrad.kernels.cuda.runtime.layouts import divisor, words
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.ops._axes import Shape

MOST_TAPS = 1024  # for one thread. The composite gives a larger window to a team.

_MAX = by_dtype("conv/pooling.cu", "max_pool<{}>", FLOATS)
_AVERAGE = by_dtype("conv/pooling.cu", "avg_pool<{}>", FLOATS)


def pooling_windows(
    x: Shape, out: Shape, settings: tuple[Any, ...], transposed: bool = False
) -> Windows | None:
    windows = plan_windows(x[2:], out[2:], *settings[:4], transposed)
    return windows if windows is not None and windows.taps <= MOST_TAPS else None


def pack_averaging(windows: Windows, settings: tuple[Any, ...]) -> bytes:
    _, _, padding, _, _, exclusive, given = settings
    packed, afters = struct.pack("d", given), (0, 0, *padding[len(padding) // 2 :])[-3:]
    for axis, after in zip(windows.axes, afters, strict=True):
        low, high = (0, axis.size) if exclusive else (axis.origin, axis.size + int(after))
        packed += words(low, min(high, axis.farthest() + axis.origin)) + divisor(axis.dilation)
    return packed


def _max_pool(out: Tensor, positions: Tensor, x: Tensor, *settings: Any) -> None:
    windows = pooling_windows(x._shape, out._shape, settings)
    if windows is None:
        run_composite("max_pool", (out, positions), x, *settings)
        return
    x, count = dense(x), out._numel
    backend_of(x).launch(_MAX[x.dtype], count, windows.packed, count, *map(address, (out, positions, x)))


def _avg_pool(out: Tensor, x: Tensor, *settings: Any) -> None:
    windows = pooling_windows(x._shape, out._shape, settings)
    if windows is None:
        run_composite("avg_pool", (out,), x, *settings)
        return
    x, count, averaging = dense(x), out._numel, pack_averaging(windows, settings)
    backend_of(x).launch(_AVERAGE[x.dtype], count, windows.packed, averaging, count, address(out), address(x))


OPS["max_pool"].register(KIND, FLOATS, _max_pool)
OPS["avg_pool"].register(KIND, FLOATS, _avg_pool)
