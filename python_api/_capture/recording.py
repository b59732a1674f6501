"""A graph while it is being recorded, with the probes that tell which sizes vary.

Note: probes. Each step's shape rule also runs at other input sizes, the probes. A size that is the same at
all of them is given to the model as a plain int. That is a guess, but the graph states it, and it is checked
whenever the graph meets new input sizes. So a wrong guess gives an error, and never a wrong result.
"""

from __future__ import annotations

import linecache
import os
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import dropwhile, takewhile
from types import FrameType
from typing import Any, NamedTuple, NoReturn

from dygrad.kernels.core.dtype import DType, bool_
from dygrad.kernels.core.errors import NotFoundError, UnimplementedError
from dygrad.kernels.core.modes import swap_tracer
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.graph.program import (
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
from dygrad.kernels.graph.walk import WALK_ERRORS, Shapes, ShapeWalk
from dygrad.kernels.ops.view import bitcast

Stack = list[tuple[FrameType, int]]  # each with its line
_TRACER = ("dygrad._capture", "dygrad.kernels.graph", "dygrad.jit")

# What a value depends on, at most.
CONSTANTS, SIZES, DATA = range(3)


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
        self.sample = ShapeWalk(self.inputs, sample)
        self.probes = [ShapeWalk(self.inputs, shapes) for shapes in dict.fromkeys(probes) if shapes != sample]
        self.departed: list[Shapes] = []  # the probes that went the other way at a guard
        self.two_sided: set[SizeExpr] = set()  # the guards at which some did
        self.depends_on: dict[Value, int] = dict.fromkeys(self.inputs, DATA)
        self.differentiable: set[Value] = set()  # those that a gradient can flow through
        self.refusals: dict[Value, str] = {}  # what backward would need at a value, and cannot have
        self.measured: set[Value] = set()  # those whose sizes were read, so the graph may rely on them
        self.names: dict[SizeExpr, str] = {}  # of the sizes that were printed
        self._exprs: dict[tuple[Any, ...], SizeExpr] = {}

    def refuse(self, problem: str, advice: str) -> NoReturn:
        self.refuse_with(refusal_here(problem, advice))

    def refuse_with(self, error: UntraceableError) -> NoReturn:
        """The error is kept too, since the model, or NumPy, may catch it and go on."""
        self.refusal = self.refusal or error
        raise error

    def note_failure(self, op: Op, args: tuple[Any, ...], error: Exception) -> None:
        """A model that catches the error has branched, on whatever made the op fail."""
        step = Step(op, args, ())
        walks = _accepting([self.sample, *self.probes], lambda walk: walk.results(step))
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
        return self._exprs.setdefault(key, SizeExpr(kind, operands))

    def sizes_of(self, value: Value) -> tuple[Any, ...]:
        """An int or a size expression for each axis."""
        if any(None in port.shape for port in self.inputs):
            self.measured.add(value)
        return tuple([self.expr("dim", value, i) if n is None else n for i, n in enumerate(value.shape)])

    def guard(self, expr: SizeExpr, expected: bool) -> None:
        if expr in self.guards:
            return
        guard = self.guards[expr] = Guard(expr, expected, _origin(_callers()), len(self.steps))
        self.evaluate(expr)
        if departed := [walk.shapes for walk in self.probes if not walk.holds(guard)]:
            self.probes = [walk for walk in self.probes if walk.holds(guard)]
            self.departed += departed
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
            tensors = [walk.tensors[value] for walk in (self.sample, *self.probes)]
            value.dtype, value.shape = tensors[0].dtype, common_pattern([x._shape for x in tensors])
            self.depends_on[value] = dependence
            if has_gradient and is_inexact(value.dtype):
                self.differentiable.add(value)
        self.steps.append(step)
        self.failure = None
        return step.outputs

    def _dependence(self, args: tuple[Any, ...]) -> int:
        def of(leaf: Any) -> int:
            if type(leaf) is Value:
                return self.depends_on.get(leaf, CONSTANTS)
            return DATA if leaf is SEED else SIZES if type(leaf) is SizeExpr else CONSTANTS

        return max(map(of, leaves(args)), default=CONSTANTS)

    def graph(self, outputs: Sequence[Value]) -> Graph:
        guards = tuple(self.guards.values())
        return Graph(self.inputs, tuple(self.steps), tuple(outputs), guards, self.sample.shapes)


def _accepting(walks: Sequence[ShapeWalk], action: Callable[[ShapeWalk], object]) -> list[ShapeWalk]:
    """The walks for which `action` raises no error. The model cannot take the sizes of the others."""
    kept = []
    with untraced():
        for walk in walks:
            with suppress(*WALK_ERRORS):
                action(walk)
                kept.append(walk)
    return kept
