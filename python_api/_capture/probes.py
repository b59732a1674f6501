"""The input sizes that a model is tried at. Which of its free axes must be equal is not known."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from dygrad._capture.recording import Recording, is_empty
from dygrad.kernels.graph.program import Port, SizeExpr
from dygrad.kernels.graph.sizes import READERS
from dygrad.kernels.graph.walk import Shapes, dependencies_first, inner_exprs

Axis = tuple[int, int]  # an input, and one of its axes
Sizes = dict[Axis, int]

MOST_SAMPLE_ELEMENTS = 1 << 22  # in inputs of sizes that the tracer chooses, beyond the first trace's

# Images need room for their strides and multiples of them, and sequences must fit their position tables.
_SAMPLE_SIZES = (5, 2, 32, 64, 224, 256, 512)
_PROBE_SIZES = (1, 2, 3, 4, 7, 16, 33, 96, 224, 512, 4099, 1_000_003)
_FEW_AXES = 6  # so few that every set of them is tried
_LONGEST = 1 << 14  # a larger number in one of dygrad's own comparisons is the limit of a dtype


def elements(shapes: Shapes) -> int:
    return sum(math.prod(shape) for shape in shapes)


def preference(shapes: Shapes) -> tuple[int, int]:
    """Small sizes are quick to run, but those of 0 and 1 are special, and stand for few others."""
    return sum(size < 2 for shape in shapes for size in shape), elements(shapes)


def contrasting(sample: Shapes, others: Iterable[Shapes]) -> Shapes:
    """Those of `others` that share the fewest sizes with the sample, and do not take much longer to run."""

    def likeness(shapes: Shapes) -> tuple[int, ...]:
        shared = sum(a == b for one, other in zip(shapes, sample) for a, b in zip(one, other))
        return preference(shapes)[0], shared, elements(shapes)

    limit = 4 * elements(sample)
    return min([shapes for shapes in others if elements(shapes) <= limit], key=likeness, default=sample)


def thresholds(recording: Recording) -> list[int]:
    """The sizes at which a guard may turn: the numbers that it names, and their neighbours."""
    found: set[int] = set()
    for guard in recording.guards.values():
        if guard not in recording.own_guards:  # dygrad's are many, and simple
            found |= _near([n for n in guard.expr.operands if type(n) is int and 1 < n < _LONGEST])
            continue
        parts: set[SizeExpr] = set()
        for part in dependencies_first(guard.expr, inner_exprs, parts):
            parts.add(part)
        near = _near([leaf for part in parts if part.kind not in READERS for leaf in part.operands])
        # Where no probe went the other way, the model may be comparing a size that strides have divided.
        strides = (1,) if guard in recording.turned_guards else (1, 2, 4, 8, 16, 32)
        found |= {n * stride for n in near for stride in strides}
    return sorted(found)


def _near(numbers: Iterable[Any]) -> set[int]:
    whole = [int(n) for n in numbers if isinstance(n, (int, float)) and 0 < n < MOST_SAMPLE_ELEMENTS]
    return {n + step for n in whole for step in (-1, 0, 1)} - {0}


class Probes:
    def __init__(self, ports: Sequence[Port]) -> None:
        self._ports = ports
        self._axes = [
            (i, axis) for i, port in enumerate(ports) for axis, size in enumerate(port.shape) if size is None
        ]
        self._batch = [axis for axis in self._axes if axis[1] == 0]
        self._others = [axis for axis in self._axes if axis[1] > 0]

    def _shapes(self, sizes: Sizes) -> Shapes:
        return tuple(
            tuple(sizes.get((i, axis), size or 0) for axis, size in enumerate(port.shape))
            for i, port in enumerate(self._ports)
        )

    def _groups(self, base: Sizes) -> list[Sequence[Axis]]:
        """Sets of axes that may change together."""
        axes = self._axes
        if len(axes) <= _FEW_AXES:
            return [part for n in range(len(axes), 0, -1) for part in itertools.combinations(axes, n)]
        keys = (
            lambda at: at,
            lambda at: base[at],
            lambda at: at[1],
            lambda at: at[1] > 0,
            lambda at: len(self._ports[at[0]].shape) - at[1],
        )
        groups = {tuple(a for a in axes if key(a) == key(axis)): None for key in keys for axis in axes}
        return [axes, *groups]

    def samples(self, known_sizes: Iterable[int]) -> Iterator[Shapes]:
        """Sizes for the first trace, the likeliest first. `known_sizes` are those of the model's weights."""
        fixed = [size for port in self._ports for size in port.shape if size]
        tried: set[Shapes] = set()
        for size in (*_SAMPLE_SIZES, *sorted({*known_sizes, *fixed, 1})[:16]):
            for batch in (2, size) if size <= 64 else (2,):
                shapes = self._shapes(dict.fromkeys(self._axes, size) | dict.fromkeys(self._batch, batch))
                if shapes not in tried:
                    tried.add(shapes)
                    yield shapes

    def _emptied(self, groups: Sequence[Sequence[Axis]]) -> list[Sizes]:
        """An empty batch; and a cache that is empty as yet, beside inputs that are not."""
        no_batch = dict.fromkeys(self._batch, 0)
        caches = [
            group
            for group in groups
            if set(group) < set(self._others)
            and len({i for i, _ in group}) < len(self._ports)
            and (len(group) > 1 or len(self._axes) <= _FEW_AXES)
        ]
        batches = [no_batch | dict.fromkeys(self._others, n) for n in (1, 3, 64, 96)]
        return [no_batch, *batches, *[dict.fromkeys(group, 0) for group in caches]]

    def around(self, sample: Shapes, sizes: Iterable[int] = ()) -> list[Shapes]:
        """Sizes that differ from `sample`, the smallest first: the usual ones, or else each of `sizes`."""
        base = {(i, axis): sample[i][axis] for i, axis in self._axes}
        groups, others = self._groups(base), self._others
        changes = [dict.fromkeys(group, size) for size in sizes for group in groups]
        if not changes:
            changes = [
                dict.fromkeys(group, size)
                for size in _PROBE_SIZES
                for group in (self._axes, self._batch, others)
            ]
            changes += [dict.fromkeys(group, 1) for group in groups]
            factors = (2, 3) if len(groups) < 16 else (2,)
            changes += [{axis: base[axis] * n for axis in group} for group in groups for n in factors]
            changes += [{axis: base[axis] + 1 for axis in group} for group in groups]
            changes += [dict.fromkeys(self._batch, 1) | dict.fromkeys(others, n) for n in _PROBE_SIZES]
            changes += [] if is_empty(sample) else self._emptied(groups)
        found = dict.fromkeys([sample, *[self._shapes(base | change) for change in changes]])
        return sorted([shapes for shapes in found if elements(shapes) < 1 << 40], key=elements)
