"""Runs a graph's steps one by one from Python: on tensors, or on stand-ins that have only a shape."""

from __future__ import annotations

import copy
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

from dygrad.kernels.core.device import CPU, Device
from dygrad.kernels.core.dtype import ALL
from dygrad.kernels.core.errors import DygradError, InvalidArgumentError
from dygrad.kernels.core.generator import default_generator
from dygrad.kernels.core.modes import swap_autocast
from dygrad.kernels.core.place import Place
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.tensor import Tensor, empty
from dygrad.kernels.dispatch.declare import for_every_op
from dygrad.kernels.dispatch.interop import from_data
from dygrad.kernels.graph.program import (
    CONTROL_OPS,
    DEVICE,
    SEED,
    STREAM,
    Fresh,
    Graph,
    Guard,
    Pattern,
    SizeExpr,
    Step,
    Value,
    leaves,
)
from dygrad.kernels.graph.sizes import calculate
from dygrad.kernels.ops.view import reshape, subscript, unbind

Node = TypeVar("Node")
SameWalk = TypeVar("SameWalk", bound="ShapeWalk")
Shapes = tuple[tuple[int, ...], ...]

# How ops and size expressions refuse sizes.
WALK_ERRORS = (DygradError, ArithmeticError, LookupError, TypeError, ValueError)

# A tensor whose elements are read as sizes is computed before the data, so it must be quick to compute.
MOST_SIZE_ELEMENTS = 1 << 16
_SLOW_OPS = ("conv", "conv_transpose", "max_pool", "avg_pool", "attention", "polygamma", "resample")
_PLAIN = frozenset([int, float, bool, type(None)])


class NeedsDataError(InvalidArgumentError):
    """A shape walk has come to the end of a stage."""


class _NoMemory:
    def allocate(self, nbytes: int) -> object:
        return self

    def download(self, *_: object) -> None:
        raise InvalidArgumentError("the elements of a tensor were read where only its shape is known.")


@cache
def shape_device() -> Device:
    """Ops on this device check their arguments and give their results' shapes, and compute nothing."""
    device = Device(Place("shapes"), _NoMemory(), listed=False)
    for_every_op(lambda op: op.register(device.kind, ALL, lambda *_: None))
    return device


def dependencies_first(
    root: Node, needs: Callable[[Node], Iterable[Node]], done: Container[Node]
) -> Iterable[Node]:
    """What `root` needs, and then itself, without recursion. The caller adds each to `done`."""
    pending = [root]
    while pending:
        missing = [] if pending[-1] in done else [node for node in needs(pending[-1]) if node not in done]
        if missing:
            pending += missing
        elif (node := pending.pop()) not in done:
            yield node


def inner_exprs(expr: SizeExpr) -> list[SizeExpr]:
    return [operand for operand in expr.operands if type(operand) is SizeExpr]


def element_of(x: Tensor, position: int) -> Any:
    return subscript(reshape(x, (-1,)), (position,)).item()


