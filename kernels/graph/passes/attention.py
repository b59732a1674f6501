"""Finds attention where a model spells it out: a product, a scale, a mask, a softmax and a product."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from dygrad.kernels.core.dtype import float32
from dygrad.kernels.graph.passes.editor import Editor, is_plain, like
from dygrad.kernels.graph.passes.matching import number_of, runs_fused_ops, scaling
from dygrad.kernels.graph.program import Step, Value
from dygrad.kernels.ops._fused import softmax_attention
from dygrad.kernels.ops.logic import bitwise_not, isnan, where
from dygrad.kernels.ops.math import add
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.softmax import softmax
from dygrad.kernels.ops.view import subscript, transpose

HIGHEST_FILL = -1000.0  # A higher one does not surely hide a key, and each such row would be done twice.


class _Scores(NamedTuple):
    product: Step
    scale: float
    mask: Any = None
    fill: float = -math.inf
    hides: bool = False  # a bool mask is true for the keys to leave out


def _unscaled(editor: Editor, value: Any) -> tuple[Any, float]:
    scale = 1.0
    while found := scaling(editor.sole_producer(value)):
        value, scale = found[0], scale * found[1]
    return value, scale


def _product(editor: Editor, value: Any) -> _Scores | None:
    value, scale = _unscaled(editor, value)
    step = editor.sole_producer(value, matmul)
    if step is None or not is_plain(step.args):
        return None
    addend, _, _, alpha, beta = step.args[2:]
    if addend is None or beta == 0:
        return _Scores(step, scale * alpha)
    return _Scores(step, alpha, addend) if scale == beta == 1 and addend.dtype is float32 else None


def _scores(editor: Editor, value: Value) -> _Scores | None:
    step = editor.sole_producer(value, add, where)
    if step is None:
        return _product(editor, value)
    x, y = step.args[-2:]
    for scores, other in (x, y), (y, x):
        found = _product(editor, scores) if x is not y else None
        if found is None or found.mask is not None:
            continue
        if step.op is add:
            return found._replace(mask=other) if type(other) is Value and other.dtype is float32 else None
        fill = number_of(other)
        if fill is not None and fill <= HIGHEST_FILL and type(step.args[0]) is Value:
            return found._replace(mask=step.args[0], fill=fill, hides=scores is y)
    return None


def _by_head(editor: Editor, steps: list[Step], x: Value, flipped: bool = False) -> Value:
    """A matrix, a batch of them, or a batch of heads, as [batch, head, rows, columns]."""
    rank = len(x.shape)
    if rank < 4:
        key = (None, None) if rank == 2 else (slice(None), None)
        x = editor.emit(steps, subscript, x, key, shape=(x.shape[0] if rank == 3 else 1, 1, *x.shape[-2:]))
    if flipped:
        x = editor.emit(steps, transpose, x, (0, 1, 3, 2), shape=(*x.shape[:2], x.shape[3], x.shape[2]))
    return x


def _without_nan(editor: Editor, weights: Value) -> Value | None:
    """`where(isnan(weights), 0, weights)`, by which PyTorch's exports give 0 for a query that sees no key."""
    users = {user.op: user for user in editor.users(weights)}
    if len(editor.users(weights)) != 2 or users.keys() != {isnan, where} or editor.is_output(weights):
        return None
    (condition, zero, kept), (out,) = users[where].args, users[where].outputs
    is_cleared = editor.sole_producer(condition) is users[isnan] and number_of(zero) == 0 and kept is weights
    return out if is_cleared and (out.dtype, out.shape) == (weights.dtype, weights.shape) else None


def _fuse(editor: Editor, step: Step) -> None:
    (weights,), rank = step.outputs, len(step.outputs[0].shape)
    cleared = _without_nan(editor, weights)
    weights = cleared or weights
    last = editor.sole_user(weights, matmul)
    if last is None or not is_plain(last.args) or not 2 <= rank <= 4 or step.args[1] not in (-1, rank - 1):
        return
    _, value, addend, flips_weights, flips_value, alpha, _ = last.args
    if value is weights or addend is not None or flips_weights or alpha != 1:
        return
    scores = _scores(editor, step.args[0])
    if scores is None:
        return
    (query, query_scale), (key, key_scale) = (_unscaled(editor, arg) for arg in scores.product.args[:2])
    mask, scale = scores.mask, scores.scale * query_scale * key_scale
    if not all(runs_fused_ops(editor, x) and len(x.shape) == rank for x in (query, key, value)):
        return
    if not math.isfinite(scale):
        return
    steps: list[Step] = []
    if scores.hides:
        mask = editor.emit(steps, bitwise_not, mask, shape=mask.shape)
    if mask is not None and len(mask.shape) == rank == 3:
        mask = _by_head(editor, steps, mask)
    flips_query, flips_key = scores.product.args[3:5]
    operands = [(query, flips_query), (key, not flips_key), (value, flips_value)]
    heads_first = [_by_head(editor, steps, *operand) for operand in operands]
    args = (*heads_first, mask, scale, scores.fill, cleared is not None)
    (out,) = last.outputs
    batch, heads, queries, width = (*out.shape[:-2], 1, 1)[:2] + out.shape[-2:]
    fused = like(out, (batch, queries, heads, width))
    steps.append(Step(softmax_attention, args, (fused, like(out, (2, batch, heads, queries)))))
    if rank == 4:
        steps.append(Step(transpose, (fused, (0, 2, 1, 3)), (out,)))
    else:
        steps.append(Step(subscript, (fused, (slice(None) if rank == 3 else 0, slice(None), 0)), (out,)))
    editor.replace(last, *steps)


def fuse_attention(editor: Editor) -> None:
    for step in editor.steps(softmax):
        if runs_fused_ops(editor, step.outputs[0]):
            _fuse(editor, step)
