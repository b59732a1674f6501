"""Products with a constant matrix take in the steps that follow them, and get a packed weight."""

from __future__ import annotations

import math

from dygrad.kernels.graph.passes.editor import Editor, are_constant, constant_of, is_plain, like
from dygrad.kernels.graph.passes.folding import Folding, per_channel
from dygrad.kernels.graph.passes.matching import WIDE_FLOATS, epilogue, runs_fused_ops
from dygrad.kernels.graph.program import Step, Value
from dygrad.kernels.ops import math as ops
from dygrad.kernels.ops._fused import block_depth, pack_matrices, packed_linear, softmax_attention
from dygrad.kernels.ops.attention import attention
from dygrad.kernels.ops.copy import concat
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.view import reshape, subscript, transpose

FEWEST_COLUMNS = 4  # With fewer, dot products on the plain weight are faster.
_PLAIN = (False, False, 1.0, 1.0)


def _is_linear(step: Step) -> bool:
    x, weight, addend, flips_x = step.args[:4]
    dtype = step.outputs[0].dtype
    return (
        are_constant(weight)
        and len(weight.shape) == 2
        and 0 not in weight.shape
        and not flips_x
        and is_plain(step.args)
        and dtype in WIDE_FLOATS
        and all(value is None or value.dtype is dtype for value in (x, weight, addend))
    )


class _Linear(Folding):
    def __init__(self, editor: Editor, last: Step, weight: Value) -> None:
        super().__init__(editor, last, weight, None, -1)
        self.x: Value = last.args[0]
        self.before: list[Step] = []

    def scaled_weight(self, factor: Value | float) -> Value:
        return self.editor.fold(ops.multiply, self.weight, factor)

    def product(self, out: Value) -> list[Step]:
        return [*self.before, Step(matmul, (self.x, self.weight, self.bias, *_PLAIN), (out,))]

    def take(self, user: Step, out: Value) -> bool:
        return self.take_reshape(user, out) if user.op is reshape else super().take(user, out)

    def take_reshape(self, user: Step, out: Value) -> bool:
        """One that keeps the rows whole can be done to x instead, which lets later steps be taken in."""
        shape, inner = user.outputs[0].shape, self.weight.shape[0]
        if len(shape) < 2 or shape[-1] != out.shape[-1] or type(user.args[1]) is not tuple:
            return False
        sizes = (*user.args[1][:-1], inner)
        self.x = self.editor.emit(self.before, reshape, self.x, sizes, shape=(*shape[:-1], inner))
        return True


def fold_into_weights(editor: Editor) -> None:
    """Scales, shifts and batch norms. What is left of each product is `x @ weight + bias`."""
    for step in editor.steps(matmul):
        if not _is_linear(step):
            continue
        x, weight, addend, _, flips_weight, alpha, beta = step.args
        bias = per_channel(editor, addend, step.outputs[0], -1) if beta else None
        is_residual = addend is not None and bias is None and beta != 0
        if not (math.isfinite(alpha) and math.isfinite(beta)) or (is_residual and beta != 1):
            continue
        linear = _Linear(editor, step, editor.fold(transpose, weight, (1, 0)) if flips_weight else weight)
        if alpha != 1:
            linear.scale(alpha)
        if is_residual:
            editor.replace(step, Step(matmul, (x, linear.weight, addend, *_PLAIN), step.outputs))
            continue
        if bias is not None:
            linear.shift(bias if beta == 1 else editor.fold(ops.multiply, bias, beta))
        linear.take_followers()
        linear.put()


def _is_packable(editor: Editor, step: Step) -> bool:
    return (
        runs_fused_ops(editor, step.outputs[0])
        and _is_linear(step)
        and step.args[3:] == _PLAIN
        and step.args[1].shape[1] >= FEWEST_COLUMNS
    )


def _bias_of(step: Step) -> Value | None:
    addend: Value | None = step.args[2]
    return addend if addend and are_constant(addend) and addend.shape == step.args[1].shape[1:] else None


def _only_feeds_attention(editor: Editor, value: Value) -> bool:
    while user := editor.sole_user(value, reshape, transpose, subscript):
        # Splitting the last axis never copies.
        if user.op is reshape and user.outputs[0].shape[: len(value.shape) - 1] != value.shape[:-1]:
            return False
        value = user.outputs[0]
    return editor.sole_user(value, attention, softmax_attention) is not None


def merge_projections(editor: Editor) -> None:
    """Queries, keys and values of one input come from one product. Attention reads its parts in place."""
    groups: dict[tuple[Value, bool], list[Value]] = {}
    for step in editor.steps(matmul):
        is_simple = _is_packable(editor, step) and step.args[2] is _bias_of(step)
        if is_simple and _only_feeds_attention(editor, step.outputs[0]):
            groups.setdefault((step.args[0], step.args[2] is None), []).append(step.outputs[0])
    for (x, lacks_bias), outputs in groups.items():
        steps = [step for step in map(editor.producer, outputs) if step is not None]
        if len(steps) < 2:
            continue
        weight = editor.fold(concat, *[step.args[1] for step in steps], 1)
        bias = None if lacks_bias else editor.fold(concat, *[step.args[2] for step in steps], 0)
        whole = like(x, (*x.shape[:-1], weight.shape[1]))
        first, product = 0, [Step(matmul, (x, weight, bias, *_PLAIN), (whole,))]
        for step in steps:
            end = first + step.args[1].shape[1]
            editor.replace(step, *product, Step(subscript, (whole, (..., slice(first, end))), step.outputs))
            first, product = end, []


def packed_matrices(editor: Editor, matrices: Value, depth: int) -> Value:
    tensor = constant_of(matrices)
    return Value.of(editor.derived((pack_matrices, depth), (tensor,), lambda: pack_matrices(tensor, depth)))


def pack_linears(editor: Editor) -> None:
    """The packed op also adds a residual and applies an activation."""
    for step in editor.steps(matmul):
        if not _is_packable(editor, step):
            continue
        (x, weight, addend), bias = step.args[:3], _bias_of(step)
        last, residual, activation = epilogue(editor, step, may_add=addend is bias)
        depth = block_depth(weight.shape[0])
        packed = packed_matrices(editor, editor.fold(subscript, weight, (None,)), depth)
        args = x, packed, bias, residual if addend is bias else addend, weight.shape[1], depth, activation
        editor.replace(last, Step(packed_linear, args, last.outputs))
