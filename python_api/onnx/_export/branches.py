"""One ONNX graph from a program's several: If nodes choose between them, and checks hold the last conditions.

A graph is right only where its guards hold. Sizes that no graph takes make the model fail, as they do a
saved program. They never run a path that was traced for others.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from dygrad.kernels.graph.program import Guard
from dygrad.kernels.graph.walk import ShapeWalk
from dygrad.onnx._export.terms import Term, fail_if
from dygrad.onnx._export.translation import Translation


def joined(paths: Sequence[Translation], known: frozenset[Term] = frozenset()) -> list[Term]:
    """The outputs of the first path where its guards hold, and elsewhere those of the others."""
    first, *others = paths
    leaving: dict[Guard | None, list[Translation]] = {}
    for other in others:
        leaving.setdefault(ShapeWalk(first.graph.inputs, other.graph.example).follow(first.graph), []).append(
            other
        )
    forks: list[tuple[Term, list[Term]]] = []
    conditions = list(first.assumptions)
    for guard in first.graph.guards:
        holds = first.holds(guard)
        if guard in leaving:
            forks.append((holds, joined(leaving[guard], known | {~holds})))
            known |= {holds}
        else:
            conditions.append(holds)
    outputs = _checked(first.outputs, [each for each in dict.fromkeys(conditions) if each not in known])
    for holds, otherwise in reversed(forks):
        outputs = _choice(holds, outputs, otherwise)
    return outputs


def _checked(outputs: list[Term], conditions: list[Term]) -> list[Term]:
    if not conditions:
        return outputs
    fails = ~reduce(Term.__and__, conditions)
    return [fail_if(fails, each, "these input sizes take a path that was not exported") for each in outputs]


def _choice(condition: Term, then: list[Term], otherwise: list[Term]) -> list[Term]:
    differing = [i for i, pair in enumerate(zip(then, otherwise)) if pair[0] is not pair[1]]
    branches = {"then_branch": [then[i] for i in differing], "else_branch": [otherwise[i] for i in differing]}
    results = {i: Term("If", (condition,), branches, then[i].dtype) for i in differing}
    for term in results.values():
        term.siblings = tuple(results.values())
    return [results.get(i, term) for i, term in enumerate(then)]
