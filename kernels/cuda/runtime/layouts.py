"""Packs shapes and strides as layout.cuh and team.cuh read them, and sizes the teams of threads."""

import math
import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from dygrad.kernels.core.layout import MAX_RANK
from dygrad.kernels.ops._axes import Shape

Axis = tuple[int, Shape]  # its size, and each operand's stride

MAX_THREADS, TILE = 256, 64
# Below this, a size that a kernel keeps in 32 bits leaves room for what its last tile adds.
SHORT_LIMIT = 2**31 - 4 * TILE


def words(*values: int) -> bytes:
    """A structure of 64-bit integers and pointers."""
    return struct.pack(f"{len(values)}q", *values)


def divisor(value: int) -> bytes:
    """The Divisor of operands.cuh. Nothing is divided by an empty size, so 1 stands in for it."""
    value = max(value, 1)
    shift = (value - 1).bit_length()
    factors = [(((1 << shift) - value) << bits) // value + 1 for bits in (64, 32)]
    return struct.pack("qqQQ", value, shift, *factors)


def power_of_two(count: int) -> int:
    """The least one that reaches `count`."""
    return 1 << max(count - 1, 0).bit_length()


def dense_strides(shape: Shape) -> Shape:
    return tuple([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])


def broadcast_strides(shape: Shape, strides: Shape, rank: int) -> Shape:
    return (0,) * (rank - len(shape)) + tuple(
        [0 if size == 1 else step for size, step in zip(shape, strides)]
    )


def merged_axes(shape: Sequence[int], *strides: Sequence[int]) -> list[Axis]:
    """The same walk in the fewest axes, the innermost first. There is always one."""
    axes: list[Axis] = []
    for size, steps in reversed(list(zip(shape, zip(*strides)))):
        if size == 1:
            continue
        if axes and steps == tuple([axes[-1][0] * step for step in axes[-1][1]]):
            axes[-1] = (axes[-1][0] * size, axes[-1][1])
        else:
            axes.append((size, steps))
    return axes or [(1, (0,) * len(strides))]


def pack(axes: Sequence[Axis]) -> bytes:
    unused = MAX_RANK - len(axes)
    strides = [step for _, steps in axes for step in steps] + [0] * (unused * len(axes[0][1]))
    return words(len(axes), *[max(size, 1) for size, _ in axes], *[1] * unused, *strides)


@lru_cache(maxsize=4096)
def layout(shape: Shape, *strides: Shape) -> bytes:
    return pack(merged_axes(shape, *strides))


class Teams(NamedTuple):
    size: int
    spacing: int

    def threads(self, lines: int) -> int:
        """How many serve `lines` lines. Teams come in whole groups of `spacing`."""
        return -(-lines // self.spacing) * self.spacing * self.size


def teams_for(length: int, neighbours: int, share: int = 4) -> Teams:
    """`neighbours` lines lie side by side in memory. A member takes `share` elements, or more if it must."""
    spacing = min(power_of_two(neighbours), 32)
    return Teams(min(power_of_two(-(-length // share)), MAX_THREADS // spacing), spacing)


def quad_teams(quads: int, neighbours: int) -> Teams:
    """For lines that are read a quad at a time. A short one gets a warp, if it fills one."""
    return teams_for(quads, neighbours, 4 if neighbours > 1 else min(max(quads // 32, 1), 4))


class Lines(NamedTuple):
    """The lines along one axis of a contiguous tensor."""

    number: int
    length: int
    inner: int
    teams: Teams
    packed: bytes

    @property
    def threads(self) -> int:
        return self.teams.threads(self.number)


@lru_cache(maxsize=4096)
def lines_along(shape: Shape, axis: int, share: int = 4) -> Lines:
    shape = shape or (1,)
    axis %= len(shape)
    length, inner = shape[axis], math.prod(shape[axis + 1 :])
    number, teams = math.prod(shape[:axis]) * inner, teams_for(length, inner, share)
    return Lines(number, length, inner, teams, words(number, length, inner, *teams))


def tiles(size: int) -> int:
    """How many tiles of tile.cuh cover `size`."""
    return -(-size // TILE)
