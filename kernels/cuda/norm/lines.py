"""Shares out the lines of the norms and the softmax family among teams."""

import math
from functools import lru_cache
from typing import NamedTuple

from dygrad.kernels.cuda.runtime.layouts import divisor, power_of_two, quad_teams, teams_for, words
from dygrad.kernels.ops._axes import Shape


class Bundles(NamedTuple):
    """`packed` is the Bundles of lines.cuh."""

    threads: int
    packed: bytes
    parts: int


def _bundles(instances: int, runs: int, lines: int, width: int, in_parts: bool = False) -> Bundles:
    across, in_run = width == 1 and runs > 1, -(-width // 4)
    count, quads = -(-lines // 4) if across else lines, runs * in_run
    # Where a line's runs are shorter than a warp's quads, the warp spans neighbouring lines.
    neighbours = min(count, 32 // power_of_two(in_run)) if runs > 1 else 1
    # A part is so short that a block's second pass finds it in its cache.
    share = 16 if across else 4
    teams = teams_for(quads, neighbours, share) if in_parts else quad_teams(quads, neighbours)
    span = teams.size * share if in_parts else max(quads, 1)
    parts = max(-(-quads // span), 1)
    total, size = instances * parts * count, instances * runs * lines * width
    packed = words(total, size, runs, lines, width, across, parts, span, *teams)
    return Bundles(teams.threads(total), packed + divisor(count) + divisor(in_run), parts)


@lru_cache(maxsize=4096)
def lines_of(shape: Shape, axis: int) -> Bundles:
    """The lines along one axis of a contiguous tensor."""
    shape = shape or (1,)
    axis %= len(shape)
    outer, length, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    return _bundles(1, 1, outer, length) if inner == 1 else _bundles(outer, length, inner, 1)


@lru_cache(maxsize=4096)
def channels_of(shape: Shape, axis: int) -> Bundles:
    """A line has all the elements of one channel, and is cut into parts."""
    return _bundles(1, math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]), True)
