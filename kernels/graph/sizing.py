"""A shape walk as a machine, for a graph that keeps meeting new sizes. It takes a third of the time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.tensor import Tensor, empty
from dygrad.kernels.dispatch.interop import from_data
from dygrad.kernels.graph.machine import Call, Machine
from dygrad.kernels.graph.program import DEVICE, Fresh, SizeExpr, Step, Value, leaves
from dygrad.kernels.graph.sizes import calculate
from dygrad.kernels.graph.stages import Stage, in_order
from dygrad.kernels.graph.walk import (
    MOST_SIZE_ELEMENTS,
    WALK_ERRORS,
    dependencies_first,
    element_of,
    fits,
    inner_exprs,
    shape_device,
)
from dygrad.kernels.ops.view import unbind


def _require(condition: object) -> tuple[()]:
    if not condition:
        raise ValueError
    return ()


def _require_small(*tensors: Tensor) -> tuple[()]:
    return _require(sum([x._numel for x in tensors]) <= MOST_SIZE_ELEMENTS)


class Sizing:
    """Make one only after a ShapeWalk has passed the stage, since that checks what no size can change."""

    def __init__(self, stage: Stage, wanted: Sequence[Any]) -> None:
        graph, self._calls, self._fixed = stage.graph, list[Call](), list[Any]()
        # The registers of stand-ins and numbers, and of the real tensors that are read as sizes.
        self._slots: dict[Any, int] = {value: i for i, value in enumerate(graph.inputs)}
        self._contents = {value: i for i, value in enumerate(stage.read, len(graph.inputs))}
        self._count = len(self._slots) + len(self._contents)
        self._makers = {value: step for step in graph.steps for value in step.outputs}
        self._values = [*graph.inputs, *self._makers]
        self._call(_require_small, [self._slots[value] for value in stage.read], 0)
        for item in in_order(graph):
            if isinstance(item, Step):
                self._step(item)
            else:
                self._call(
                    lambda x, guard=item: _require(bool(x) is guard.expected), [self._slot(item.expr)], 0
                )
        outputs = [self._slot(arg) for arg in (*self._values, *wanted)]
        self._machine = Machine(self._calls, outputs, self._count, len(self._fixed))

    def __call__(self, inputs: Sequence[Tensor], read: Sequence[Tensor]) -> list[Any] | None:
        """The wanted arguments; or None, if it takes a walk to tell whether the inputs fit, and why not."""
        given = [empty(x._shape, x.dtype, shape_device()) for x in inputs]
        given += [from_data(x.detach(), None, CPU) for x in read]
        try:
            made = self._machine.replay(given, tuple(self._fixed))
        except WALK_ERRORS:
            return None
        for x, value in zip(made, self._values):
            if x.dtype is not value.dtype or not fits(x._shape, value.shape):
                return None
        return made[len(self._values) :]

    def _call(self, function: Callable[..., Any], slots: Sequence[int], results: int = 1) -> range:
        registers = range(self._count, self._count + results)
        self._calls.append(Call(function, tuple(slots), tuple(registers), ()))
        self._count += results
        return registers

    def _constant(self, arg: object) -> int:
        self._fixed.append(arg)
        return -len(self._fixed)

    def _step(self, step: Step) -> None:
        slots, count = [self._slot(arg) for arg in step.args], len(step.outputs)
        if step.op is unbind:
            self._call(lambda x, axis: _require(x._shape[axis] == count), slots, 0)
        self._slots.update(zip(step.outputs, self._call(step.op, slots, count)))

    def _slot(self, arg: Any) -> int:
        kind = type(arg)
        if kind is Value and arg.constant is not None:
            return self._constant(empty(arg.shape, arg.dtype, shape_device()))
        if kind is SizeExpr:
            for part in dependencies_first(arg, inner_exprs, self._slots):
                self._slots[part] = self._number(part)
        if kind is Value or kind is SizeExpr:
            return self._slots[arg]
        if kind is Fresh:
            return self._constant(shape_device() if arg is DEVICE else 0)
        if not any(type(leaf) is SizeExpr for leaf in leaves(arg)):
            return self._constant(arg)
        if kind is slice:
            return self._call(slice, [*map(self._slot, (arg.start, arg.stop, arg.step))])[0]
        return self._call(lambda *items: (items,), [*map(self._slot, arg)])[0]

    def _number(self, expr: SizeExpr) -> int:
        if expr.kind == "item":
            return self._call(
                element_of, [self._content(expr.operands[0]), self._constant(expr.operands[1])]
            )[0]
        function = (lambda x, axis: x._shape[axis]) if expr.kind == "dim" else partial(calculate, expr.kind)
        return self._call(function, [*map(self._slot, expr.operands)])[0]

    def _content(self, value: Value) -> int:
        contents, makers = self._contents, self._makers
        for part in dependencies_first(value, lambda x: makers[x].inputs() if x in makers else (), contents):
            if part.constant is not None:
                contents[part] = self._constant(from_data(part.constant.detach(), None, CPU))
                continue
            op, args, outputs = makers[part]
            self._call(_require_small, [self._slots[output] for output in outputs], 0)
            slots = [
                contents[arg] if type(arg) is Value else self._slot(CPU if arg is DEVICE else arg)
                for arg in args
            ]
            contents.update(zip(outputs, self._call(op, slots, len(outputs))))
        return contents[value]
