"""Runs a program: picks the graph for the inputs' sizes, evaluates its sizes once, and replays it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dygrad.kernels.core.device import Device
from dygrad.kernels.core.dtype import bfloat16
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.generator import default_generator
from dygrad.kernels.core.modes import swap_autocast
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.tensor import Tensor, empty
from dygrad.kernels.dispatch.interop import from_data
from dygrad.kernels.graph.gradients import for_inference
from dygrad.kernels.graph.hoisting import hoisted
from dygrad.kernels.graph.loops import iterate
from dygrad.kernels.graph.machine import Call, Machine
from dygrad.kernels.graph.program import (
    BRANCH,
    DEVICE,
    SEED,
    STREAM,
    Graph,
    Port,
    Program,
    SizeExpr,
    Step,
    Value,
    leaves,
)
from dygrad.kernels.graph.pruning import data_steps
from dygrad.kernels.graph.sizing import Sizing
from dygrad.kernels.graph.stages import Stage, is_staged, stages
from dygrad.kernels.graph.walk import WALK_ERRORS, ShapeWalk, fits
from dygrad.kernels.ops.index import index_put

MOST_PLANS = 1024  # input sizes that are remembered
_WALKS_BEFORE_SIZING = 3  # Making a Sizing costs about as much as that many.

Plan = tuple[Machine, tuple[Any, ...]]  # with its fixed arguments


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
        steps = graph.steps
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

    def sized_arguments(self) -> list[Any]:
        return [self._fixed[position] for position in self._sized]

    def plan(self, resolved: Sequence[Any] = ()) -> Plan:
        arguments = list(self._fixed)
        for position, argument in zip(self._sized, resolved, strict=True):
            arguments[position] = argument
        return self.machine, tuple(arguments)


class _UnfitError(InvalidArgumentError):
    """A graph was not saved for these sizes. Of several graphs, the one that got furthest tells why."""

    def __init__(self, reason: str, progress: int = -1) -> None:
        super().__init__(reason)
        self.reason, self.progress = reason, progress


class _Setting(NamedTuple):
    device: Device
    records: bool
    rewrite: Callable[[Graph], Graph] | None
    lock: threading.Lock


def _remember(plans: dict[Any, Plan], key: object, plan: Plan, lock: threading.Lock) -> Plan:
    with lock:
        if len(plans) >= MOST_PLANS:
            del plans[next(iter(plans))]
        plans[key] = plan
    return plan


class _Straight:
    """A graph of one stage. It is rewritten and compiled once its shapes have come out as stated."""

    def __init__(self, stage: Stage, setting: _Setting) -> None:
        self._stage, self._graph, self._setting = stage, stage.graph, setting
        self._walks = 0
        self._sizing: Sizing | None = None
        self._read = [stage.graph.inputs.index(value) for value in stage.read]
        self._compiled: _Compiled | None = None
        self._plans: dict[tuple[Any, ...], Plan] = {}

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        key: tuple[Any, ...] = tuple([(x._shape, x.dtype) for x in inputs])
        if self._read:
            key += tuple([inputs[i].numpy().tobytes() for i in self._read])
        plan = self._plans.get(key) or _remember(self._plans, key, self.plan(inputs), self._setting.lock)
        return tuple(plan[0].replay(list(inputs), plan[1]))

    def plan(self, inputs: Sequence[Tensor]) -> Plan:
        graph, (device, records, rewrite, lock) = self._graph, self._setting
        if self._compiled is not None and self._walks >= _WALKS_BEFORE_SIZING:
            self._sizing = self._sizing or Sizing(self._stage, self._compiled.sized_arguments())
            with Swapped((swap_autocast, None)):
                if (resolved := self._sizing(inputs, [inputs[i] for i in self._read])) is not None:
                    return self._compiled.plan(resolved)
        walk = self._checked_walk(inputs)
        self._walks += 1
        with lock:
            if self._compiled is None:
                graph = graph if records else for_inference(graph)
                if rewrite is not None and not records:
                    # The first caller's autocast would round the folded weights for good.
                    with Swapped((swap_autocast, None)):
                        graph = rewrite(graph._replace(example=graph.example or walk.shapes))
                self._compiled = _Compiled(graph._replace(steps=tuple(data_steps(graph))), device)
        return self._compiled.plan([*map(walk.resolve, self._compiled.sized_arguments())])

    def _checked_walk(self, inputs: Sequence[Tensor]) -> ShapeWalk:
        graph = self._graph
        for x, value in zip(inputs, graph.inputs):
            if x.dtype is not value.dtype:
                raise _UnfitError(f"it was saved with {value.dtype.name} for {x.dtype.name}")
        given = {graph.inputs[i]: inputs[i] for i in self._read}
        walk = ShapeWalk(graph.inputs, tuple([x._shape for x in inputs]), given)
        try:
            guard = walk.follow(graph)
        except WALK_ERRORS as error:
            raise _UnfitError(str(error).rstrip("."), len(graph.steps) + len(walk.tensors)) from None
        if guard is not None:
            raise _UnfitError(f"it was not saved for the other way at {guard.origin}", guard.position)
        if (wrong := walk.mismatch()) is not None:
            raise _UnfitError(f"it was saved with {list(wrong.shape)} for {walk.tensor(wrong).shape}")
        return walk


class _Staged:
    """A graph as a machine whose calls are its stages, branches and loops."""

    def __init__(self, graph: Graph, setting: _Setting) -> None:
        steps = [
            Step(_control(part, setting), tuple(part.inputs()), part.outputs)
            if isinstance(part, Step)
            else Step(_Straight(part, setting), part.graph.inputs, part.graph.outputs)  # type: ignore[arg-type]
            for part in stages(graph)
        ]
        compiled = _Compiled(graph._replace(steps=tuple(steps)), setting.device)
        self._machine, self._fixed = compiled.plan()

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        return self._machine.replay(list(inputs), self._fixed)

    def plan(self, inputs: Sequence[Tensor]) -> Plan:
        return self._machine, self._fixed


def _as_stated(tensors: Sequence[Tensor], values: Sequence[Value]) -> tuple[Tensor, ...]:
    """The graph may rely on a stated size, even if no stage takes the tensor and checks it."""
    for x, value in zip(tensors, values):
        # State that a body never reads may start with any rank.
        if not fits(x._shape, value.shape) and x.ndim == len(value.shape):
            raise _UnfitError(f"it was saved with {list(value.shape)} for {x.shape}")
    return tuple(tensors)


def _control(step: Step, setting: _Setting) -> Any:
    if step.op is BRANCH:
        then, otherwise = (_Staged(graph, setting) for graph in step.args[-2:])
        return lambda condition, *inputs: _as_stated(
            (then if condition else otherwise)(*inputs), step.outputs
        )
    graph, carried = step.args[-2:]
    before, body = (_Staged(part, setting) for part in hoisted(graph, carried))

    def no_items(value: Value) -> Tensor:
        return empty((0, *[size or 0 for size in value.shape[1:]]), value.dtype, setting.device)

    def loop(condition: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
        captured = inputs[carried:]
        captured += tuple(before(*captured)) if condition else ()
        state, stacks = iterate(
            condition, lambda *state: body(*_as_stated(state, graph.inputs), *captured), inputs[:carried]
        )
        return _as_stated([*state, *(stacks or map(no_items, step.outputs[carried:]))], step.outputs)

    return loop


def _prepared(graph: Graph, setting: _Setting) -> _Straight | _Staged:
    return _Staged(graph, setting) if is_staged(graph) else _Straight(Stage(graph, ()), setting)


def replayed(graph: Graph, inputs: list[Tensor], device: Device) -> list[Tensor]:
    """The outputs of one run, at sizes that take this graph."""
    machine, fixed = _prepared(graph, _Setting(device, False, None, threading.Lock())).plan(inputs)
    return machine.run(inputs, fixed, False, 0)


class Runner:
    """Threads can share one. `rewrite` is applied to each stage before its first run."""

    def __init__(
        self, program: Program, device: Device, op: str, rewrite: Callable[[Graph], Graph] | None = None
    ) -> None:
        self.program, self.device, self._op, self._rewrite = program, device, op, rewrite
        self._graphs: dict[tuple[int, bool], _Straight | _Staged] = {}
        self._plans: dict[tuple[Any, ...], Plan] = {}
        self._lock = threading.Lock()

    def run(self, inputs: Sequence[Any], records: bool = False, threads: int = 0) -> list[Tensor]:
        try:
            plan = self._plans.get((records, *[(x._shape, x.dtype, x._device) for x in inputs]))
        except AttributeError:
            plan = None
        if plan is None:
            inputs = self.checked(inputs)
            plan = self._plans.get((records, *[(x._shape, x.dtype, x._device) for x in inputs]))
        if plan is not None:
            try:
                return plan[0].run(list(inputs), plan[1], records, threads)
            except _UnfitError:  # Other data has given a later stage other sizes.
                pass

        def attempt(graph: _Straight | _Staged) -> list[Tensor]:
            machine, fixed = graph.plan(inputs)
            outputs = machine.run(list(inputs), fixed, records, threads)
            key = records, *[(x._shape, x.dtype, x._device) for x in inputs]
            _remember(self._plans, key, (machine, fixed), self._lock)
            return outputs

        outputs: list[Tensor] = self._first_to_fit(inputs, records, attempt)[1]
        return outputs

    def checked(self, inputs: Sequence[object]) -> list[Tensor]:
        ports = self.program.inputs
        if len(inputs) != len(ports):
            listed = "; ".join(f"{port.name!r}, {describe(port)}" for port in ports) or "none"
            raise InvalidArgumentError(
                f"{self._op}: the model takes {len(ports)} inputs ({listed}), but was given {len(inputs)}."
            )
        return [checked_input(data, port, self.device, self._op) for data, port in zip(inputs, ports)]

    def choose(self, inputs: Sequence[Tensor]) -> Graph:
        """The first graph that checked inputs may take. One with several stages could still refuse them."""
        return self._first_to_fit(inputs, False, lambda graph: graph.plan(inputs))[0]

    def _first_to_fit(
        self, inputs: Sequence[Tensor], records: bool, attempt: Callable[[_Straight | _Staged], Any]
    ) -> tuple[Graph, Any]:
        reasons, setting = [], _Setting(self.device, records, self._rewrite, self._lock)
        for number, graph in enumerate(self.program.graphs):
            if (number, records) not in self._graphs:
                self._graphs.setdefault((number, records), _prepared(graph, setting))
            try:
                return graph, attempt(self._graphs[number, records])
            except _UnfitError as error:
                reasons.append((error.progress, error.reason))
        given = ", ".join(f"{port.name!r} {x.shape}" for port, x in zip(self.program.inputs, inputs))
        raise InvalidArgumentError(f"{self._op}: the model cannot take the sizes {given}: {max(reasons)[1]}.")
