"""Shows a tracer each step and guard of a loaded program, inside a model that is being saved."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from dygrad._capture.control import branch, loop
from dygrad._capture.recording import untraced
from dygrad.kernels.core.device import Device
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.graph.program import BRANCH, LOOP, Graph, Step, Value
from dygrad.kernels.graph.runner import Runner
from dygrad.kernels.graph.stages import is_staged
from dygrad.kernels.graph.walk import Walk
from dygrad.kernels.ops.index import flat_nonzero, true_positions
from dygrad.kernels.ops.view import reshape, subscript


class _OtherWayError(InvalidArgumentError):
    pass


def retraced(runner: Runner, inputs: list[Any]) -> list[Tensor]:
    graphs = list(runner.program.graphs)
    with untraced():
        checked = runner.checked(inputs)
        # The guards of later stages are known only by following them.
        graphs = graphs if any(map(is_staged, graphs)) else [runner.choose(checked)]
    tensors = [x.to(runner.device) if isinstance(x, Tensor) else made for x, made in zip(inputs, checked)]
    for graph in graphs[:-1]:
        with suppress(_OtherWayError):
            return [x.clone() for x in _outputs(graph, runner.device, *tensors)]
    return [x.clone() for x in _outputs(graphs[-1], runner.device, *tensors)]


def _outputs(graph: Graph, device: Device, *inputs: Tensor) -> list[Tensor]:
    walk = _TracedWalk(device)
    walk.tensors.update(zip(graph.inputs, inputs))
    if (guard := walk.follow(graph)) is not None:
        raise _OtherWayError(f"TranslatedLayer: it was not saved for the other way at {guard.origin}.")
    walk.mismatch()  # for its comparisons, which leave guards
    return [walk.tensor(value) for value in graph.outputs]


class _TracedWalk(Walk):
    def element(self, value: Value, position: int) -> Any:
        tensor, tracer = subscript(reshape(self.tensor(value), (-1,)), (position,)), current_tracer()
        return tracer.numbers_of(tensor)[0] if tracer and tracer.depends_on_data(tensor) else tensor.item()

    def results(self, step: Step) -> tuple[Tensor, ...]:
        if step.op is true_positions:
            return (flat_nonzero(self.tensor(step.args[0])),)
        if step.op not in (BRANCH, LOOP):
            return super().results(step)
        condition, *inputs = map(self.tensor, step.inputs())
        if step.op is BRANCH:
            sides = [partial(_outputs, graph, self.device, *inputs) for graph in step.args[-2:]]
            return tuple(branch(condition, sides[0], sides[1]))
        body, carried = step.args[-2:]

        def iteration(*state: Tensor) -> Sequence[Tensor]:
            return _outputs(body, self.device, *state, *inputs[carried:])

        return tuple(loop(condition, iteration, inputs[:carried]))
