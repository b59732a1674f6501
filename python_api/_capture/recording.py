"""A graph while it is being recorded, with the probes that tell which sizes vary.

Note: probes. Each step's shape rule also runs at other input sizes, the probes. A size that is the same at
all of them is given to the model as a plain int. That is a guess, but the graph states it, and it is checked
whenever the graph meets new input sizes. So a wrong guess gives an error, and never a wrong result.
"""

from __future__ import annotations

import linecache
import os
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import dropwhile, takewhile
from types import FrameType
from typing import Any, NamedTuple, NoReturn

from dygrad._capture.forks import SHIFTS, Probe, with_few_forks
from dygrad.kernels.core.dtype import DType, bool_
from dygrad.kernels.core.errors import NotFoundError, UnimplementedError
from dygrad.kernels.core.modes import swap_tracer
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.storage import newest_serial
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.graph.program import (
    MOST_NESTED_GRAPHS,
    SEED,
    Graph,
    Guard,
    Port,
    SizeExpr,
    Step,
    Value,
    common_pattern,
    leaves,
)
from dygrad.kernels.graph.walk import WALK_ERRORS, Shapes
from dygrad.kernels.ops.view import bitcast

Stack = list[tuple[FrameType, int]]  # each with its line
_TRACER = ("dygrad._capture", "dygrad.kernels.graph", "dygrad.jit")

# What a value depends on, at most. DATA_SIZES are sizes that depend on data.
CONSTANTS, SIZES, DATA_SIZES, DATA = range(4)
_MOST_FORKS_AT_ONCE = 6


class UntraceableError(UnimplementedError):
    """The model does something that a saved program cannot hold."""


def untraced() -> Swapped:
    """A block whose ops and reads of tensors are the tracer's own."""
    return Swapped((swap_tracer, None))


def is_inexact(dtype: DType) -> bool:
    return dtype.is_floating_point or dtype.is_complex


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def _callers() -> Stack:
    """The frames between the tracer and its call of the model, the innermost first."""
    stack = dropwhile(lambda place: _module(place[0]).startswith(_TRACER), traceback.walk_stack(None))
    return [next(stack), *takewhile(lambda place: _module(place[0]) != "dygrad._capture.model", stack)]


def _is_replaying() -> bool:
    """Whether the tracer was called for a loaded program, which repeats the guards that it has."""
    modules = (_module(frame) for frame, _ in traceback.walk_stack(None))
    return "dygrad._capture.retracing" in takewhile(lambda name: name.startswith(_TRACER), modules)


def _users_place(stack: Stack) -> tuple[FrameType, int] | None:
    return next((at for at in stack if _module(at[0]).partition(".")[0] not in ("dygrad", "numpy")), None)


def _origin(stack: Stack) -> str:
    """Enough to find a comparison by, and none of the model's code."""
    if (place := _users_place(stack)) is None:
        return _module(stack[0][0])
    line = f"{os.path.basename(place[0].f_code.co_filename)}:{place[1]}"
    return line if place is stack[0] else f"{stack[0][0].f_code.co_name.strip('_')}, called at {line}"


def refusal_at(stack: Stack, problem: str, advice: str) -> UntraceableError:
    frame, line = _users_place(stack) or stack[0]
    path = frame.f_code.co_filename
    source = linecache.getline(path, line).strip()
    place = f'File "{path}", line {line}, in {frame.f_code.co_name}' + f"\n    {source}" * bool(source)
    return UntraceableError(f"jit.save: {problem}, at\n  {place}\n{advice}")


def refusal_here(problem: str, advice: str) -> UntraceableError:
    return refusal_at(_callers(), problem, advice)


class Failure(NamedTuple):
    """An op that raised an error, and the probes that pass its shape rule."""

    step: Step
    passing: list[Shapes]
    is_of_sizes: bool  # and not of the data, or of recording gradients


