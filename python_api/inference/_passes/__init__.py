"""Rewrites a saved graph into one that gives the same results sooner."""

from __future__ import annotations

from collections.abc import Callable

from dygrad.inference._passes.editor import Editor, Shared
from dygrad.jit._program import Graph
from dygrad.kernels.core.device import Device

PASSES: list[Callable[[Editor], None]] = []


def optimize(graph: Graph, device: Device, shared: Shared) -> Graph:
    """`shared` is kept across the graphs of one program, and holds their folded and packed weights."""
    editor = Editor(graph, device, shared)
    for rewrite in PASSES:
        rewrite(editor)
    return editor.graph()
