"""Float products of dequantized bytes become integer ones, which then take in the steps that follow them."""

from __future__ import annotations

import math
from typing import Any

from dygrad.kernels.core.dtype import float32, int32, uint8
from dygrad.kernels.cpu.native import Activation
from dygrad.kernels.dispatch.interop import to_numpy
from dygrad.kernels.graph.passes.convolution import with_pooling
from dygrad.kernels.graph.passes.editor import Editor, are_constant, constant_of, is_plain, like
from dygrad.kernels.graph.passes.folding import Folding, per_channel
from dygrad.kernels.graph.passes.layouts import Call, Move, Transposes
from dygrad.kernels.graph.passes.matching import epilogue, number_of, other_operand
from dygrad.kernels.graph.passes.simplify import drop_idle_steps, fold_constants
from dygrad.kernels.graph.program import DEVICE, Step, Value
from dygrad.kernels.ops import math as ops
from dygrad.kernels.ops._packed_bytes import (
    NO_WINDOWS,
    pack_bytes,
    packed_integer_conv,
    packed_integer_linear,
)
from dygrad.kernels.ops._packed_windows import to_last, to_second
from dygrad.kernels.ops.activation import relu
from dygrad.kernels.ops.batch_norm import fixed_batch_norm, fixed_batch_norm_relu
from dygrad.kernels.ops.convolution import conv
from dygrad.kernels.ops.copy import cast, clone, full
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.pooling import max_pool
from dygrad.kernels.ops.quantized import (
    BYTES,
    dequantize,
    dynamic_quantize,
    integer_conv,
    integer_matmul,
    quantize,
)
from dygrad.kernels.ops.view import broadcast, reshape, transpose

MOST_TERMS = (2**31 - 1) // 255**2  # whose sum surely fits in int32


def _rounding(step: Step) -> tuple[Any, ...] | None:
    """The dtype, scale and zero point of a quantize or a dequantize, if they are fixed and sound."""
    x, scale, zero = step.args
    numbers = number_of(scale), 0.0 if zero is None else number_of(zero)
    is_sound = numbers[0] is not None and 0 < numbers[0] < math.inf and numbers[1] is not None
    return ((zero or x).dtype, *numbers) if is_sound else None


def _drop_round_trips(editor: Editor) -> None:
    """Rounding twice to one grid is rounding once, also with steps between that only choose among values."""
    for step in editor.steps(quantize):
        source = step.args[0]
        while between := editor.sole_producer(source, max_pool, relu, reshape, transpose):
            if between.op is max_pool and editor.is_used(between.outputs[1]):
                break
            source = between.args[0]
        back = editor.sole_producer(source, dequantize)
        there = back and editor.producer(back.args[0], quantize)
        if back and there and _rounding(step) and _rounding(step) == _rounding(back) == _rounding(there):
            editor.alias(source, there.args[0])


def _as_bytes(editor: Editor, arg: Value, axis: int | None) -> tuple[Any, ...] | None:
    """The bytes, scale and zero point behind an operand. The last two may vary along the negative `axis`."""
    step = editor.producer(arg, dequantize)
    if step is None or step.args[0].dtype not in BYTES:
        return None
    x, *settings = step.args
    for position, setting in enumerate(settings):
        if setting is not None and setting.shape:
            vector = (
                None if axis is None else per_channel(editor, setting, Value(setting.dtype, x.shape), axis)
            )
            if vector is None:
                return None
            settings[position] = editor.fold(reshape, vector, ()) if vector.shape == (1,) else vector
    return x, *settings


def _recognize(editor: Editor, step: Step) -> None:
    (x, weight, addend, *settings), (out,) = step.args, step.outputs
    is_conv = step.op is conv
    if not is_conv:
        flips_x, _, alpha, beta = settings
        is_simple = is_plain(step.args) and not flips_x and alpha == 1 and (addend is None or beta == 1)
        if len(weight.shape) != 2 or not is_simple:
            return
    is_flipped = is_conv or settings[1]
    inner = weight.shape[1:] if is_flipped else weight.shape[:1]
    first, second = (
        _as_bytes(editor, x, None),
        _as_bytes(editor, weight, -len(weight.shape) if is_flipped else -1),
    )
    if first is None or second is None or None in inner or math.prod(inner) > MOST_TERMS:
        return
    (x, x_scale, x_zero), (weight, scale, zero) = first, second
    steps: list[Step] = []
    if is_flipped and not is_conv:
        weight = editor.emit(steps, transpose, weight, (1, 0), shape=weight.shape[::-1])
    scale = editor.emit(steps, ops.multiply, x_scale, scale, shape=scale.shape)
    sums, floats = Value(int32, out.shape), like(out)
    call = (integer_conv, settings) if is_conv else (integer_matmul, [])
    steps += [
        Step(call[0], (x, weight, x_zero, zero, *call[1]), (sums,)),
        Step(cast, (sums, float32), (floats,)),
    ]
    for op, operand in (ops.multiply, scale), (ops.add, addend):
        if operand is not None:
            if is_conv and operand.shape:
                ones = (1,) * (len(out.shape) - 2)
                operand = editor.emit(steps, reshape, operand, (-1, *ones), shape=(*operand.shape, *ones))
            floats = editor.emit(steps, op, floats, operand, shape=out.shape)
    editor.replace(step, *steps[:-1], steps[-1]._replace(outputs=(out,)))


