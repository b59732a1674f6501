"""A product that is only summed along its rows is never stored."""

from __future__ import annotations

from dygrad.kernels.core.layout import parse_axes
from dygrad.kernels.graph.passes.editor import Editor, is_plain
from dygrad.kernels.graph.passes.matching import runs_fused_ops
from dygrad.kernels.graph.passes.simplify import is_dense
from dygrad.kernels.graph.program import Step, Value
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops._fused import MAX_DEPTH, row_dots
from dygrad.kernels.ops.math import multiply


def fuse_dots(editor: Editor) -> None:
    for step in editor.steps(reduction.sum):
        terms, axes, keepdim = step.args
        product, rank = editor.sole_producer(terms, multiply), len(terms.shape)
        # Long rows need the pairwise sums of the plain op.
        if product is None or not rank or not 0 < (terms.shape[-1] or 0) <= MAX_DEPTH:
            continue
        is_along_rows = is_plain(step.args) and parse_axes(axes, rank, "sum") == (rank - 1,)
        if is_along_rows and all(
            type(x) is Value and x.shape == terms.shape and runs_fused_ops(editor, x) and is_dense(editor, x)
            for x in product.args
        ):
            editor.replace(step, Step(row_dots, (*product.args, bool(keepdim)), step.outputs))
