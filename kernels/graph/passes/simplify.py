"""Passes that only take steps away: constants are folded, and repeats and idle steps are dropped."""

from __future__ import annotations

import math
from collections.abc import Hashable

from dygrad.kernels.core.errors import DygradError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.dispatch.views import View
from dygrad.kernels.graph.passes.editor import Editor, are_constant, constant_of, is_plain
from dygrad.kernels.graph.passes.matching import scaling
from dygrad.kernels.graph.program import SEED, Step, Value
from dygrad.kernels.ops.copy import cast, clone, concat
from dygrad.kernels.ops.view import bitcast, broadcast, reshape, subscript, transpose, unbind

SPARE = 1 << 22  # elements
_NEVER_COPY = (transpose, subscript, broadcast, unbind, bitcast)
_WHOLE = slice(None)


def _stored(tensor: Tensor) -> int:
    return math.prod([size for size, stride in zip(tensor._shape, tensor._strides) if stride])


def _growth(editor: Editor, step: Step) -> float:
    """The elements that folding the step would add to the constants; infinite if it cannot be folded."""
    if not (are_constant(*step.inputs()) and is_plain(step.args)):
        return math.inf
    if step.op in _NEVER_COPY:
        return 0
    sizes = [[math.inf if size is None else size for size in value.shape] for value in step.outputs]
    freed = [_stored(constant_of(value)) for value in {*step.inputs()} if editor.sole_user(value)]
    return sum(map(math.prod, sizes)) - sum(freed)


def fold_constants(editor: Editor, but: Op | None = None) -> None:
    """Steps on constants run now, as long as the constants grow by no more than their own size and SPARE."""
    constants = {value for step in editor.steps() for value in step.inputs() if value.constant is not None}
    room: float = SPARE + sum([_stored(constant_of(value)) for value in constants])
    for step in editor.steps():
        growth = _growth(editor, step)
        if step.op is but or not growth <= room:
            continue
        try:
            results = editor.computed(step.op, *step.args)
        except DygradError:  # Each run will raise it.
            continue
        room -= max(growth, 0)
        for value, result in zip(step.outputs, results):
            editor.alias(value, result)


def merge_repeats(editor: Editor) -> None:
    seen: dict[Hashable, tuple[Value, ...]] = {}
    for step in editor.steps():
        if any(arg is SEED for arg in step.args):
            continue
        first = seen.setdefault(editor.identity(step.op, step.args), step.outputs)
        if first is not step.outputs:
            for value, other in zip(step.outputs, first):
                editor.alias(value, other)


def is_dense(editor: Editor, value: Value) -> bool:
    """Whether the value is known to be contiguous."""
    step = editor.producer(value)
    if step is not None and step.op is reshape:
        step = editor.producer(step.args[0])
    return step is not None and not isinstance(step.op, View)


def axes_of(step: Step) -> tuple[int, ...] | None:
    """The order of axes that a transpose gives."""
    x, perm = step.args
    return tuple([axis % len(x.shape) for axis in perm]) if type(perm) is tuple and is_plain(perm) else None


def _joined(editor: Editor, step: Step) -> Step | None:
    """One reshape or transpose in place of two."""
    inner = editor.producer(step.args[0], step.op)
    if inner is None:
        return None
    source = inner.args[0]
    if step.op is reshape:
        copies_once = editor.sole_user(step.args[0]) is not None or is_dense(editor, source)
        return Step(reshape, (source, step.args[1]), step.outputs) if copies_once else None
    first, second = axes_of(inner), axes_of(step)
    if first is None or second is None:
        return None
    return Step(transpose, (source, tuple([first[axis] for axis in second])), step.outputs)


def _is_same_view(step: Step) -> bool:
    x, out = step.args[0], step.outputs[0]
    if step.op is transpose:
        return axes_of(step) == tuple(range(len(x.shape)))
    if step.op is subscript:
        return all(item is Ellipsis or item == _WHOLE for item in step.args[1])
    # A reshape keeps the number of elements, which determines one unknown size.
    return x.shape == out.shape and 0 not in x.shape and x.shape.count(None) <= (step.op is reshape)


def _copied(step: Step) -> Value | None:
    """The value of which the step makes a mere copy."""
    x, out = step.args[0], step.outputs[0]
    if step.op is clone or (step.op in (cast, concat) and len(step.args) == 2 and x.dtype is out.dtype):
        return x
    found = scaling(step)
    return found[0] if found is not None and found[1] == 1 else None


def drop_idle_steps(editor: Editor) -> None:
    """Views that change nothing, chains of reshapes or of transposes, and copies that no step gains from."""
    keeps_layouts = any(editor.steps(bitcast))  # It refuses some strides.
    for step in editor.steps():
        out = step.outputs[0]
        joined = _joined(editor, step) if step.op in (reshape, transpose) else None
        if joined is not None and not keeps_layouts:
            editor.replace(step, joined)
            step = joined
        if step.op in (reshape, transpose, subscript, broadcast):
            if _is_same_view(step):
                editor.alias(out, step.args[0])
            continue
        source = None if keeps_layouts else _copied(step)
        # With several readers, each might make the contiguous copy for itself.
        if source is not None and (is_dense(editor, source) or editor.sole_user(out) is not None):
            editor.alias(out, source)
