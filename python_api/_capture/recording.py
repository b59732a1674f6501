"""A graph while it is being recorded, with the walks that tell which sizes vary.

Each step is also run, on stand-ins, at many other input sizes. A size that is the same at all of them is
given to the model as a plain int. That is only a presumption, but the graph states it, and it is checked
whenever the graph meets new input sizes. Input sizes at which a guard does not hold take another path through
the model, and are set aside for a trace of their own.
"""

from __future__ import annotations

import linecache
import os
import sys
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, NamedTuple, NoReturn

from dygrad.kernels.core.dtype import DType
from dygrad.kernels.core.errors import NotFoundError, UnimplementedError
from dygrad.kernels.core.modes import swap_tracer
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.graph.program import SEED, Graph, Guard, Port, SizeExpr, Step, Value, leaves
from dygrad.kernels.graph.walk import WALK_ERRORS, Shapes, ShapeWalk
from dygrad.kernels.ops.view import bitcast

# What a value depends on, at most.
CONSTANTS, SIZES, DATA = range(3)


class UntraceableError(UnimplementedError):
    """The model does something that a saved program cannot hold."""


class untraced:
    """A block whose ops and reads of tensors are the tracer's own."""

    def __enter__(self) -> None:
        self._tracer = swap_tracer(None)

    def __exit__(self, *_: object) -> None:
        swap_tracer(self._tracer)


def is_inexact(dtype: DType) -> bool:
    return dtype.is_floating_point or dtype.is_complex


def is_empty(shapes: Shapes) -> bool:
    return any(0 in shape for shape in shapes)


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def is_models_own(frame: FrameType) -> bool:
    return _package(frame).partition(".")[0] not in ("dygrad", "numpy")


def _callers() -> tuple[FrameType, FrameType | None]:
    """The innermost frame outside the tracer, and the model's innermost own frame if there is one."""
    frame = sys._getframe(1)
    while (
        _package(frame).startswith(("dygrad._capture", "dygrad.kernels.graph", "dygrad.jit"))
        and frame.f_back is not None
    ):
        frame = frame.f_back
    own: FrameType | None = frame
    while own is not None and not is_models_own(own):
        own = None if _package(own) == "dygrad._capture.model" else own.f_back
    return frame, own


def refusal_at(frame: FrameType, line: int, problem: str, advice: str) -> UntraceableError:
    path = frame.f_code.co_filename
    source = linecache.getline(path, line).strip()
    place = f'File "{path}", line {line}, in {frame.f_code.co_name}' + f"\n    {source}" * bool(source)
    return UntraceableError(f"jit.save: {problem}, at\n  {place}\n{advice}")


def refusal_here(problem: str, advice: str) -> UntraceableError:
    caller, own = _callers()
    frame = own or caller
    return refusal_at(frame, frame.f_lineno, problem, advice)


class Failure(NamedTuple):
    """An op that raised an error, and the input sizes at which it would not."""

    step: Step
    survivors: list[Shapes]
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
        self.own_guards: list[Guard] = []  # those that the model's code asks for, and not dygrad's
        self.turned_guards: set[Guard] = set()  # those that some probe with elements does not pass
        self.sample = ShapeWalk(self.inputs, sample)
        self.walks = [ShapeWalk(self.inputs, shapes) for shapes in probes if shapes != sample]
        self._empty_walks = {walk for walk in self.walks if is_empty(walk.shapes) and not is_empty(sample)}
        self.diverted: list[Shapes] = []
        self.last_diverted: list[Shapes] = []  # by the last guard that diverted any
        self.depends_on: dict[Value, int] = dict.fromkeys(self.inputs, DATA)
        self.differentiable: set[Value] = set()  # those that a gradient can flow through
        self.refusals: dict[Value, str] = {}  # what backward would need at a value, and cannot have
        self.measured: set[Value] = set()  # whose presumed sizes the graph may rely on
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

        def survives(walk: ShapeWalk) -> bool:
            try:
                walk.results(step)
            except WALK_ERRORS:
                return False
            return True

        self.failure = Failure(
            step, [walk.shapes for walk in self.walks if survives(walk)], not survives(self.sample)
        )
        is_lack = isinstance(error, (TypeError, NotImplementedError, NotFoundError))  # the same for any input
        is_variable = self._dependence(args) != CONSTANTS and (
            self.failure.survivors or not self.failure.is_of_sizes
        )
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
        caller, own = _callers()
        frame = own or caller
        # Enough to find the line by, and none of the model's code.
        origin = f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
        if caller is not own:
            origin = f"{caller.f_code.co_name.strip('_')}, called at {origin}" if own else _package(caller)
        guard = self.guards[expr] = Guard(expr, expected, origin, len(self.steps))
        if caller is own:
            self.own_guards.append(guard)
        before = len(self.diverted)
        self.keep(lambda walk: walk.holds(guard))
        if diverted := self.diverted[before:]:
            self.last_diverted = diverted
        if not all(map(is_empty, diverted)):
            self.turned_guards.add(guard)

    def keep(self, agrees: Callable[[ShapeWalk], bool]) -> None:
        """Divert the walks that do not agree, and drop those that fail: the model cannot take their sizes."""
        kept = []
        with untraced():
            for walk in self.walks:
                try:
                    if agrees(walk):
                        kept.append(walk)
                    else:
                        self.diverted.append(walk.shapes)
                except WALK_ERRORS:
                    pass
        self.walks = kept

    def witnesses(self) -> list[ShapeWalk]:
        """The walks that count as evidence. With an empty input, even x[:1] would seem to vary."""
        return [walk for walk in self.walks if walk not in self._empty_walks]

    def add(self, op: Op, args: tuple[Any, ...], count: int = 1) -> tuple[Value, ...]:
        """Append a step with `count` results, and find their dtypes and shapes."""
        outputs = tuple([Value.__new__(Value) for _ in range(count)])
        for value in outputs:
            value.constant, value.name = None, ""
        step = Step(op, args, outputs)

        def runs(walk: ShapeWalk) -> bool:
            walk.run(step)
            return True

        with untraced():
            self.sample.run(step)
            self.keep(runs)
            witnesses, dependence = self.witnesses(), self._dependence(args)
            has_gradient = op is not bitcast and not self.differentiable.isdisjoint(step.inputs())
            for value in outputs:
                tensor = self.sample.tensors[value]
                shapes = [tensor._shape, *[walk.tensors[value]._shape for walk in witnesses]]
                value.dtype = tensor.dtype
                value.shape = tuple([sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes)])
                self.depends_on[value] = dependence
                if has_gradient and is_inexact(value.dtype):
                    self.differentiable.add(value)
            self.keep(lambda walk: walk.mismatch(outputs) is None)
        self.steps.append(step)
        self.failure = None
        return outputs

    def _dependence(self, args: tuple[Any, ...]) -> int:
        def of(leaf: Any) -> int:
            if type(leaf) is Value:
                return self.depends_on.get(leaf, CONSTANTS)
            return DATA if leaf is SEED else SIZES if type(leaf) is SizeExpr else CONSTANTS

        return max(map(of, leaves(args)), default=CONSTANTS)

    def graph(self, outputs: Sequence[Value]) -> Graph:
        guards = tuple(self.guards.values())
        return Graph(self.inputs, tuple(self.steps), tuple(outputs), guards, self.sample.shapes)
