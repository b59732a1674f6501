"""Some ops spend longer on checking small operands than on computing. The graph was checked as a whole."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from dygrad.kernels.core.dtype import float32
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.graph.passes.editor import Editor
from dygrad.kernels.graph.passes.matching import runs_fused_ops
from dygrad.kernels.ops._unlisted import fused
from dygrad.kernels.ops.attention import attention
from dygrad.kernels.ops.batch_norm import fixed_batch_norm, fixed_batch_norm_relu
from dygrad.kernels.ops.group_norm import group_norm
from dygrad.kernels.ops.index import embedding, take
from dygrad.kernels.ops.layer_norm import layer_norm, rms_norm
from dygrad.kernels.ops.softmax import log_softmax, softmax


def _attention_outputs(query: Tensor, key: Tensor, value: Tensor, *_: Any) -> Any:
    batch, queries, heads, _width = query._shape
    statistic = (batch, heads, queries, 1), float32
    return [((batch, queries, heads, value._shape[3]), float32), statistic, statistic]


_OUTPUTS: dict[Op, Callable[..., Any]] = {
    **dict.fromkeys(
        [layer_norm, group_norm, fixed_batch_norm, fixed_batch_norm_relu, softmax, log_softmax],
        lambda x, *_: (x._shape, float32),
    ),
    rms_norm: lambda x, weight, axis, epsilon: [(x._shape, float32), (x._shape[:axis], float32)],
    attention: _attention_outputs,
    embedding: lambda weight, ids, *_: (ids._shape + weight._shape[1:], float32),
    take: lambda x, index, axis: (x._shape[:axis] + index._shape + x._shape[axis + 1 :], float32),
}


@cache
def _unchecked(op: Op) -> Op:
    inputs = ", ".join([f"{name}?" for name in op.inputs])
    return fused(op.name, inputs, ", ".join(op.attrs), _OUTPUTS[op], ", ".join(op.outputs))


def skip_checks(editor: Editor) -> None:
    """The same kernels, which still check what depends on the data, such as indices."""
    for step in editor.steps(*_OUTPUTS):
        if runs_fused_ops(editor, step.args[0]):
            editor.replace(step, step._replace(op=_unchecked(step.op)))
