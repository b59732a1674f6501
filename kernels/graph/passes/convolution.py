"""Convolutions take in the steps around them. On the CPU they are packed, and keep their channels last."""

from __future__ import annotations

import math

from dygrad.kernels.dispatch.elementwise import Elementwise
from dygrad.kernels.graph.passes.editor import Editor, are_constant, constant_of, is_plain, like
from dygrad.kernels.graph.passes.folding import Folding
from dygrad.kernels.graph.passes.layouts import Call, Move, Transposes, as_it_is
from dygrad.kernels.graph.passes.matching import WIDE_FLOATS, affine, epilogue
from dygrad.kernels.graph.passes.simplify import axes_of
from dygrad.kernels.graph.program import Step, Value
from dygrad.kernels.ops import math as ops
from dygrad.kernels.ops._packed_windows import (
    packed_conv,
    packings_for,
    pool_channels_last,
    spread_patches,
    to_last,
    to_second,
)
from dygrad.kernels.ops.activation import affine_hardswish, hardswish, relu
from dygrad.kernels.ops.batch_norm import fixed_batch_norm, fixed_batch_norm_relu
from dygrad.kernels.ops.convolution import conv, conv_transpose
from dygrad.kernels.ops.copy import clone, embed
from dygrad.kernels.ops.pooling import avg_pool, max_pool
from dygrad.kernels.ops.view import broadcast, reshape, transpose

FEWEST_FEATURES = 16  # With fewer, rows of channels are too short for elementwise loops.
_WHOLE = slice(None)
_CHANNELS_LAST = len(packed_conv.inputs) + packed_conv.attrs.index("channels_last")


def _has_fixed_filters(step: Step) -> bool:
    _, weight, _, stride, _, dilation, groups = step.args
    is_fixed = are_constant(weight) and is_plain((stride, dilation, groups))
    return is_fixed and 0 not in weight.shape and weight.dtype in WIDE_FLOATS


def _take_padding(editor: Editor, step: Step) -> None:
    """Zeros that were put around the input become the convolution's own padding."""
    x, weight, bias, stride, padding, *rest = step.args
    border = editor.producer(x, embed)
    if border is None or not is_plain(padding):
        return
    inner, _, key = border.args
    if len(key) != len(x.shape) or len(inner.shape) != len(x.shape) or key[:2] != (_WHOLE, _WHOLE):
        return
    before, after = [], []
    for part, size in zip(key[2:], x.shape[2:]):
        if part == _WHOLE:
            start, end = 0, 0
        elif type(part) is slice and size is not None and is_plain((part,)) and part.step in (None, 1):
            start, stop, _ = part.indices(size)
            end = size - max(start, stop)
        else:
            return
        before.append(start)
        after.append(end)
    padding = tuple([own + more for own, more in zip(padding, before + after)])
    editor.replace(step, Step(conv, (inner, weight, bias, stride, padding, *rest), step.outputs))


