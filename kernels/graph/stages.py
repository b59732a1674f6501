"""Cuts a graph into stages: runs of ops whose shapes all follow from what is known when the run begins.

Note: stages. A stage ends at a branch, at a loop, and where a size is read from data that the stage itself
computes. Each stage is then a graph like any other. Its shape rules run before its ops do, once for each set
of input sizes, and the passes rewrite it. So no op ever runs on shapes that were not checked.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.graph.program import CONTROL_OPS, SEED, Graph, Guard, SizeExpr, Step, Value, leaves
from dygrad.kernels.graph.walk import dependencies_first, inner_exprs

_FEW_ELEMENTS = _FEW_SOURCES = 32
_MOST_EXPRESSIONS = 1 << 19  # in all stages together, each of which may need the same ones


class Stage(NamedTuple):
    """Its sizes follow from those of its inputs, and from the elements of those in `read`."""

    graph: Graph
    read: tuple[Value, ...]


def is_small(value: Value) -> bool:
    return None not in value.shape and math.prod(filter(None, value.shape)) <= _FEW_ELEMENTS


def _readers(args: object, seen: set[SizeExpr]) -> Iterator[SizeExpr]:
    """The size expressions under `args` that read a value, and are not in `seen` yet."""
    for root in leaves(args):
        for expr in dependencies_first(root, inner_exprs, seen) if type(root) is SizeExpr else ():
            seen.add(expr)
            if type(expr.operands[0]) is Value:
                yield expr


def free_values(graph: Graph) -> list[Value]:
    """Those that the graph uses and does not make, but for constants."""
    used = leaves([[step.args for step in graph.steps], graph.outputs, [each.expr for each in graph.guards]])
    used += [expr.operands[0] for expr in _readers(used, set())]
    made = {value for step in graph.steps for value in step.outputs}
    return list(dict.fromkeys(x for x in used if type(x) is Value and x.constant is None and x not in made))


class _Builder:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.guards: list[Guard] = []
        self.read: dict[Value, None] = {}
        self.seen: set[SizeExpr] = set()
        # The inputs from whose elements the shape walk can compute a value, or None if it cannot.
        self._sources: dict[Value, tuple[Value, ...] | None] = {}

    def takes(self, item: Step | Guard) -> bool:
        """Add the step or the guard, if the sizes in it can be known when this stage begins."""
        readers = _readers(item.args if isinstance(item, Step) else item.expr, self.seen)
        values = [expr.operands[0] for expr in readers if expr.kind == "item"]
        sources = [self._sources.get(value, (value,)) for value in values if value.constant is None]
        if None in sources:
            return False
        self.read.update(dict.fromkeys(value for each in sources for value in each or ()))
        if isinstance(item, Guard):
            self.guards.append(item._replace(position=len(self.steps)))
        else:
            self.steps.append(item)
            self._sources.update(dict.fromkeys(item.outputs, self._sources_of(item)))
        return True

    def _sources_of(self, step: Step) -> tuple[Value, ...] | None:
        """Arithmetic on a few integers, such as a loop's counter, is not worth a stage."""
        found: dict[Value, None] = {}
        for value in step.inputs():
            given = () if value.constant is not None else (value,) if value.dtype.is_integer else None
            if (sources := self._sources.get(value, given)) is None:
                return None
            found.update(dict.fromkeys(sources))
        is_cheap = not found or all(map(is_small, (*step.inputs(), *step.outputs)))
        is_cheap = is_cheap and len(found) <= _FEW_SOURCES
        return tuple(found) if is_cheap and not any(arg is SEED for arg in step.args) else None

    def stage(self, later: set[Value]) -> Stage:
        outputs = tuple([value for step in self.steps for value in step.outputs if value in later])
        graph = Graph((), tuple(self.steps), outputs, tuple(self.guards), ())
        return Stage(graph._replace(inputs=tuple(free_values(graph))), tuple(self.read))


def in_order(graph: Graph) -> list[Step | Guard]:
    placed: list[tuple[int, Step | Guard]] = [(guard.position, guard) for guard in graph.guards]
    return [item for _, item in sorted([*placed, *enumerate(graph.steps)], key=lambda entry: entry[0])]


def stages(graph: Graph) -> list[Stage | Step]:
    """The stages, and the branches and loops between them."""
    parts: list[Any] = [_Builder()]
    expressions = 0
    for item in in_order(graph):
        current = parts[-1]
        if isinstance(item, Step) and item.op in CONTROL_OPS:
            parts += [item, _Builder()]
        elif not current.takes(item):
            parts.append(_Builder())
            parts[-1].takes(item)
        expressions += len(current.seen) if current is not parts[-1] else 0
        if expressions > _MOST_EXPRESSIONS:
            raise InvalidArgumentError(f"the stages compute over {_MOST_EXPRESSIONS} sizes.")
    found: list[Stage | Step] = []
    later = set(graph.outputs)
    for part in reversed(parts):
        if isinstance(part, Step):
            found.append(part)
            later.difference_update(part.outputs)
            later.update(part.inputs())
        elif part.steps or part.guards:
            found.append(stage := part.stage(later))
            later.difference_update(stage.graph.outputs)
            later.update(stage.graph.inputs)
    if any(value.constant is None for value in later.difference(graph.inputs)):
        raise InvalidArgumentError("a value is used before it is made.")
    return found[::-1]


def is_staged(graph: Graph) -> bool:
    """Whether its path or its shapes depend on data."""
    parts = stages(graph)
    return len(parts) > 1 or any(isinstance(part, Step) or part.read for part in parts)
