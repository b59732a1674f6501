"""Packs the `Walk` of common.cl: a shape, and where each element of it lies in up to four arrays."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from functools import lru_cache

MAX_RANK = 12
Sizes = tuple[int, ...]

_OFFSETS = struct.Struct("4q")


def walk(shape: Sizes, strides: tuple[Sizes, ...], offsets: Sequence[int] = ()) -> bytes:
    return _OFFSETS.pack(*offsets, *[0] * (4 - len(offsets))) + _axes(shape, strides, 4)


def inner_walk(shape: Sizes, *strides: Sizes) -> bytes:
    """An `InnerWalk`, which has two arrays and no offsets."""
    return _axes(shape, strides, 2)


@lru_cache(maxsize=4096)
def _axes(shape: Sizes, strides: tuple[Sizes, ...], width: int) -> bytes:
    """The axes from the last to the first. Those that step evenly in every array are merged."""
    axes: list[list[int]] = []
    for size, *steps in reversed(list(zip(shape, *strides, strict=True))):
        if axes and steps == [step * axes[-1][0] for step in axes[-1][1:]]:
            axes[-1][0] *= size
        elif size != 1:
            axes.append([size, *steps])
    fields = [field for axis in axes for field in axis + [0] * (width - len(strides))]
    return struct.pack(f"{1 + len(fields)}q", len(axes), *fields).ljust(8 + 8 * MAX_RANK * (1 + width), b"\0")


def without(sizes: Sizes, start: int, count: int = 1) -> Sizes:
    return sizes[:start] + sizes[start + count :]


def dense_strides(shape: Sizes) -> Sizes:
    strides, step = [], 1
    for size in reversed(shape):
        strides.append(step)
        step *= size
    return tuple(reversed(strides))


def broadcast_strides(shape: Sizes, strides: Sizes, rank: int) -> Sizes:
    kept = [0 if size == 1 else stride for size, stride in zip(shape, strides, strict=True)]
    return (0,) * (rank - len(kept)) + tuple(kept)
