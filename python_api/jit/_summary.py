"""What `python -m dygrad inspect` prints."""

from __future__ import annotations

import os
from collections import Counter

from dygrad._paths import as_path
from dygrad.jit import _sources
from dygrad.kernels.graph.program import constants_of, with_inner_graphs
from dygrad.kernels.graph.runner import describe


def summary(path: str) -> str:
    source = _sources.source_of(as_path(path, "inspect"))
    program = _sources.read(source, "inspect")
    tensors = [value.constant for value in constants_of(program) if value.constant is not None]
    elements = sum(tensor._numel for tensor in tensors)
    weight_bytes = sum(tensor._numel * tensor.dtype.itemsize for tensor in tensors)
    steps = [step for graph in with_inner_graphs(program.graphs[0]) for step in graph.steps]
    others = len(program.graphs) - 1
    sections = {
        "inputs": [(port.name, describe(port)) for port in program.inputs],
        "outputs": [(port.name, describe(port)) for port in program.outputs],
        f"ops ({len(steps)}" + f", and {others} more graphs for other input sizes" * bool(others) + ")": [
            (name, str(count)) for name, count in Counter(step.op.name for step in steps).most_common()
        ],
        "size": [
            ("file", f"{sum(map(os.path.getsize, filter(os.path.isfile, source))):,} bytes"),
            ("weights", f"{weight_bytes:,} bytes, {elements:,} elements, {len(tensors)} tensors"),
        ],
    }
    width = max(len(name) for rows in sections.values() for name, _ in rows)
    lines = [source.program]
    for title, rows in sections.items():
        lines += [f"{title}:", *[f"  {name:<{width}}  {text}" for name, text in rows]]
    return "\n".join(lines)
