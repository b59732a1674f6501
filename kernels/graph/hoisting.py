"""Takes the steps that give the same results in each iteration out of a loop's body."""

from __future__ import annotations

from dygrad.kernels.dispatch.views import View
from dygrad.kernels.graph.program import CONTROL_OPS, SEED, Graph, Step, Value
from dygrad.kernels.graph.pruning import with_steps
from dygrad.kernels.graph.stages import free_values


def hoisted(body: Graph, carried: int) -> tuple[Graph, Graph]:
    """A graph to run once on the captured values, and the body that also takes its outputs.

    Views and steps on constants stay in the body too, where the passes match and fold them.
    """
    varying, captured = set(body.inputs[:carried]), set(body.inputs[carried:])
    steady: list[Step] = []
    places: list[list[Step]] = []
    for step in body.steps:
        used = free_values(Graph((), (step,), (), (), ()))
        places.append([step])
        if step.op in CONTROL_OPS or any(arg is SEED for arg in step.args) or not varying.isdisjoint(used):
            varying.update(step.outputs)
            continue
        steady.append(step)
        if not captured.isdisjoint(used):
            captured.update(step.outputs)
            places[-1] = [step] if isinstance(step.op, View) else []
    rest = with_steps(body, places)
    handed: tuple[Value, ...] = tuple([value for value in free_values(rest) if value not in body.inputs])
    before = Graph(body.inputs[carried:], tuple(steady), handed, (), ())
    return before, rest._replace(inputs=body.inputs + handed)
