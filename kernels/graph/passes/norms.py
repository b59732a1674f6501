"""Finds layer and RMS normalization where a model spells them out."""

from __future__ import annotations

import math
from typing import Any

from dygrad.kernels.core.layout import parse_axes
from dygrad.kernels.graph.passes.editor import Editor, is_plain, like
from dygrad.kernels.graph.passes.matching import WIDE_FLOATS, affine, other_operand, power, scaling
from dygrad.kernels.graph.program import Step, Value
from dygrad.kernels.ops import math as ops, reduction
from dygrad.kernels.ops.layer_norm import layer_norm, rms_norm
from dygrad.kernels.ops.loss import squared_error
from dygrad.kernels.ops.view import reshape, subscript


def _averaged(editor: Editor, value: Any) -> tuple[Value, int] | None:
    """(x, axis) if `value` is the mean of x over the axes from `axis` on, which it keeps."""
    scaled = scaling(editor.producer(value))
    step = editor.producer(value, reduction.mean) or (scaled and editor.producer(scaled[0], reduction.sum))
    if not step or not is_plain(step.args) or not step.args[2]:
        return None
    x, rank = step.args[0], len(step.args[0].shape)
    axes = parse_axes(step.args[1], rank, step.op.name)
    if not axes or axes != tuple(range(axes[0], rank)) or x.dtype is not value.dtype:
        return None
    row = x.shape[axes[0] :]
    if scaled and (None in row or not math.isclose(scaled[1] * math.prod(row), 1, rel_tol=1e-15)):
        return None
    return x, axes[0]


def _inverse_root(editor: Editor, value: Any, exponent: float) -> Any:
    """The value whose inverse square root `value ** exponent` is."""
    for _ in range(2):
        found = power(editor.producer(value))
        if found is None or found[1] not in (-1, 0.5, -0.5):
            break
        value, exponent = found[0], exponent * found[1]
        if exponent == -0.5:
            return value
    return None


def _is_mean(editor: Editor, value: object, x: Value, axis: int) -> bool:
    return _averaged(editor, value) == (x, axis)


def _is_variance(editor: Editor, squares: Value, x: Value, axis: int) -> bool:
    """As `var` computes it, which first takes one element of each row from x."""
    step = editor.producer(squares, squared_error)
    offsets = step and editor.producer(step.args[0], ops.subtract)
    first = offsets and editor.producer(offsets.args[1], subscript)
    if not (step and offsets and first) or not _is_mean(editor, step.args[1], step.args[0], axis):
        return False
    key = (slice(None),) * axis + (slice(1),) * (len(x.shape) - axis)
    return offsets.args[0] is x and first.args == (x, key)


def _normalized(editor: Editor, rows: Any, variance: object, out: Value) -> Step | None:
    """The norm that gives `rows / sqrt(variance)`."""
    padded = affine(editor.producer(variance))
    averaged = padded and padded[1] == 1 and padded[2] >= 0 and _averaged(editor, padded[0])
    if not padded or not averaged or averaged[0].dtype is not out.dtype:
        return None
    (squares, axis), epsilon = averaged, padded[2]
    is_square = power(editor.producer(squares)) == (rows, 2)
    centered = editor.producer(rows, ops.subtract)
    if centered is not None:
        x, mean = centered.args
        if _is_mean(editor, mean, x, axis) and (is_square or _is_variance(editor, squares, x, axis)):
            return Step(layer_norm, (x, None, None, axis, epsilon), (out,))
    outputs = out, like(out, out.shape[:axis])
    return Step(rms_norm, (rows, None, axis, epsilon), outputs) if is_square else None


def _per_column(editor: Editor, steps: list[Step], arg: object, out: Value, axis: int) -> Value | None:
    """`arg` as a flat operand, if it has one value for each element of a row."""
    row: Any = out.shape[axis:]
    if type(arg) is not Value or arg is out or arg.dtype is not out.dtype or None in row:
        return None
    extra = len(arg.shape) - len(row)
    if len(arg.shape) > len(out.shape) or arg.shape != (1,) * extra + row:
        return None
    flat = (math.prod(row),)
    return arg if arg.shape == flat else editor.emit(steps, reshape, arg, flat, shape=flat)


def _absorb_parameters(editor: Editor, step: Step) -> None:
    """The weight, and then the bias."""
    for slot, op in [(1, ops.multiply), (2, ops.add)][: len(step.args) - 3]:
        out, steps = step.outputs[0], list[Step]()
        user = editor.sole_user(out, op)
        if user is None or any(arg is not None for arg in step.args[slot:-2]):
            continue
        operand = _per_column(editor, steps, other_operand(user, out), out, step.args[-2])
        if operand is not None and not any(map(editor.is_used, step.outputs[1:])):
            args = (*step.args[:slot], operand, *step.args[slot + 1 :])
            step = Step(step.op, args, (*user.outputs, *map(like, step.outputs[1:])))
            editor.replace(user, *steps, step)


def fuse_norms(editor: Editor) -> None:
    for step in editor.steps(ops.divide, ops.multiply):
        (x, y), (out,) = step.args, step.outputs
        if out.dtype not in WIDE_FLOATS:
            continue
        for rows, factor, exponent in [(x, y, -1)] if step.op is ops.divide else [(x, y, 1), (y, x, 1)]:
            norm = _normalized(editor, rows, _inverse_root(editor, factor, exponent), out)
            if norm is not None:
                editor.replace(step, norm)
                break
    for step in editor.steps(layer_norm, rms_norm):
        if step.outputs[0].dtype in WIDE_FLOATS and is_plain(step.args):
            _absorb_parameters(editor, step)
