"""Lists, tuples and dicts, nested to any depth, as users pass them to PyLayer and recompute."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

from dygrad.kernels.core.tensor import Tensor


def tensors_in(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


def rebuilt(value: Any, replace: Callable[[Any], Any], kind: type = Tensor) -> Any:
    """The same nesting of lists, tuples and dicts, with each `kind` in it replaced."""
    if isinstance(value, kind):
        return replace(value)
    if isinstance(value, list | tuple | dict):
        old = list(value.values() if isinstance(value, dict) else value)
        new = [rebuilt(item, replace, kind) for item in old]
        if any(a is not b for a, b in zip(old, new, strict=True)):
            if isinstance(value, dict):
                twin = copy.copy(value)
                for key, item in zip(value, new, strict=True):
                    twin[key] = item
                return twin
            return type(value)(*new) if hasattr(value, "_fields") else type(value)(new)
    return value


def flattened(items: Any) -> list[Any]:
    if isinstance(items, list | tuple | dict):
        return [
            leaf
            for item in (items.values() if isinstance(items, dict) else items)
            for leaf in flattened(item)
        ]
    return [items]


def frozen(value: Any) -> Any:
    """A copy of the containers, which later changes to them do not reach."""
    if type(value) in (list, tuple):
        return type(value)(map(frozen, value))
    return {key: frozen(item) for key, item in value.items()} if type(value) is dict else value
