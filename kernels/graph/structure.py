"""Tensors nested in tuples, lists and dicts: flattened to a list, with a structure that JSON can hold."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.nesting import Path, leaves_with_paths, map_leaves

MOST_DEPTH = 32
LITERALS = (type(None), bool, int, float, str)


def _in_input_order(data: object) -> list[tuple[Path, Any]]:
    """As in Paddle, a dict gives its keys in sorted order."""
    found = leaves_with_paths(data)
    return sorted(
        found, key=lambda item: [(0, key) if type(key) is int else (1, str(key)) for key in item[0]]
    )


def flattened(data: object, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each leaf of a model's input, with a name for it."""
    for path, leaf in _in_input_order(data):
        if len(path) > MOST_DEPTH:
            raise InvalidArgumentError(f"jit: the inputs are nested more than {MOST_DEPTH} deep.")
        yield reduce(lambda text, key: f"{text}_{key}" if type(key) is int else str(key), path, name), leaf


def replaced(data: object, function: Callable[[Any], Any]) -> Any:
    """The same nesting, with `function` applied to the leaves in the order of `flattened`."""
    new = {path: function(leaf) for path, leaf in _in_input_order(data)}
    in_place = (new[path] for path, _ in leaves_with_paths(data))
    return map_leaves(lambda _: next(in_place), data)


def unused_name(name: str, taken: Collection[str]) -> str:
    return unused_name(f"{name}_{len(taken)}", taken) if name in taken else name


def structure_of(data: Any, place: Callable[[Any, str], Any], name: str = "") -> Any:
    """`place(leaf, key)` gives a leaf's position among the outputs, or None to keep it as a literal."""
    if isinstance(data, Mapping) and all(isinstance(key, str) for key in data):
        return {"dict": {key: structure_of(item, place, key) for key, item in data.items()}}
    if isinstance(data, (list, tuple)):
        return {"list" if isinstance(data, list) else "tuple": [structure_of(item, place) for item in data]}
    position = place(data, name)
    return {"literal": data} if position is None else position


def rebuilt(structure: Any, outputs: Sequence[Any], depth: int = 0) -> Any:
    if type(structure) is int and structure >= 0:
        return outputs[structure]
    ((kind, content),) = structure.items()
    if depth > MOST_DEPTH:
        raise ValueError(f"the outputs are nested more than {MOST_DEPTH} deep")
    if kind == "dict":
        return {key: rebuilt(item, outputs, depth + 1) for key, item in content.items()}
    if kind == "literal" and isinstance(content, LITERALS):
        return content
    return {"list": list, "tuple": tuple}[kind]([rebuilt(item, outputs, depth + 1) for item in content])
