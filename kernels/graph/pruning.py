"""Drops the steps that no output, guard or size needs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

from dygrad.kernels.graph.program import Graph, SizeExpr, Step, Value, leaves
from dygrad.kernels.graph.walk import dependencies_first


def pruned(graph: Graph, measured: Iterable[Value]) -> Graph:
    """The values in `measured` stay, since the graph is right only where they have their stated sizes."""
    makers = {value: step for step in graph.steps for value in step.outputs}

    def needs(node: Any) -> list[Any]:
        parts = node.operands if type(node) is SizeExpr else makers[node].args if node in makers else ()
        return [leaf for leaf in leaves(parts) if type(leaf) in (Value, SizeExpr)]

    needed: set[Any] = set()
    for root in (*graph.outputs, *measured, *[guard.expr for guard in graph.guards]):
        for node in dependencies_first(root, needs, needed):
            needed.add(node)
    return with_steps(graph, [[] if needed.isdisjoint(step.outputs) else [step] for step in graph.steps])


def with_steps(graph: Graph, places: Sequence[Sequence[Step]]) -> Graph:
    """`places` has the steps that stand in for each of the graph's, and perhaps more that follow them all."""
    positions = list(accumulate(map(len, places), initial=0))
    return graph._replace(
        steps=tuple([step for place in places for step in place]),
        guards=tuple([guard._replace(position=positions[guard.position]) for guard in graph.guards]),
    )


def data_steps(graph: Graph) -> list[Step]:
    """The steps that the outputs need once the size expressions are worked out."""
    needed, steps = set(graph.outputs), []
    for step in reversed(graph.steps):
        if not needed.isdisjoint(step.outputs):
            needed.update(step.inputs())
            steps.append(step)
    return steps[::-1]
