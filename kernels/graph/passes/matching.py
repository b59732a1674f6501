"""Reads steps as the arithmetic that they stand for, however a model or an exporter spelled it."""

from __future__ import annotations

import math
from typing import Any

from dygrad.kernels.core.dtype import float32, float64
from dygrad.kernels.core.errors import DygradError
from dygrad.kernels.cpu.native import Activation
from dygrad.kernels.dispatch.elementwise import Elementwise
from dygrad.kernels.dispatch.interop import to_numpy
from dygrad.kernels.graph.passes.editor import Editor, constant_of
from dygrad.kernels.graph.program import Step, Value
from dygrad.kernels.ops import math as ops

# Half types round after each step, so a fused step would give them other results.
WIDE_FLOATS = (float32, float64)
_AFFINE_OPS = (ops.add, ops.subtract, ops.multiply, ops.divide, ops.negative, ops.multiply_add)


def number_of(arg: object) -> float | None:
    """A Python number, or the one element of a real constant."""
    if type(arg) is float or type(arg) is int:
        return float(arg)
    tensor = constant_of(arg)
    if tensor is None or tensor._numel != 1 or not (tensor.dtype in WIDE_FLOATS or tensor.dtype.is_integer):
        return None
    return float(to_numpy(tensor).item())


def with_numbers(step: Step) -> tuple[Value, list[float | None]] | None:
    """For an elementwise step on one value and numbers: the value, and the operands, with None for it."""
    out = step.outputs[0]
    if type(step.op) is not Elementwise or out.dtype not in WIDE_FLOATS:
        return None
    numbers = [number_of(arg) for arg in step.args]
    others = [arg for arg, number in zip(step.args, numbers) if number is None]
    if len(others) != 1 or type(others[0]) is not Value:
        return None
    (x,) = others
    return (x, numbers) if x.dtype is out.dtype and x.shape == out.shape else None


def affine(step: Step | None) -> tuple[Value, float, float] | None:
    """(x, scale, shift) if the step gives `scale * x + shift`, for finite numbers."""
    found = with_numbers(step) if step is not None and step.op in _AFFINE_OPS else None
    if step is None or found is None:
        return None
    x, (first, *rest) = found
    number: Any = rest[0] if first is None and rest else first
    if step.op is ops.negative:
        scale, shift = -1.0, 0.0
    elif step.op is ops.add:
        scale, shift = 1.0, number
    elif step.op is ops.subtract:
        scale, shift = (1.0, -number) if first is None else (-1.0, number)
    elif step.op is ops.multiply:
        scale, shift = number, 0.0
    elif first is not None or (step.op is ops.divide and not number):
        return None
    else:
        scale, shift = (1 / number, 0.0) if step.op is ops.divide else (number, rest[1] or 0.0)
    return (x, scale, shift) if math.isfinite(scale) and math.isfinite(shift) else None


def scaling(step: Step | None) -> tuple[Value, float] | None:
    """(x, scale) if the step only multiplies or divides x by a number."""
    found = affine(step)
    if step is None or found is None or found[2] or step.op in (ops.add, ops.subtract):
        return None
    return found[:2]


def power(step: Step | None) -> tuple[Value, float] | None:
    """(x, exponent) if the step raises x to a number."""
    if step is None or type(step.op) is not Elementwise:
        return None
    if step.op is ops.multiply and step.args[0] is step.args[1]:
        return step.args[0], 2
    found = with_numbers(step)
    if found is None:
        return None
    x, numbers = found
    if step.op is ops.divide and numbers[0] == 1:
        return x, -1
    exponent = {ops.square: 2, ops.sqrt: 0.5, ops.rsqrt: -0.5, ops.reciprocal: -1}.get(step.op)
    if step.op is ops.pow:
        exponent = numbers[1]
    return None if exponent is None else (x, exponent)


def other_operand(step: Step, value: Value) -> Any:
    """Of a binary step that reads `value`."""
    return step.args[1] if step.args[0] is value else step.args[0]


def _activation_of(step: Step) -> Activation | None:
    """For a step that a CPU kernel can apply to its own results: any elementwise op on them and numbers."""
    found = with_numbers(step)
    if found is None or found[1][0] is not None:
        return None
    try:
        return Activation(step.op, tuple(found[1][1:]), found[0].dtype)  # type: ignore[arg-type]
    except DygradError:
        return None


def epilogue(editor: Editor, step: Step, may_add: bool = True) -> tuple[Step, Value | None, Activation]:
    """What a packed kernel can take over after `step`: the last such step, a residual and an activation."""
    (out,), residual = step.outputs, None
    if may_add and (user := editor.sole_user(out, ops.add)):
        other = other_operand(user, out)
        if type(other) is Value and other is not out and (other.dtype, other.shape) == (out.dtype, out.shape):
            step, residual = user, other
    user = editor.sole_user(step.outputs[0])
    if user is None or (activation := _activation_of(user)) is None:
        return step, residual, Activation(None, (), out.dtype)
    return user, residual, activation


def runs_fused_ops(editor: Editor, value: Value) -> bool:
    return editor.device.is_host and value.dtype is float32