def recognize_integer_products(editor: Editor) -> None:
    """It comes first, since folding would turn a quantized weight into floats."""
    if not editor.device.is_host or not any(editor.steps(dequantize)):
        return
    fold_constants(editor, but=dequantize)
    drop_idle_steps(editor)
    _drop_round_trips(editor)
    for step in editor.steps(matmul, conv):
        if step.outputs[0].dtype is float32:
            _recognize(editor, step)


def _is_tiled(step: Step, sizes: tuple[int | None, ...]) -> bool:
    """Whether a max_pool has whole windows that lie side by side."""
    _, window, stride, padding, dilation, ceil_mode = step.args
    is_tiled = is_plain(step.args) and window == stride and not any(padding) and set(dilation) == {1}
    return is_tiled and all(
        size is not None and size >= taps and not (ceil_mode and size % taps)
        for size, taps in zip(sizes, window)
    )


class _Product(Folding):
    """The scale of the sums stands for the weight. The steps so far give the first output of `last`."""

    def __init__(self, editor: Editor, step: Step) -> None:
        rank = len(step.outputs[0].shape)
        self.first, self.is_conv = step, step.op is integer_conv
        super().__init__(editor, step, Value(float32, ()), None, 1 - rank if self.is_conv else -1)
        self.weight = editor.fold(full, (self.channels,), 1.0, float32, DEVICE)
        self.zero = step.args[3]
        if step.args[1].dtype is uint8:
            self.zero = self.zero or editor.fold(full, (), 0, uint8, DEVICE)
        elif self.zero and are_constant(self.zero) and not to_numpy(constant_of(self.zero)).any():
            self.zero = None
        self.offset: Value | None = None
        self.x_scale: Value | None = None
        self.residual: Value | None = None
        self.pool: tuple[int, ...] | None = None
        self.activation = Activation(None, (), float32)
        self.rounding: tuple[Any, ...] = (int32, 1.0, 0)

    @property
    def out(self) -> Value:
        return self.last.outputs[0]

    def scaled_weight(self, factor: Value | float) -> Value:
        return self.editor.fold(ops.multiply, self.weight, factor)

    def take(self, user: Step, out: Value) -> bool:
        return self.take_pool(user) or super().take(user, out)

    def take_pool(self, user: Step) -> bool:
        """The largest sum gives the largest result, if all that lies between them is increasing."""
        if user.op is not max_pool or not self.is_conv or self.pool or self.editor.is_used(user.outputs[1]):
            return False
        if self.zero or self.residual or self.activation.op not in (None, relu, ops.clip):
            return False
        if self.x_scale and not self.editor.producer(self.x_scale, dynamic_quantize):
            return False
        is_short = math.prod(self.first.args[1].shape[1:]) <= MOST_TERMS
        if (
            is_short
            and _is_tiled(user, self.out.shape[2:])
            and (to_numpy(constant_of(self.weight)) >= 0).all()
        ):
            self.pool = user.args[1]
        return bool(self.pool)

    def take_offset(self) -> None:
        user = self.editor.sole_user(self.out, ops.add)
        vector = user and per_channel(self.editor, other_operand(user, self.out), self.out, self.axis)
        if user and vector:
            self.last = user
            self.offset = self.editor.fold(clone, self.editor.fold(broadcast, vector, (self.channels,)))

    def take_x_scale(self) -> None:
        """A scale that is known only at run time, times the weight's."""
        user = self.editor.sole_user(self.out, ops.multiply)
        inner = user and self.editor.producer(other_operand(user, self.out), ops.multiply)
        for varying, fixed in (inner.args, inner.args[::-1]) if inner else ():
            vector = per_channel(self.editor, fixed, self.out, self.axis)
            if user and vector and type(varying) is Value and (varying.dtype, varying.shape) == (float32, ()):
                self.scale(vector)
                self.last, self.x_scale = user, varying
                return

    def take_epilogue(self) -> None:
        last = self.last
        if last.op in (fixed_batch_norm, fixed_batch_norm_relu):
            self.residual = last.args[5]
        if last.op is fixed_batch_norm_relu:
            self.activation = Activation(relu, (), float32)
            return
        single = last._replace(outputs=(self.out,))
        end, residual, self.activation = epilogue(self.editor, single, may_add=self.residual is None)
        self.last, self.residual = last if end is single else end, residual or self.residual

    def take_rounding(self) -> None:
        """Views after the product may as well be views of bytes."""
        editor, views, value = self.editor, [], self.out
        while view := editor.sole_user(value, reshape, transpose):
            views.append(view)
            value = view.outputs[0]
        user = editor.sole_user(value, quantize)
        if user is None or user.args[0] is not value or not (rounding := _rounding(user)):
            return
        self.rounding = rounding[0], rounding[1], int(rounding[2])
        steps = [Step(quantize, (self.out, *user.args[1:]), (Value(rounding[0], self.out.shape),))]
        for view in views:
            result = Value(rounding[0], view.outputs[0].shape)
            steps.append(Step(view.op, (*steps[-1].outputs, view.args[1]), (result,)))
        steps[-1] = steps[-1]._replace(outputs=user.outputs)
        editor.replace(user, *steps)
        self.last = steps[0]

    def take_all(self) -> None:
        self.take_offset()
        user = self.editor.sole_user(self.out, cast)
        if user is None or user.outputs[0].dtype is not float32:
            return
        self.last, self.rounding = user, (float32, 1.0, 0)
        self.take_x_scale()
        self.take_followers()
        self.take_epilogue()
        if (user := self.editor.sole_user(self.out)) and self.take_pool(user):
            self.last = user
        self.take_rounding()

    def product(self, out: Value) -> list[Step]:
        editor, (x, weight, x_zero, _, *settings) = self.editor, self.first.args
        (dtype, *rounding), rank = self.rounding, len(out.shape)
        filters = weight if self.is_conv else editor.fold(transpose, weight, (1, 0))
        stride, padding, dilation, groups = settings or NO_WINDOWS
        layout = stride, (0,) * len(padding), dilation, groups
        tensor = constant_of(filters)
        packed = Value.of(
            editor.derived((pack_bytes, layout), (tensor,), lambda: pack_bytes(tensor, *layout))
        )
        steps: list[Step] = []
        residual, result = self.residual, out
        if self.is_conv:
            result = like(out, tuple([out.shape[axis] for axis in to_last(rank)]))
            residual = residual and editor.emit(steps, transpose, residual, to_last(rank), shape=result.shape)
        scale = None if dtype is int32 else self.weight
        inputs = x, packed, x_zero, self.zero, self.offset, self.x_scale, scale, self.bias, residual
        attrs = (
            filters.shape,
            stride,
            padding,
            dilation,
            groups,
            self.pool or (1,) * len(stride),
            self.activation,
        )
        op = packed_integer_conv if self.is_conv else packed_integer_linear
        steps.append(Step(op, (*inputs, *attrs, *rounding, dtype), (result,)))
        return [*steps, Step(transpose, (result, to_second(rank)), (out,))] if self.is_conv else steps


def _in_any_layout(move: Move) -> Call | None:
    step = move.step
    if step.op in (quantize, dequantize):
        return step.op, tuple(map(move.operand, step.args))
    return with_pooling(move)


def pack_integer_products(editor: Editor) -> None:
    """Images keep their channels last from one convolution to the next."""
    if not editor.device.is_host:
        return
    transposes = Transposes(editor)
    for step in editor.steps(integer_matmul, integer_conv):
        weight, settings = step.args[1], step.args[4:]
        is_single = step.op is integer_conv or len(weight.shape) == 2
        if (
            are_constant(weight)
            and is_single
            and 0 not in weight.shape
            and is_plain(settings[::2] + settings[3:])
        ):
            product = _Product(editor, step)
            product.take_all()
            editor.replace(product.last, *product.product(product.out))
            transposes.views.update([product.out] * product.is_conv)
    if transposes.views:
        transposes.move(_in_any_layout)
        transposes.materialize(packed_integer_conv)
