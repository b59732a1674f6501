"""Moves transposes later in a graph, through the steps that work on any order of axes.

Two that undo each other then meet and vanish, and the steps between them read contiguous tensors.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dygrad.kernels.core.layout import parse_axes
from dygrad.kernels.dispatch.elementwise import Elementwise
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.dispatch.reduction import Reduction
from dygrad.kernels.graph.passes.editor import Editor, is_plain, like
from dygrad.kernels.graph.passes.simplify import axes_of
from dygrad.kernels.graph.program import Step, Value
from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.ops.batch_norm import fixed_batch_norm, fixed_batch_norm_relu
from dygrad.kernels.ops.copy import cast, clone, concat, embed
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.resampling import resample
from dygrad.kernels.ops.split import split
from dygrad.kernels.ops.view import subscript, transpose

Call = tuple[Op, tuple[Any, ...]]


class Move:
    """Rewrites one step that reads `transpose(source, perm)`, so that it reads the source."""

    def __init__(self, editor: Editor, step: Step, perm: Shape) -> None:
        self.editor, self.step, self.perm = editor, step, perm
        self.back = tuple([perm.index(axis) for axis in range(len(perm))])
        self.steps: list[Step] = []

    def reordered(self, items: tuple[Any, ...]) -> tuple[Any, ...]:
        """One item for each axis, in the source's order."""
        return tuple([items[axis] for axis in self.back])

    def operand(self, arg: Any) -> Any:
        """A tensor that broadcasts to the step's result, with its axes in the source's order."""
        if type(arg) is not Value or not arg.shape:
            return arg
        inner = self.editor.producer(arg, transpose)
        if inner is not None and axes_of(inner) == self.perm:
            return inner.args[0]
        if missing := len(self.perm) - len(arg.shape):
            shape = (1,) * missing + arg.shape
            arg = self.editor.emit(self.steps, subscript, arg, (None,) * missing, shape=shape)
        arg = self.editor.emit(self.steps, transpose, arg, self.back, shape=self.reordered(arg.shape))
        return arg if arg.constant is None else self.editor.fold(clone, arg)

    def _key(self, key: tuple[Any, ...]) -> tuple[Any, ...] | None:
        if any(type(item) is not slice for item in key):
            return None
        return self.reordered(key + (slice(None),) * (len(self.perm) - len(key)))

    def args(self) -> tuple[Any, ...] | None:
        """The step's arguments for the source's order of axes; None if it has none."""
        op, (x, *rest) = self.step.op, self.step.args
        if type(op) is Elementwise or op is cast:
            return tuple(map(self.operand, self.step.args))
        if op is subscript:
            key = self._key(rest[0])
            return key and (self.operand(x), key)
        if op is embed:
            key = self._key(rest[1])
            return key and (self.operand(x), self.reordered(rest[0]), key)
        if op in (fixed_batch_norm, fixed_batch_norm_relu) and type(rest[5]) is int:
            return self.operand(x), *rest[:4], self.operand(rest[4]), self.perm[rest[5]], rest[6]
        if type(op) is Reduction and is_plain(self.step.args):
            axes = parse_axes(rest[0], len(self.perm), op.name)
            kept = [source for axis, source in enumerate(self.perm) if axis not in axes]
            if rest[1] or kept == sorted(kept):
                return self.operand(x), tuple(sorted([self.perm[axis] for axis in axes])), rest[1]
        if op is resample and type(rest[0]) is int:
            return self.operand(x), self.perm[rest[0]], *rest[1:]
        if op is concat and type(rest[-1]) is int:
            return *map(self.operand, self.step.args[:-1]), self.perm[rest[-1]]
        if (op is split or (op is take and len(rest[0].shape) == 1)) and type(rest[1]) is int:
            return self.operand(x), rest[0], self.perm[rest[1]]
        return None


def as_it_is(move: Move) -> Call | None:
    args = move.args()
    return None if args is None else (move.step.op, args)


class Transposes:
    """The transposed views that are being moved."""

    def __init__(self, editor: Editor) -> None:
        self.editor = editor
        self.views: set[Value] = set()

    def _leader(self, step: Step) -> Step | None:
        """The transpose that `step` should follow. A tensor that is broadcast does not lead a larger one."""
        is_elementwise = type(step.op) is Elementwise
        for arg in step.inputs() if is_elementwise or step.op is concat else step.args[:1]:
            inner = self.editor.producer(arg, transpose)
            if inner and arg in self.views and (not is_elementwise or arg.shape == step.outputs[0].shape):
                return inner
        return None

    def _join(self, step: Step, source: Value, perm: Shape) -> None:
        (out,) = step.outputs
        if perm == tuple(range(len(perm))) and not self.editor.is_output(out):
            self.editor.alias(out, source)
        else:
            self.editor.replace(step, Step(transpose, (source, perm), step.outputs))
            self.views.add(out)

    def move(self, rewrite: Callable[[Move], Call | None] = as_it_is) -> None:
        editor = self.editor
        for step in editor.steps():
            leader = self._leader(step)
            perm = None if leader is None else axes_of(leader)
            if leader is None or perm is None:
                continue
            if step.op is clone:
                self._join(step, leader.args[0], perm)
            elif step.op is transpose and (outer := axes_of(step)):
                self._join(step, leader.args[0], tuple([perm[axis] for axis in outer]))
            elif call := rewrite(move := Move(editor, step, perm)):
                self._put(move, *call)

    def _put(self, move: Move, op: Op, args: tuple[Any, ...]) -> None:
        outputs = move.step.outputs[: 1 if len(op.outputs) < len(move.step.op.outputs) else None]
        if len(outputs[0].shape) < len(move.perm):  # a reduction, whose axes come out in the right order
            self.editor.replace(move.step, *move.steps, Step(op, args, outputs))
            return
        results = tuple([like(out, move.reordered(out.shape)) for out in outputs])
        views = [Step(transpose, (result, move.perm), (out,)) for result, out in zip(results, outputs)]
        self.editor.replace(move.step, *move.steps, Step(op, args, results), *views)
        self.views.update(outputs)

    def materialize(self, *read_strides: Op) -> None:
        """Each view that is left is copied once, for the graph's outputs and all ops but `read_strides`."""
        editor = self.editor
        for step in editor.steps(transpose):
            (out,) = step.outputs
            if out not in self.views:
                continue
            view = like(out)
            editor.replace(step, step._replace(outputs=(view,)), Step(clone, (view,), (out,)))
            for user in editor.users(out):
                if user.op in read_strides:
                    args = tuple([view if arg is out else arg for arg in user.args])
                    editor.replace(user, user._replace(args=args))
