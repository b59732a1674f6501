"""Packs the geometry of sliding windows as windows.cuh reads it."""

import math
from functools import lru_cache
from typing import NamedTuple

from dygrad.kernels.cuda.runtime.layouts import SHORT_LIMIT, divisor, words
from dygrad.kernels.ops._axes import Shape


class Axis(NamedTuple):
    size: int = 1
    stride: int = 1
    dilation: int = 1
    origin: int = 0
    outputs: int = 1
    taps: int = 1
    spacing: int = 1

    def farthest(self) -> int:
        """A bound on every position that a kernel works out, past the last output and tap too."""
        reach = (self.outputs + self.spacing) * self.stride + self.taps * abs(self.dilation)
        return reach + abs(self.origin)


class Windows(NamedTuple):
    axes: tuple[Axis, ...]
    packed: bytes
    outputs: int
    taps: int


@lru_cache(maxsize=1024)
def plan_windows(
    size: Shape,
    outputs: Shape,
    window: Shape,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    transposed: bool,
) -> Windows | None:
    """`size` is of the plane that is read. None if a position in a plane might not fit in 32 bits."""
    axes = [Axis()] * (3 - len(size))
    for settings in zip(size, outputs, window, stride, padding, dilation, strict=False):
        n, count, taps, step, before, apart = map(int, settings)
        if transposed:
            axes.append(Axis(n, 1, -apart, before, count, taps, step))
        else:
            axes.append(Axis(n, step, apart, -before, count, taps))
    plane, count, taps = math.prod(size), math.prod(outputs), math.prod(window)
    if max(plane, count, taps, *size, *[axis.farthest() for axis in axes]) >= SHORT_LIMIT:
        return None
    packed = b"".join([words(*axis[:4]) + b"".join(map(divisor, axis[4:])) for axis in axes])
    return Windows(tuple(axes), packed + words(plane) + divisor(count) + divisor(taps), count, taps)