class Recording:
    def __init__(self, ports: Sequence[Port], sample: Shapes, probes: Sequence[Shapes]) -> None:
        self.is_open = True
        self.refusal: UntraceableError | None = None
        self.refusal_if_caught: UntraceableError | None = None
        self.failure: Failure | None = None  # of the last op
        self.inputs = tuple([Value(port.dtype, port.shape, name=port.name) for port in ports])
        self.steps: list[Step] = []
        self.guards: dict[SizeExpr, Guard] = {}
        self.sample = Probe(self.inputs, sample)
        self.probes = [Probe(self.inputs, shapes) for shapes in dict.fromkeys(probes) if shapes != sample]
        self.departed: list[Shapes] = []  # the probes that went the other way at a guard
        self.two_sided: set[SizeExpr] = set()  # the guards at which some did
        self.depends_on: dict[Value, int] = dict.fromkeys(self.inputs, DATA)
        self.differentiable: set[Value] = set()  # those that a gradient can flow through
        self.refusals: dict[Value, str] = {}  # what backward would need at a value, and cannot have
        self.measured: set[Value] = set()  # those whose sizes were read, so the graph may rely on them
        self.names: dict[SizeExpr, str] = {}  # of the sizes that were printed
        self._exprs: dict[tuple[Any, ...], SizeExpr] = {}
        self.makers: dict[Value, Step] = {}
        self.is_staged = False  # whether a path or a size has depended on data
        self.depth = self.first_serial = 0  # of the graph that is being recorded, and of its storages
        self.departures: dict[Probe, Guard] = {}
        self._data_axes: set[tuple[Value, int]] = set()
        self._data_exprs: set[SizeExpr] = set()
        # For the search: the inner graphs' steps and guards in line, and the numbers that data gave.
        self.flat_steps: list[Step] = []
        self._flat_guards: list[Guard] = []
        self.numbers_read: dict[SizeExpr, Any] = {}
        self._read: set[SizeExpr] = set()  # those of them that the present walks have

    @property
    def walks(self) -> list[Probe]:
        return [self.sample, *self.probes]

    @contextmanager
    def inner(self) -> Iterator[None]:
        """A block that records a graph of its own, with copies of the walks."""
        if self.depth == MOST_NESTED_GRAPHS:
            self.refuse(f"branches and loops are nested over {self.depth} deep", "Put some side by side.")
        outer = self.steps, self.guards, self.sample, self.probes, self._read, self.first_serial, self.depth
        self.sample, *self.probes = [walk.inner() for walk in self.walks]
        self.steps, self.guards, self._read, self.first_serial = [], {}, set(self._read), newest_serial() + 1
        self.is_staged, self.depth = True, self.depth + 1
        try:
            yield
        finally:
            self.steps, self.guards, self.sample, self.probes, self._read, self.first_serial, self.depth = (
                outer
            )

    def read(self, expr: SizeExpr, number: Any) -> Any:
        """Note an element of the data that is used as a size. Returns its number in the sample."""
        if expr not in self._read:
            self._read.add(expr)
            self.is_staged, self.numbers_read[expr] = True, number
            # A position may have room to move only in a fork where a loop's state has grown.
            grown = [w for w in self.probes if w.shapes == self.sample.shapes and w.shift is None]
            forks = [*map(self.sample.fork, SHIFTS), *[walk.fork(SHIFTS[0]) for walk in grown[-3:]]]
            self.probes = with_few_forks([*self.probes, *forks])
            for walk in self.walks:
                walk.assume_number(expr, walk.shift(number) if walk.shift else number)
        return self.sample.number(expr)

    def assume_shapes(
        self, values: Sequence[Value], choices: Mapping[Probe, Sequence[Shapes]]
    ) -> dict[Probe, Shapes]:
        """Each walk takes its first choice of shapes, and forks for the others. Returns the forks."""
        walks = [walk for walk in self.walks if walk in choices]
        others = [
            (w, shapes) for w in walks for shapes in dict.fromkeys(choices[w]) if shapes != choices[w][0]
        ]
        forks = {walk.fork(): shapes for walk, shapes in others[:_MOST_FORKS_AT_ONCE]}
        taken = {walk: choices[walk][0] for walk in walks} | forks
        for i, value in enumerate(values):
            for walk, shapes in taken.items():
                walk.assume_shape(value, shapes[i])
            value.shape = common_pattern([shapes[i] for walk in walks for shapes in choices[walk]])
            self.depends_on[value] = DATA
            for walk, shapes in others:
                self._note_data_axes(value, shapes[i], choices[walk][0][i])
        self.probes = with_few_forks([*taken][1:])
        self._compare_forks(values)
        return forks

    def _note_data_axes(self, value: Value, one: tuple[int, ...], other: tuple[int, ...]) -> None:
        self._data_axes.update((value, axis) for axis, size in enumerate(one) if size != other[axis])

    def _compare_forks(self, values: Sequence[Value]) -> None:
        for walk in self.probes if self.is_staged else ():
            for value in values if walk.shapes == self.sample.shapes else ():
                self._note_data_axes(value, walk.tensors[value]._shape, self.sample.tensors[value]._shape)

    def size_equal_to(self, number: int) -> SizeExpr | None:
        """The last dynamic size that the model has read, of those that have this number in the sample."""
        sizes = [expr for expr in self._exprs.values() if expr.kind == "dim" and expr not in self._data_exprs]
        known = [expr for expr in sizes if expr.operands[0] in self.sample.tensors]
        return next((expr for expr in reversed(known) if self.sample.number(expr) == number), None)

    def refuse(self, problem: str, advice: str) -> NoReturn:
        self.refuse_with(refusal_here(problem, advice))

    def refuse_with(self, error: UntraceableError) -> NoReturn:
        """The error is kept too, since the model, or NumPy, may catch it and go on."""
        self.refusal = self.refusal or error
        raise error

    def note_failure(self, op: Op, args: tuple[Any, ...], error: Exception) -> None:
        """A model that catches the error has branched, on whatever made the op fail."""
        step = Step(op, args, ())
        walks = _accepting(self.walks, lambda walk: walk.results(step))
        self.failure = Failure(step, [walk.shapes for walk in walks], self.sample not in walks)
        is_lack = isinstance(error, (TypeError, NotImplementedError, NotFoundError))  # the same for any input
        is_variable = walks and self._dependence(args) != CONSTANTS
        if is_variable and not is_lack and self.refusal_if_caught is None:
            self.refusal_if_caught = refusal_here(
                f"the model catches an error that {op.name} raises only for some inputs",
                "Compare sizes with `if`, and choose between values with dygrad.where().",
            )

    def expr(self, kind: str, *operands: Any) -> SizeExpr:
        key = kind, *[repr(item) if type(item) is float else item for item in operands]
        expr = self._exprs.setdefault(key, SizeExpr(kind, operands))
        if self._dependence(operands) >= DATA_SIZES if kind != "dim" else operands in self._data_axes:
            self._data_exprs.add(expr)
        return expr

    def sizes_of(self, value: Value) -> tuple[Any, ...]:
        """An int or a size expression for each axis."""
        if self.is_staged or any(None in port.shape for port in self.inputs):
            self.measured.add(value)
        return tuple([self.expr("dim", value, i) if n is None else n for i, n in enumerate(value.shape)])

    def guard(self, expr: SizeExpr, expected: bool) -> None:
        if expr in self.guards:
            return
        callers = _callers()
        if expr in self._data_exprs and _users_place(callers) is callers[0] and not _is_replaying():
            self.refuse(
                "the model branches on a size that depends on the values of its input",
                "Choose with static.nn.cond, on an element of dygrad.shape(x).",
            )
        guard = self.guards[expr] = Guard(expr, expected, _origin(callers), len(self.steps))
        self._flat_guards.append(guard._replace(position=len(self.flat_steps)))
        self.evaluate(expr)
        if departed := [walk for walk in self.probes if not walk.holds(guard)]:
            self.probes = [walk for walk in self.probes if walk.holds(guard)]
            self.departed += [walk.shapes for walk in departed]
            self.departures.update(dict.fromkeys(departed, guard))
            self.two_sided.add(expr)

    def evaluate(self, expr: SizeExpr) -> list[Any]:
        """Its number at each probe."""
        self.probes = _accepting(self.probes, lambda walk: walk.number(expr))
        return [walk.number(expr) for walk in self.probes]

    def add(self, op: Op, args: tuple[Any, ...], count: int = 1) -> tuple[Value, ...]:
        """Append a step with `count` results, and find their dtypes and shapes. No tracer may be set."""
        step = Step(op, args, tuple([Value(bool_, ()) for _ in range(count)]))
        self.sample.run(step)
        self.probes = _accepting(self.probes, lambda walk: walk.run(step))
        dependence = self._dependence(args)
        has_gradient = op is not bitcast and not self.differentiable.isdisjoint(step.inputs())
        for value in step.outputs:
            tensors = [walk.tensors[value] for walk in self.walks]
            value.dtype, value.shape = tensors[0].dtype, common_pattern([x._shape for x in tensors])
            self.depends_on[value] = dependence
            if has_gradient and is_inexact(value.dtype):
                self.differentiable.add(value)
        self._compare_forks(step.outputs)
        self.makers.update(dict.fromkeys(step.outputs, step))
        self.steps.append(step)
        self.flat_steps.append(step)
        self.failure = None
        return step.outputs

    def _dependence(self, args: tuple[Any, ...]) -> int:
        def of(leaf: Any) -> int:
            if type(leaf) is Value:
                return self.depends_on.get(leaf, CONSTANTS)
            if type(leaf) is SizeExpr:
                return DATA_SIZES if leaf in self._data_exprs else SIZES
            return DATA if leaf is SEED else CONSTANTS

        return max(map(of, leaves(args)), default=CONSTANTS)

    def graph(self, outputs: Sequence[Value]) -> Graph:
        guards = tuple(self.guards.values())
        return Graph(self.inputs, tuple(self.steps), tuple(outputs), guards, self.sample.shapes)

    def flat_graph(self) -> Graph:
        """It has no outputs. Given `numbers_read`, a shape walk can follow it to its end."""
        return Graph(self.inputs, tuple(self.flat_steps), (), tuple(self._flat_guards), self.sample.shapes)


def _accepting(walks: Sequence[Probe], action: Callable[[Probe], object]) -> list[Probe]:
    """The walks for which `action` raises no error. The model cannot take the sizes of the others."""
    kept = []
    with untraced():
        for walk in walks:
            with suppress(*WALK_ERRORS):
                action(walk)
                kept.append(walk)
    return kept
