"""The input sizes that a model is tried at. Which of its free axes must be equal is not known."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterable, Sequence

from dygrad.kernels.graph.program import Port, SizeExpr
from dygrad.kernels.graph.sizes import READERS
from dygrad.kernels.graph.walk import Shapes, dependencies_first, inner_exprs

Axis = tuple[int, int]  # an input, and one of its axes
Sizes = dict[Axis, int]

MOST_ELEMENTS = 1 << 22  # in the inputs of a trace, unless the first trace's are large too

# Images need room for their strides and multiples of them, and sequences must fit their position tables.
_START_SIZES = (5, 2, 32, 64, 224, 256, 512)
_PROBE_SIZES = (1, 2, 3, 4, 7, 16, 33, 96, 224, 512, 4099, 1_000_003)
_STRIDES = (1, 2, 4, 8, 16, 32)
_FEW_AXES = 6  # so few that every set of them is tried


def elements(shapes: Shapes) -> int:
    """Axes of 0 count as 1, since ops can make an empty input as large as its other axes."""
    return sum(math.prod(filter(None, shape)) for shape in shapes)


def is_empty(shapes: Shapes) -> bool:
    return any(0 in shape for shape in shapes)


def preference(shapes: Shapes) -> tuple[int, ...]:
    """Small sizes are quick to run, but 0 and 1 are special cases, and stand for few others."""
    return is_empty(shapes), sum(size < 2 for shape in shapes for size in shape), elements(shapes)


def contrasting(sample: Shapes, others: Iterable[Shapes]) -> Shapes:
    """Those of `others` that share the fewest sizes with the sample, and do not take much longer to run."""

    def likeness(shapes: Shapes) -> tuple[int, ...]:
        shared = sum(a == b for one, other in zip(shapes, sample) for a, b in zip(one, other))
        return *preference(shapes)[:2], shared, elements(shapes)

    limit = 4 * elements(sample)
    return min([shapes for shapes in others if elements(shapes) <= limit], key=likeness, default=sample)


def sizes_near(comparison: SizeExpr, is_strided: bool) -> set[int]:
    """The numbers in a comparison, their neighbours, and if `is_strided` those times the usual strides."""
    parts: set[SizeExpr] = set()
    for part in dependencies_first(comparison, inner_exprs, parts):
        parts.add(part)
    operands = [n for part in parts if part.kind not in READERS for n in part.operands]
    numbers = {int(n) for n in operands if type(n) is not SizeExpr and 1 < n < MOST_ELEMENTS}
    strides = _STRIDES if is_strided else (1,)
    return {(n + step) * stride for n in numbers for step in (-1, 0, 1) for stride in strides} - {0}


class Probes:
    def __init__(self, ports: Sequence[Port]) -> None:
        self._ports = ports
        self._axes = [
            (i, axis) for i, port in enumerate(ports) for axis, size in enumerate(port.shape) if size is None
        ]
        self._batch = [axis for axis in self._axes if axis[1] == 0]
        self._others = [axis for axis in self._axes if axis[1] > 0]

    def is_special(self, shapes: Shapes) -> bool:
        return any(shapes[i][axis] < 2 for i, axis in self._axes)

    def starts(self, weight_sizes: Iterable[int]) -> list[Shapes]:
        """Sizes for the first trace, the likeliest first."""
        known = {*weight_sizes, *[size for port in self._ports for size in port.shape if size], 1}
        return self._distinct(
            self._with(batch, size)
            for size in (*_START_SIZES, *sorted(known)[:16])
            for batch in ((2, size) if size <= 64 else (2,))
        )

    def around(self, sample: Shapes) -> list[Shapes]:
        """Usual sizes, and the sample with each group of axes a little larger, or at 1."""
        base, groups = self._split(sample)
        kinds, factors = (self._axes, self._batch, self._others), (2, 3) if len(groups) < 16 else (2,)
        changes = [dict.fromkeys(axes, size) for size in _PROBE_SIZES for axes in kinds]
        changes += [self._with(1, size) for size in _PROBE_SIZES]
        for scale, offset in ((0, 1), (1, 1), *[(factor, 0) for factor in factors]):
            changes += [{axis: base[axis] * scale + offset for axis in group} for group in groups]
        if not is_empty(sample):
            changes += [dict.fromkeys(self._batch, 0), *[self._with(0, size) for size in (1, 3, 64, 96)]]
            changes += [dict.fromkeys(group, 0) for group in groups if self._may_be_cache(group)]
        return self._distinct(base | change for change in changes)

    def resized(self, sample: Shapes, sizes: Collection[int]) -> list[Shapes]:
        """The sample with each group of axes at each of `sizes`."""
        base, groups = self._split(sample)
        return self._distinct(base | dict.fromkeys(group, n) for n in sorted(sizes) for group in groups)

    def _may_be_cache(self, group: Sequence[Axis]) -> bool:
        """A cache starts empty, beside inputs that are not."""
        is_part = set(group) < set(self._others) and len({i for i, _ in group}) < len(self._ports)
        return is_part and (len(group) > 1 or len(self._axes) <= _FEW_AXES)

    def _with(self, batch: int, others: int) -> Sizes:
        return dict.fromkeys(self._batch, batch) | dict.fromkeys(self._others, others)

    def _distinct(self, choices: Iterable[Sizes]) -> list[Shapes]:
        found = dict.fromkeys(
            tuple(
                tuple(sizes.get((i, axis), size or 0) for axis, size in enumerate(port.shape))
                for i, port in enumerate(self._ports)
            )
            for sizes in choices
        )
        return [shapes for shapes in found if elements(shapes) < 1 << 40]

    def _split(self, sample: Shapes) -> tuple[Sizes, list[Sequence[Axis]]]:
        """The sizes of the free axes, and the groups of them that may have to change together."""
        axes, base = self._axes, {(i, axis): sample[i][axis] for i, axis in self._axes}
        if len(axes) <= _FEW_AXES:
            return base, [part for n in range(len(axes), 0, -1) for part in itertools.combinations(axes, n)]
        groups: dict[tuple[int, object], list[Axis]] = {}
        for at in axes:
            from_end = len(sample[at[0]]) - at[1]
            for key in enumerate((None, at, base[at], at[1], at[1] > 0, from_end)):
                groups.setdefault(key, []).append(at)
        return base, list(dict.fromkeys(map(tuple, groups.values())))
