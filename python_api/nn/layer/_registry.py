"""A layer's table of parameters, buffers or sublayers."""

from __future__ import annotations

import weakref
from typing import Any

REGISTRIES = ("_parameters", "_buffers", "_sub_layers")
LAYER_STATE = frozenset({*REGISTRIES, "training", "_dtype", "_full_name", "_transient", "_state_dict_hooks"})


class Registry(dict[str, Any]):
    """A dict that repeats every change in its layer's `__dict__`.

    So `self.weight` is an ordinary attribute, with no `__getattr__` on the way, and stays right when a script
    edits `layer._sub_layers` itself. The layer is held weakly: reference counts alone free a model.
    """

    __slots__ = ("__weakref__", "_layer", "_links", "_names")

    def __init__(self, layer: object) -> None:
        self._layer = weakref.ref(layer)
        self._links: dict[str, tuple[weakref.ref[Registry], str]] = {}
        self._names: list[str] | None = None

    def link(self, name: str, other: Registry, other_name: str) -> None:
        """Make two entries stand for one member: setting or deleting either does the same to the other."""
        self._links[name] = weakref.ref(other), other_name
        other._links[other_name] = weakref.ref(self), name

    def _linked(self, name: str) -> tuple[Registry | None, str]:
        other, other_name = self._links.get(name, (None, ""))
        return None if other is None else other(), other_name

    def names(self) -> list[str]:
        """The keys in order, kept so that finding one by position takes constant time."""
        if self._names is None:
            self._names = list(self)
        return self._names

    def __setitem__(self, name: str, value: object) -> None:
        if self._names is not None and name not in self:
            self._names.append(name)
        super().__setitem__(name, value)
        other, other_name = self._linked(name)
        if other is not None and (other_name not in other or other[other_name] is not value):
            other[other_name] = value
        layer = self._layer()
        if layer is None or name in LAYER_STATE:
            return
        # A key such as "train" in a LayerDict must not hide the method.
        if name in vars(layer) or not callable(getattr(type(layer), name, None)):
            vars(layer)[name] = value

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        self._names = None
        other, other_name = self._linked(name)
        if other is not None:
            other.pop(other_name, None)
        layer = self._layer()
        if layer is not None and name not in LAYER_STATE:
            vars(layer).pop(name, None)

    def pop(self, name: str, *default: Any) -> Any:
        if name not in self:
            return super().pop(name, *default)
        value = self[name]
        del self[name]
        return value

    def popitem(self, last: bool = True) -> tuple[str, Any]:
        if not self:
            raise KeyError("popitem(): the table is empty")
        name = next(reversed(self) if last else iter(self))
        return name, self.pop(name)

    def clear(self) -> None:
        for name in list(self):
            del self[name]

    def update(self, *args: Any, **kwargs: Any) -> None:
        for name, value in dict(*args, **kwargs).items():
            self[name] = value

    def setdefault(self, name: str, default: Any = None) -> Any:
        if name not in self:
            self[name] = default
        return self[name]

    def replace(self, members: Any) -> None:
        members = dict(members)
        self.clear()
        self.update(members)

    def __ior__(self, other: Any) -> Registry:  # type: ignore[override,misc]
        self.update(other)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (), None, None, iter(self.items())  # a copy belongs to no layer