class _Convolution(Folding):
    def __init__(self, editor: Editor, step: Step) -> None:
        super().__init__(editor, step, step.args[1], step.args[2], 1 - len(step.outputs[0].shape))
        self.first = step

    def scaled_weight(self, factor: Value | float) -> Value:
        fold, shape = self.editor.fold, self.weight.shape
        if type(factor) is not Value or factor.shape == (1,):
            return fold(ops.multiply, self.weight, factor)
        # A transposed convolution's weight goes by group, input and then output.
        groups = self.first.args[6]
        rows = (groups, shape[0] // groups, shape[1]) if self.first.op is conv_transpose else (shape[0], 1, 1)
        factor = fold(reshape, factor, (rows[0], 1, rows[2], 1))
        return fold(reshape, fold(ops.multiply, fold(reshape, self.weight, (*rows, -1)), factor), shape)

    def product(self, out: Value) -> list[Step]:
        x, _, _, *settings = self.first.args
        return [Step(self.first.op, (x, self.weight, self.bias, *settings), (out,))]


def _fold(editor: Editor) -> None:
    for step in editor.steps(conv):
        _take_padding(editor, step)
    for step in editor.steps(conv, conv_transpose):
        if _has_fixed_filters(step) and are_constant(step.args[2]):
            folding = _Convolution(editor, step)
            folding.take_followers()
            if folding.last is not step:
                folding.put()


def _join_hardswishes_and_scales(editor: Editor) -> None:
    """A shift cannot go into the weights of the next convolution, which pads with zeros."""
    for step in editor.steps(hardswish):
        last, scale, shift = step, 1.0, 0.0
        while (user := editor.sole_user(last.outputs[0])) and (found := affine(user)):
            last, scale, shift = user, scale * found[1], shift * found[1] + found[2]
        if last is not step and editor.producer(step.args[0], conv, conv_transpose):
            editor.replace(last, Step(affine_hardswish, (step.args[0], scale, shift), last.outputs))


def _as_patches(editor: Editor, step: Step) -> None:
    """Where windows do not overlap, their taps can fill the lanes that a few outputs leave idle."""
    (x, weight, bias, stride, padding, dilation, groups), fold = step.args, editor.fold
    if not (_has_fixed_filters(step) and are_constant(bias) and is_plain(padding)):
        return
    inputs, outputs, *window = weight.shape
    ones, taps = (1,) * len(window), math.prod(window)
    if (stride, dilation, groups) != (tuple(window), ones, 1) or any(padding):
        return
    if taps > 1 and 2 * outputs <= FEWEST_FEATURES:
        weight = fold(clone, fold(transpose, fold(reshape, weight, (inputs, -1)), (1, 0)))
        weight = fold(reshape, weight, (-1, inputs, *ones))
        bias = bias and fold(reshape, fold(broadcast, fold(reshape, bias, (-1, 1)), (outputs, taps)), (-1,))
        patches = like(x, (x.shape[0], outputs * taps, *x.shape[2:]))
        product = Step(conv, (x, weight, bias and fold(clone, bias), ones, padding, ones, 1), (patches,))
        editor.replace(step, product, Step(spread_patches, (patches, stride), step.outputs))


def _pack(editor: Editor, step: Step, views: set[Value]) -> None:
    (x, weight, bias, stride, padding, dilation, groups), (out,) = step.args, step.outputs
    last, residual, activation = epilogue(editor, step)
    filters, is_transposed = constant_of(weight), step.op is conv_transpose
    geometry = stride, dilation, groups, is_transposed
    packings = editor.derived((packed_conv, *geometry), (filters,), lambda: packings_for(filters, *geometry))
    weight, attrs = Value.of(packings.key[0]), (is_transposed, True, activation, packings)
    rank = len(out.shape)
    result = like(out, tuple([out.shape[axis] for axis in to_last(rank)]))
    editor.replace(
        last,
        Step(packed_conv, (x, weight, bias, residual, stride, padding, dilation, groups, *attrs), (result,)),
        Step(transpose, (result, to_second(rank)), last.outputs),
    )
    views.update(last.outputs)


def with_pooling(move: Move) -> Call | None:
    step, editor = move.step, move.editor
    if step.op not in (avg_pool, max_pool):
        return as_it_is(move)
    x = step.args[0]
    if move.perm != to_second(len(x.shape)) or x.dtype not in WIDE_FLOATS:
        return None
    if step.op is avg_pool:
        return pool_channels_last, (move.operand(x), *step.args[1:], False)
    if editor.is_used(step.outputs[1]):
        return None
    return pool_channels_last, (move.operand(x), *step.args[1:], True, 0.0, True)


def _put_channels_first(editor: Editor, step: Step) -> None:
    """Where nothing gained from their coming last, the kernel writes the usual layout, with no copy after."""
    view = editor.sole_user(step.outputs[0], transpose)
    if view is None or step.args[3] is not None or axes_of(view) != to_second(len(view.args[0].shape)):
        return
    if not any(user.op is packed_conv for user in editor.users(view.outputs[0])):
        args = (*step.args[:_CHANNELS_LAST], False, *step.args[_CHANNELS_LAST + 1 :])
        editor.replace(view, Step(packed_conv, args, view.outputs))


def _join_norms_and_relus(editor: Editor) -> None:
    """For a batch norm that comes before a convolution, and so cannot be folded."""
    for step in editor.steps(fixed_batch_norm):
        if user := editor.sole_user(step.outputs[0], relu):
            editor.replace(user, Step(fixed_batch_norm_relu, step.args, user.outputs))


def _leaves_channels_last(editor: Editor, step: Step) -> bool:
    """Whether the model itself turns features with their channels last into images, and computes on those."""
    shape = step.args[0].shape
    return (
        len(shape) > 3
        and axes_of(step) == to_second(len(shape))
        and (shape[-1] or 0) >= FEWEST_FEATURES
        and any(type(user.op) is Elementwise for user in editor.users(step.outputs[0]))
    )


def fuse_convolutions(editor: Editor) -> None:
    if not any(editor.steps(conv, conv_transpose)):
        return
    # A model with its channels last transposes around each window op, which would hide what follows it.
    transposes = Transposes(editor)
    for step in editor.steps(transpose):
        is_last = axes_of(step) == to_last(len(step.args[0].shape))
        if is_last and editor.producer(step.args[0], conv, conv_transpose, avg_pool, max_pool):
            transposes.views.update(step.outputs)
    transposes.move()
    _fold(editor)
    _join_norms_and_relus(editor)
    if editor.device.is_host:
        _join_hardswishes_and_scales(editor)
        for step in editor.steps(conv_transpose):
            _as_patches(editor, step)
        for step in editor.steps(transpose):
            if _leaves_channels_last(editor, step):
                transposes.views.update(step.outputs)
        for step in editor.steps(conv, conv_transpose):
            if _has_fixed_filters(step):
                _pack(editor, step, transposes.views)
        transposes.move(with_pooling)
        for step in editor.steps(packed_conv):
            if step.args[_CHANNELS_LAST]:
                _put_channels_first(editor, step)
    transposes.materialize(packed_conv)
