"""The steps that only backward needs. `detach` is a bitcast to the same dtype, and all else a `reroute`."""

from __future__ import annotations

from collections.abc import Mapping, Set
from typing import Any

from dygrad.kernels.graph.program import Graph, Step, Value
from dygrad.kernels.graph.pruning import with_steps
from dygrad.kernels.ops.rerouting import reroute
from dygrad.kernels.ops.view import bitcast


def with_refusals(graph: Graph, refusals: Mapping[Value, str], parameters: Set[Value | None]) -> Graph:
    """Backward raises when it reaches one of these values, by any of its uses, also those before a hook."""
    used = dict.fromkeys(value for step in graph.steps for value in step.inputs() if value in parameters)
    guarded: dict[Value, Value] = {}
    places: list[list[Step]] = []

    def renamed(arg: Any) -> Any:
        if type(arg) is Graph:
            return with_refusals(arg, refusals, parameters)
        if type(arg) is not Value or arg not in refusals:
            return arg
        if arg not in guarded:
            guarded[arg] = Value(arg.dtype, arg.shape)
            # A constant with a history was computed from parameters, but it is not known from which.
            sources = used if arg.constant is not None and arg not in parameters else ()
            places[-1].append(Step(reroute, (arg, *sources, refusals[arg]), (guarded[arg],)))
        return guarded[arg]

    for step in graph.steps:
        places.append([])
        places[-1].append(step._replace(args=tuple(map(renamed, step.args))))
    places.append([])
    return with_steps(graph._replace(outputs=tuple(map(renamed, graph.outputs))), places)


def for_inference(graph: Graph) -> Graph:
    """Without those steps. Its size expressions must still be worked out on `graph`."""
    sources: dict[Value, Value] = {}
    places: list[list[Step]] = []
    for step in graph.steps:
        args = tuple([sources.get(arg, arg) if type(arg) is Value else arg for arg in step.args])
        if step.op is reroute or (step.op is bitcast and args[0].dtype is step.outputs[0].dtype):
            sources[step.outputs[0]] = args[0]
            places.append([])
        else:
            places.append([step._replace(args=args)])
    return with_steps(graph._replace(outputs=tuple([sources.get(x, x) for x in graph.outputs])), places)
