"""The one walker of nested containers: lists, tuples, mappings and dataclasses. All else is a leaf."""

from collections import UserDict
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from typing import Any

from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor

Path = tuple[Any, ...]
Children = Callable[[Any], Mapping[Any, Any] | None]


def plain_children(value: Any) -> Mapping[Any, Any] | None:
    """For a walk in which a dataclass is a leaf."""
    if isinstance(value, (list, tuple)):
        return dict(enumerate(value))
    return value if isinstance(value, (dict, Mapping)) else None


def _children(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Tensor):
        return None
    if (found := plain_children(value)) is not None:
        return found
    fields = getattr(type(value), "__dataclass_fields__", None)
    if fields is None or callable(value):  # A layer may be a dataclass too.
        return None
    return {name: getattr(value, name) for name in fields if hasattr(value, name)}


def _with_children(value: Any, old: Mapping[Any, Any], new: dict[Any, Any]) -> Any:
    if isinstance(value, tuple):
        return value._make(new.values()) if hasattr(value, "_make") else type(value)(new.values())
    if old is value and not isinstance(value, (dict, UserDict)):
        return value.__class__(new)  # type: ignore[call-arg]
    twin = copy(value)
    store = type(twin).__setitem__ if old is value or isinstance(value, list) else object.__setattr__
    for key, item in new.items():
        if item is not old[key]:
            store(twin, key, item)
    return twin


def leaves_with_paths(
    value: object, path: Path = (), children: Children = _children
) -> Iterator[tuple[Path, Any]]:
    """Each leaf, after the keys and positions that lead to it."""
    if (found := children(value)) is None:
        yield path, value
    else:
        for key, item in found.items():
            yield from leaves_with_paths(item, (*path, key), children)


def leaves(value: object) -> list[Any]:
    if type(value) is not tuple and type(value) is not list:
        if (children := _children(value)) is None:
            return [value]
        value = children.values()
    found = []
    for item in value:
        if isinstance(item, Tensor):
            found.append(item)
        else:
            found += leaves(item)
    return found


def tensors_in(value: object) -> list[Tensor]:
    return [value] if isinstance(value, Tensor) else [x for x in leaves(value) if isinstance(x, Tensor)]


def map_leaves(
    function: Callable[..., Any], value: Any, *others: object, children: Children = _children
) -> Any:
    """The same nesting, with `function` of the leaves that `value` and `others` have at each place.

    Plain lists and dicts are always new. Any other container in which nothing changes is kept.
    """
    if not others and children is _children:  # the usual cases, without a dict for each container
        if type(value) is tuple or type(value) is list:
            return type(value)([map_leaves(function, item) for item in value])
        if type(value) is dict:
            return {key: map_leaves(function, item) for key, item in value.items()}
    if (old := children(value)) is None:
        return function(value, *others)
    alike = [children(other) for other in others]
    if any(other is None or other.keys() != old.keys() for other in alike):
        raise InvalidArgumentError("the values must be nested alike, but their lengths or keys differ.")
    new = {
        key: map_leaves(function, old[key], *[other[key] for other in alike if other], children=children)
        for key in old
    }
    if type(value) in (list, tuple):
        return type(value)(new.values())
    is_same = type(value) is not dict and all(new[key] is old[key] for key in new)
    return value if is_same else _with_children(value, old, new)


def replace_leaves(value: Any, replace: Callable[[Any], Any], kind: type = Tensor) -> Any:
    """The same nesting, with each leaf of type `kind` replaced. Containers without one are kept."""
    if isinstance(value, kind):
        return replace(value)
    old = _children(value) or {}
    new = {key: replace_leaves(item, replace, kind) for key, item in old.items()}
    return value if all(new[key] is old[key] for key in new) else _with_children(value, old, new)
