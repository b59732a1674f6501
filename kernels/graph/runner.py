"""Runs a program: picks the graph for the inputs' sizes, evaluates its sizes once, and replays it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dygrad.kernels.core.device import Device
from dygrad.kernels.core.dtype import bfloat16
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.generator import default_generator
from dygrad.kernels.core.modes import swap_autocast
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.interop import from_data
from dygrad.kernels.graph.gradients import for_inference
from dygrad.kernels.graph.machine import Call, Machine
from dygrad.kernels.graph.program import DEVICE, SEED, STREAM, Graph, Port, Program, SizeExpr, Value, leaves
from dygrad.kernels.graph.pruning import data_steps
from dygrad.kernels.graph.walk import WALK_ERRORS, Shapes, ShapeWalk, fits
from dygrad.kernels.ops.index import index_put

MOST_PLANS = 1024  # input sizes that are remembered


def describe(port: Port) -> str:
    return f"{port.dtype.name} {list(port.shape)}"


def checked_input(data: object, port: Port, device: Device, op: str) -> Tensor:
    """A tensor or an array as a tensor on the device, if it is what the port takes."""
    if not isinstance(data, Tensor) and not hasattr(type(data), "__array__"):
        raise InvalidTypeError(
            f"{op}: the input {port.name!r} must be a Tensor or a NumPy array, {describe(port)}, but it is a "
            f"{type(data).__name__}."
        )
    holds_bits = port.dtype is bfloat16 and isinstance(data, np.ndarray) and data.dtype == np.uint16
    dtype = bfloat16 if holds_bits else None
    tensor: Tensor = data.to(device) if isinstance(data, Tensor) else from_data(data, dtype, device)
    if tensor.dtype is not port.dtype or not fits(tensor._shape, port.shape):
        kind = InvalidArgumentError if tensor.dtype is port.dtype else InvalidTypeError
        raise kind(
            f"{op}: the input {port.name!r} must be {describe(port)}, but it is {tensor.dtype.name} "
            f"{tensor.shape}."
        )
    return tensor


class _Compiled:
    """A graph as a machine, and the arguments that stay the same from run to run."""

    def __init__(self, graph: Graph, device: Device) -> None:
        self._device = device
        self._registers: dict[Any, int] = {value: i for i, value in enumerate(graph.inputs)}
        self._registers |= {SEED: len(graph.inputs), STREAM: len(graph.inputs) + 1}
        self._fixed: list[Any] = []
        self._sized: list[int] = []  # those of the fixed arguments that hold size expressions
        steps = data_steps(graph)
        last_use = {value: i for i, step in enumerate(steps) for value in (*step.outputs, *step.inputs())}
        calls, outputs = [], set(graph.outputs)
        for i, step in enumerate(steps):
            if any(arg is SEED for arg in step.args):
                key = self._registers[SEED], self._registers[STREAM]
                calls.append(Call(default_generator._next_key, (), key, ()))
            slots = tuple([self._slot(arg) for arg in step.args])
            results = [self._registers.setdefault(value, len(self._registers)) for value in step.outputs]
            used = {*step.outputs, *step.inputs()} - outputs
            dying = [
                self._registers[value] for value in used if value.constant is None and last_use[value] == i
            ]
            # Or a loop that fills a tensor row by row would copy all of it each time.
            inplace = step.op.inplace if step.op is index_put and slots[0] in dying else None
            calls.append(Call(step.op, slots, tuple(results), tuple(sorted(dying)), inplace))
        returned = [self._slot(value) for value in graph.outputs]
        self.machine = Machine(calls, returned, len(self._registers), len(self._fixed))

    def _slot(self, arg: Any) -> int:
        if (type(arg) is Value and arg.constant is None) or arg is SEED or arg is STREAM:
            return self._registers[arg]
        if type(arg) in (SizeExpr, tuple, slice) and any(type(leaf) is SizeExpr for leaf in leaves(arg)):
            self._sized.append(len(self._fixed))
        self._fixed.append(arg.constant if type(arg) is Value else self._device if arg is DEVICE else arg)
        return -len(self._fixed)

    def fixed_arguments(self, walk: ShapeWalk) -> tuple[Any, ...]:
        arguments = list(self._fixed)
        for position in self._sized:
            arguments[position] = walk.resolve(arguments[position])
        return tuple(arguments)


def replayed(graph: Graph, inputs: list[Tensor], device: Device) -> list[Tensor]:
    """The outputs of one run, at sizes that take this graph."""
    walk = ShapeWalk(graph.inputs, tuple([x._shape for x in inputs]))
    walk.follow(graph)
    compiled = _Compiled(for_inference(graph), device)
    return compiled.machine.run(inputs, compiled.fixed_arguments(walk), False, 0)


class Runner:
    """Threads can share one. `rewrite` is applied to each graph before its first run."""

    def __init__(
        self, program: Program, device: Device, op: str, rewrite: Callable[[Graph], Graph] | None = None
    ) -> None:
        self.program, self.device, self._op, self._rewrite = program, device, op, rewrite
        self._compiled: dict[tuple[int, bool], _Compiled] = {}
        self._plans: dict[tuple[Any, ...], tuple[Machine, tuple[Any, ...]]] = {}
        self._lock = threading.Lock()

    def run(self, inputs: Sequence[Any], records: bool = False, threads: int = 0) -> list[Tensor]:
        try:
            machine, fixed = self._plans[(records, *[(x._shape, x.dtype, x._device) for x in inputs])]
        except (KeyError, AttributeError):
            machine = None
        if machine is None:
            inputs = self.checked(inputs)
            machine, fixed = self._plan(inputs, records)
        return machine.run(list(inputs), fixed, records, threads)

    def checked(self, inputs: Sequence[object]) -> list[Tensor]:
        ports = self.program.inputs
        if len(inputs) != len(ports):
            listed = "; ".join(f"{port.name!r}, {describe(port)}" for port in ports) or "none"
            raise InvalidArgumentError(
                f"{self._op}: the model takes {len(ports)} inputs ({listed}), but was given {len(inputs)}."
            )
        return [checked_input(data, port, self.device, self._op) for data, port in zip(inputs, ports)]

    def _plan(self, inputs: Sequence[Tensor], records: bool) -> tuple[Machine, tuple[Any, ...]]:
        key = records, *[(x._shape, x.dtype, x._device) for x in inputs]
        if (plan := self._plans.get(key)) is not None:
            return plan
        number, walk = self.choose(tuple([x._shape for x in inputs]))
        with self._lock:
            if (compiled := self._compiled.get((number, records))) is None:
                graph = self.program.graphs[number]
                graph = graph if records else self._rewritten(for_inference(graph))
                compiled = self._compiled[number, records] = _Compiled(graph, self.device)
            if len(self._plans) >= MOST_PLANS:
                del self._plans[next(iter(self._plans))]
            plan = self._plans[key] = compiled.machine, compiled.fixed_arguments(walk)
        return plan

    def _rewritten(self, graph: Graph) -> Graph:
        with Swapped((swap_autocast, None)):  # or the first caller's would round the folded weights for good
            return graph if self._rewrite is None else self._rewrite(graph)

    def choose(self, shapes: Shapes) -> tuple[int, ShapeWalk]:
        """The number of the graph that these sizes take, and its walk at them."""
        reasons = []
        for number, graph in enumerate(self.program.graphs):
            walk = ShapeWalk(graph.inputs, shapes)
            try:
                guard = walk.follow(graph)
            except WALK_ERRORS as error:
                reasons.append((len(graph.steps) + len(walk.tensors), str(error).rstrip(".")))
                continue
            if guard is not None:
                reasons.append((guard.position, f"it was not saved for the other way at {guard.origin}"))
            elif (value := walk.mismatch()) is not None:
                reasons.append((-1, f"it was saved with {list(value.shape)} for {walk.tensor(value).shape}"))
            else:
                return number, walk
        given = ", ".join(f"{port.name!r} {list(shape)}" for port, shape in zip(self.program.inputs, shapes))
        raise InvalidArgumentError(f"{self._op}: the model cannot take the sizes {given}: {max(reasons)[1]}.")
