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

    __slots__ = ("_layer",)

    def __init__(self, layer: object) -> None:
        self._layer = weakref.ref(layer)

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        layer = self._layer()
        if layer is None or name in LAYER_STATE:
            return
        # A key such as "train" in a LayerDict must not hide the method.
        if name in vars(layer) or not callable(getattr(type(layer), name, None)):
            vars(layer)[name] = value

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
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
