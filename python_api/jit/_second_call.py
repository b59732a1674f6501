"""Calls a model again, on other data, to find what a tracer cannot see."""

from __future__ import annotations

from typing import Any

import numpy as np

from dygrad.jit import _nesting as nesting
from dygrad.jit._model import Model
from dygrad.jit._program import Graph
from dygrad.jit._recording import UntraceableError
from dygrad.jit._walk import Shapes, Walk
from dygrad.kernels.core.generator import default_generator
from dygrad.kernels.core.tensor import Tensor


def check_second_call(model: Model, graph: Graph, structure: Any, shapes: Shapes) -> None:
    random_state = default_generator.get_state()
    for attempt in ((shapes, 1), (shapes, 0), (graph.example, 1), (graph.example, 0)):
        default_generator.set_state(random_state)
        try:
            returned = model(model.inputs(*attempt))
            break
        except Exception:  # such as an index of 1 into a table of one row
            if attempt == (graph.example, 0):
                raise
    default_generator.set_state(random_state)
    walk = Walk(model.device)
    walk.tensors.update(zip(graph.inputs, model.inputs(*attempt)))
    walk.follow(graph)
    replayed = nesting.rebuilt(structure, [walk.tensor(value) for value in graph.outputs])
    got, expected = ([leaf for _, leaf in nesting.flattened(data)] for data in (replayed, returned))
    if len(got) != len(expected) or not all(map(_agree, got, expected)):
        raise UntraceableError(
            "jit.save: a second call of the model does not give what its trace does. It may keep state "
            "between calls, draw random numbers outside dygrad, compute on another thread, or choose by the "
            "type or the text of a size. A saved program is a function of its inputs alone."
        )


def _agree(got: Any, expected: Any) -> bool:
    if not isinstance(got, Tensor):
        return repr(got) == repr(expected)
    if got._shape != tuple(np.shape(expected)):
        return False
    one, other = (np.asarray(tensor).astype(np.complex128) for tensor in (got, expected))
    # The same kernels ran, but perhaps on other layouts, which may round otherwise.
    rounding = 0.05 if got.dtype.itemsize == 2 else 1e-4
    scale = np.abs(other[np.isfinite(other)]).max(initial=0)
    return bool(np.allclose(one, other, rtol=0, atol=rounding * scale, equal_nan=True))
