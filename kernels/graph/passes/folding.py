"""Scales, shifts and batch norms that follow a product with a constant weight go into its weight and bias."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from dygrad.kernels.dispatch.interop import to_numpy
from dygrad.kernels.graph.passes.editor import Editor, are_constant, constant_of, is_plain, like
from dygrad.kernels.graph.passes.matching import affine, other_operand
from dygrad.kernels.graph.program import DEVICE, Step, Value
from dygrad.kernels.ops import math as ops
from dygrad.kernels.ops.activation import relu
from dygrad.kernels.ops.batch_norm import fixed_batch_norm, fixed_batch_norm_relu
from dygrad.kernels.ops.copy import full
from dygrad.kernels.ops.view import reshape

_NORMS = (fixed_batch_norm, fixed_batch_norm_relu)


def per_channel(editor: Editor, arg: Any, out: Value, axis: int) -> Value | None:
    """`arg` with one axis, if it is a constant that differs only along the negative `axis` of `out`."""
    tensor = constant_of(arg)
    if tensor is None or arg.dtype is not out.dtype or len(arg.shape) > len(out.shape):
        return None
    along = arg.shape[axis] if len(arg.shape) >= -axis else 1
    is_vector = tensor._numel == 1 or tensor._numel == along == out.shape[axis]
    return editor.fold(reshape, arg, (-1,)) if is_vector else None


def _is_finite(value: Value) -> bool:
    return bool(np.isfinite(to_numpy(constant_of(value))).all())


class Folding(ABC):
    """A product with a weight, plus a bias, which gives the output of `last`."""

    def __init__(self, editor: Editor, last: Step, weight: Value, bias: Value | None, axis: int) -> None:
        self.editor, self.last, self.weight, self.bias = editor, last, weight, bias
        self.axis = axis  # of the result's channels, counted from the end
        self.channels = last.outputs[0].shape[axis]

    @abstractmethod
    def scaled_weight(self, factor: Value | float) -> Value:
        """`factor` is a number, or a vector with one element or one for each channel."""

    @abstractmethod
    def product(self, out: Value) -> list[Step]:
        """The steps that give `out` from the present weight and bias."""

    def scale(self, factor: Value | float) -> None:
        self.weight = self.scaled_weight(factor)
        self.bias = self.bias and self.editor.fold(ops.multiply, self.bias, factor)

    def shift(self, term: Value | float) -> None:
        bias = self.bias or self.editor.fold(full, (self.channels,), 0.0, self.weight.dtype, DEVICE)
        self.bias = self.editor.fold(ops.add, bias, term)

    def take_arithmetic(self, user: Step, out: Value) -> bool:
        if found := affine(user):
            if found[1] != 1:
                self.scale(found[1])
            if found[2]:
                self.shift(found[2])
            return True
        if user.op not in (ops.add, ops.subtract, ops.multiply, ops.divide):
            return False
        operand = per_channel(self.editor, other_operand(user, out), out, self.axis)
        if operand is None or (user.op in (ops.subtract, ops.divide) and user.args[0] is not out):
            return False
        if user.op in (ops.add, ops.subtract):
            self.shift(operand if user.op is ops.add else self.editor.fold(ops.negative, operand))
            return True
        factor = operand if user.op is ops.multiply else self.editor.fold(ops.reciprocal, operand)
        if _is_finite(factor):
            self.scale(factor)
        return _is_finite(factor)

    def take_batch_norm(self, user: Step, out: Value) -> bool:
        x, mean, variance, weight, bias, residual, axis, epsilon = user.args
        if x is not out or residual is out or axis != len(out.shape) + self.axis or not is_plain(user.args):
            return False
        if not are_constant(mean, variance, weight, bias):
            return False
        factor = self.editor.fold(ops.rsqrt, self.editor.fold(ops.add, variance, epsilon))
        factor = factor if weight is None else self.editor.fold(ops.multiply, factor, weight)
        if not _is_finite(factor):
            return False
        self.shift(self.editor.fold(ops.negative, mean))
        self.scale(factor)
        if bias is not None:
            self.shift(bias)
        return True

    def take(self, user: Step, out: Value) -> bool:
        return (self.take_batch_norm if user.op in _NORMS else self.take_arithmetic)(user, out)

    def take_followers(self) -> None:
        while (user := self.editor.sole_user(out := self.last.outputs[0])) and self.take(user, out):
            self.last = user
            if user.op in _NORMS and (user.args[5] is not None or user.op is fixed_batch_norm_relu):
                return

    def put(self) -> None:
        last, (out,) = self.last, self.last.outputs
        calls: list[tuple[Any, ...]] = []
        if last.op in _NORMS and last.args[5] is not None:
            calls.append((ops.add, last.args[5]))
        if last.op is fixed_batch_norm_relu:
            calls.append((relu,))
        steps = self.product(like(out))
        for op, *args in calls:
            steps.append(Step(op, (*steps[-1].outputs, *args), (like(out),)))
        self.editor.replace(last, *steps[:-1], steps[-1]._replace(outputs=(out,)))
