"""Drops the steps that neither an output nor a guard needs."""

from __future__ import annotations

from itertools import accumulate
from typing import Any

from dygrad.jit._program import Formula, Graph, Value, leaves
from dygrad.jit._walk import dependencies_first


def pruned(graph: Graph) -> Graph:
    makers = {value: step for step in graph.steps for value in step.outputs}

    def needs(node: Any) -> list[Any]:
        parts = node.operands if type(node) is Formula else makers[node].args if node in makers else ()
        return [leaf for leaf in leaves(parts) if type(leaf) in (Value, Formula)]

    needed: set[Any] = set()
    for root in (*graph.outputs, *[guard.formula for guard in graph.guards]):
        for node in dependencies_first(root, needs, needed):
            needed.add(node)
    kept = [not needed.isdisjoint(step.outputs) for step in graph.steps]
    positions = list(accumulate(kept, initial=0))
    return graph._replace(
        steps=tuple([step for step, is_kept in zip(graph.steps, kept) if is_kept]),
        guards=tuple([guard._replace(position=positions[guard.position]) for guard in graph.guards]),
    )