class Walk:
    """The tensors and numbers of one run. Under a tracer, this records the graph anew."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.tensors: dict[Value, Tensor] = {}
        self._numbers: dict[SizeExpr, Any] = {}

    def tensor(self, value: Value) -> Tensor:
        return self.tensors[value] if value.constant is None else value.constant

    def element(self, value: Value, position: int) -> Any:
        return element_of(self.tensor(value), position)

    def number(self, expr: SizeExpr) -> Any:
        numbers = self._numbers
        if expr not in numbers:
            for part in dependencies_first(expr, inner_exprs, numbers):
                numbers[part] = self._calculated(part)
        return numbers[expr]

    def _calculated(self, expr: SizeExpr) -> Any:
        if expr.kind == "dim":
            return self.tensor(expr.operands[0])._shape[expr.operands[1]]
        if expr.kind == "item":
            return self.element(*expr.operands)
        return calculate(expr.kind, *[self._numbers[x] if type(x) is SizeExpr else x for x in expr.operands])

    def key(self) -> Sequence[int]:
        return default_generator._next_key()

    def resolve(self, arg: Any) -> Any:
        kind = type(arg)
        if kind is Value:
            return self.tensor(arg)
        if kind is SizeExpr:
            return self.number(arg)
        if kind is tuple:
            return tuple([item if type(item) in _PLAIN else self.resolve(item) for item in arg])
        if kind is slice:
            return slice(*self.resolve((arg.start, arg.stop, arg.step)))
        return self.device if arg is DEVICE else arg

    def results(self, step: Step) -> tuple[Tensor, ...]:
        args = self.resolve(step.args)
        if SEED in step.args:
            key = dict(zip((SEED, STREAM), self.key()))
            args = [key[arg] if type(arg) is Fresh else arg for arg in args]
        with Swapped((swap_autocast, None)):  # the trace has fixed every dtype
            made = step.op(*args)
        return made if type(made) is tuple else (made,)

    def run(self, step: Step) -> None:
        op, args, count = step.op, step.args, len(step.outputs)
        if op is unbind and self.resolve(args[0])._shape[self.resolve(args[1])] != count:
            raise InvalidArgumentError(f"unbind: the axis must have size {count}.")
        if len(made := self.results(step)) != count:
            raise InvalidArgumentError(f"{op.name}: it has {len(made)} results, not {count}.")
        self.tensors.update(zip(step.outputs, made))

    def holds(self, guard: Guard) -> bool:
        return bool(self.number(guard.expr)) is guard.expected

    def follow(self, graph: Graph) -> Guard | None:
        """Run the graph as far as its guards hold. Returns the one that does not."""
        position = 0
        for guard in (*graph.guards, None):
            stop = len(graph.steps) if guard is None else guard.position
            for step in graph.steps[position:stop]:
                self.run(step)
            position = stop
            if guard is not None and not self.holds(guard):
                break
        return guard

    def mismatch(self) -> Value | None:
        """The first value that does not have the dtype and the shape that the graph states."""
        for value, tensor in self.tensors.items():
            if tensor.dtype is not value.dtype or not fits(tensor._shape, value.shape):
                return value
        return None


class ShapeWalk(Walk):
    """A run at some input sizes that takes no memory. It computes only the tensors that are read as sizes.

    It can read the elements of the inputs that are `given`.
    """

    def __init__(self, inputs: Sequence[Value], shapes: Shapes, given: Mapping[Value, Tensor] = {}) -> None:
        super().__init__(shape_device())
        self.shapes = shapes
        self._makers: dict[Value, Step] = {}
        self._contents = _Contents(self)
        for value, shape in zip(inputs, shapes, strict=True):
            self.assume_shape(value, shape)
        for value, tensor in given.items():
            self._contents.tensors[value] = from_data(tensor.detach(), None, CPU)

    def copy(self: SameWalk) -> SameWalk:
        twin = copy.copy(self)
        twin.tensors, twin._makers, twin._numbers = (
            dict(self.tensors),
            dict(self._makers),
            dict(self._numbers),
        )
        twin._contents = _Contents(twin)
        twin._contents.tensors.update(self._contents.tensors)
        return twin

    def assume_shape(self, value: Value, shape: tuple[int, ...]) -> None:
        self.tensors[value] = empty(shape, value.dtype, self.device)

    def assume_number(self, expr: SizeExpr, number: float) -> None:
        self._numbers[expr] = number

    def tensor(self, value: Value) -> Tensor:
        if value.constant is not None and value not in self.tensors:
            self.tensors[value] = empty(value.shape, value.dtype, self.device)
        return self.tensors[value]

    def key(self) -> Sequence[int]:
        return 0, 0

    def run(self, step: Step) -> None:
        if step.op in CONTROL_OPS:
            raise NeedsDataError(f"the results of a {step.op.name} depend on the data.")
        super().run(step)
        self._makers.update(dict.fromkeys(step.outputs, step))

    def element(self, value: Value, position: int) -> Any:
        for needed in dependencies_first(value, self._sources, self._contents.tensors):
            if needed.constant is None:
                self._contents.run(self._makers[needed])
            else:
                self._contents.tensors[needed] = from_data(needed.constant, None, CPU)
        return self._contents.element(value, position)

    def _sources(self, value: Value) -> Iterable[Value]:
        step = self._makers.get(value)
        is_drawn = step is not None and any(type(x) is Fresh and x is not DEVICE for x in leaves(step.args))
        if is_drawn or (step is None and value.constant is None):
            raise NeedsDataError("a size depends on the data, and not on its shape alone.")
        made = sum(self.tensors[output]._numel for output in step.outputs) if step else 0
        if self.tensor(value)._numel > MOST_SIZE_ELEMENTS or made > 3 * MOST_SIZE_ELEMENTS:
            raise InvalidArgumentError(f"a size is computed from over {MOST_SIZE_ELEMENTS} elements.")
        if step is None:
            return ()
        if step.op.name in _SLOW_OPS:
            raise InvalidArgumentError(f"a size cannot be computed by {step.op.name}.")
        return step.inputs()


class _Contents(Walk):
    """The real tensors behind a ShapeWalk's stand-ins."""

    def __init__(self, shapes: ShapeWalk) -> None:
        super().__init__(CPU)
        self._numbers = shapes._numbers

    def tensor(self, value: Value) -> Tensor:
        return self.tensors[value]


def fits(shape: tuple[int, ...], pattern: Pattern) -> bool:
    if len(shape) != len(pattern):
        return False
    for size, want in zip(shape, pattern):  # noqa: SIM110 (a generator takes three times as long)
        if want != size and want is not None:
            return False
    return True
