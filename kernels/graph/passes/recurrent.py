"""A recurrence with a constant weight gets it packed, and keeps no gates or cells of earlier steps."""

from __future__ import annotations

from dygrad.kernels.graph.passes.editor import Editor, are_constant, is_plain
from dygrad.kernels.graph.passes.linear import packed_matrices
from dygrad.kernels.graph.passes.matching import runs_fused_ops
from dygrad.kernels.graph.program import Step, Value
from dygrad.kernels.ops._fused import packed_recurrence
from dygrad.kernels.ops.recurrent import GATES, recurrence
from dygrad.kernels.ops.view import reshape, subscript, transpose


def _is_read_only_at(editor: Editor, value: Value, position: int) -> bool:
    return value.shape[0] == 1 or (
        not editor.is_output(value)
        and all(user.op is subscript and user.args[1][:1] == (position,) for user in editor.users(value))
    )


def pack_recurrences(editor: Editor) -> None:
    for step in editor.steps(recurrence):
        projected, hidden, cell, weight, bias, valid, kind, reverse = step.args
        if not (runs_fused_ops(editor, projected) and are_constant(weight) and is_plain(step.args)):
            continue
        (rows, width), last = weight.shape, 0 if reverse else -1
        if not rows or not all(_is_read_only_at(editor, value, last) for value in step.outputs[1:]):
            continue
        by_gate = editor.fold(reshape, weight, (GATES[kind], rows // GATES[kind], width))
        packed = packed_matrices(editor, editor.fold(transpose, by_gate, (0, 2, 1)), width)
        args = projected, hidden, cell, packed, bias, valid, kind, reverse
        # The cells and gates keep their Values, whose readers see no difference.
        editor.replace(step, Step(packed_recurrence, args, step.outputs))
