"""Tensors nested in tuples, lists and dicts: flattened to a list, with a structure that JSON can hold."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from dygrad.kernels.core.errors import InvalidArgumentError

MOST_DEPTH = 32
LITERALS = (type(None), bool, int, float, str)


def flattened(data: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Each leaf of a model's input, with a name for it. As in Paddle, a dict gives its keys in order."""
    if depth > MOST_DEPTH:
        raise InvalidArgumentError(f"jit: the inputs are nested more than {MOST_DEPTH} deep.")
    if isinstance(data, Mapping):
        for key in sorted(data, key=str):
            yield from flattened(data[key], str(key), depth + 1)
    elif isinstance(data, (list, tuple)):
        for position, item in enumerate(data):
            yield from flattened(item, f"{name}_{position}", depth + 1)
    else:
        yield name, data


def replaced(data: Any, function: Callable[[Any], Any]) -> Any:
    """The same nesting, with `function` applied to the leaves in the order of `flattened`."""
    if isinstance(data, Mapping):
        new = {key: replaced(data[key], function) for key in sorted(data, key=str)}
        return {key: new[key] for key in data}
    if isinstance(data, (list, tuple)):
        items = [replaced(item, function) for item in data]
        return data._make(items) if hasattr(data, "_make") else type(data)(items)
    return function(data)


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
