"""Rewrites a saved graph into one that gives the same results sooner."""

from __future__ import annotations

from collections.abc import Callable

from dygrad.kernels.core.device import Device
from dygrad.kernels.graph.passes import (
    attention,
    convolution,
    gates,
    linear,
    norms,
    quantized,
    recurrent,
    simplify,
    unchecked,
)
from dygrad.kernels.graph.passes.editor import Editor, Shared
from dygrad.kernels.graph.program import Graph

PASSES: list[Callable[[Editor], None]] = [
    quantized.recognize_integer_products,
    simplify.fold_constants,
    simplify.drop_idle_steps,
    simplify.merge_repeats,
    norms.fuse_norms,
    gates.fuse_gates,
    attention.fuse_attention,
    quantized.pack_integer_products,
    convolution.fuse_convolutions,
    linear.fold_into_weights,
    simplify.drop_idle_steps,
    simplify.merge_repeats,
    linear.merge_projections,
    linear.pack_linears,
    recurrent.pack_recurrences,
    unchecked.skip_checks,
]


def optimize(graph: Graph, device: Device, shared: Shared) -> Graph:
    """`shared` is kept across the graphs of one program, and holds their folded and packed weights."""
    editor = Editor(graph, device, shared)
    for rewrite in PASSES:
        rewrite(editor)
    return editor.graph()
