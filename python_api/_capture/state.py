"""The Python state that a model can reach, and what a call changes in it."""

from __future__ import annotations

import functools
import inspect
import itertools
import operator
import random
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from types import CodeType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from dygrad._capture.memory import layout_key
from dygrad._capture.size import Size
from dygrad.kernels.core.tensor import Tensor
from dygrad.nn.layer.layers import Layer

NUMBERS = (int, float, np.integer, np.floating, np.bool_, Size)
GENERATORS = (random.Random, np.random.RandomState)  # both are Mersenne Twisters

# The search must end soon, also where a model refers to a data set or to a whole library.
_MOST_DEPTH, _MOST_ITEMS, _MOST_PLACES = 6, 1000, 200_000
_LIBRARIES = {*sys.stdlib_module_names, "dygrad", "numpy"}
_WRAPPERS = {
    MethodType: ("__self__", "__func__"),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}

Member = tuple[Any, Any, Callable[[Any, Any, Any], None], Any]  # a key, its value, a setter and the holder


class Place(NamedTuple):
    """An attribute, an item or a variable. `summary` differs once its value has changed."""

    value: Any
    summary: Any
    key: Any
    setter: Callable[[Any, Any, Any], None]
    holder: Any

    def put(self, value: Any) -> None:
        self.setter(self.holder, self.key, value)


def places_of(model: object) -> dict[str, Place]:
    """By the path to each. Attributes, items, closures, and the globals that functions name are followed."""
    found: dict[str, Place] = {}
    roots = {"model": model, "random": random._inst, "numpy.random": np.random.mtrand._rand}
    pending = deque((name, (name, value, operator.setitem, roots), 0) for name, value in roots.items())
    seen: set[int] = set()
    while pending:
        path, (key, value, setter, holder), depth = pending.popleft()
        if (summary := _summary(value)) is not None:
            found[path] = Place(value, summary, key, setter, holder)
        if issubclass(type(value), (*NUMBERS, *GENERATORS, str, Tensor)) or id(value) in seen:
            continue
        depth = 0 if issubclass(type(value), Layer) else depth
        if depth < _MOST_DEPTH and len(found) + len(seen) < _MOST_PLACES:
            seen.add(id(value))
            pending += [(f"{path}.{member[0]}", member, depth + 1) for member in _members(value)]
    return found


def changes(before: dict[str, Place], after: dict[str, Place]) -> dict[str, Place]:
    """A number in a list may move to any position, so the other numbers there count as changed too."""
    found = {
        path: now for path, now in after.items() if path in before and before[path].summary != now.summary
    }
    lists = {
        id(now.holder)
        for now in found.values()
        if isinstance(now.holder, (list, deque)) and isinstance(now.value, NUMBERS)
    }
    return found | {
        path: now for path, now in after.items() if id(now.holder) in lists and isinstance(now.value, NUMBERS)
    }


def _summary(value: Any) -> Any:
    kind = type(value)
    if issubclass(kind, NUMBERS):
        return repr(value)
    if issubclass(kind, Tensor):
        return layout_key(value)
    if issubclass(kind, (list, deque, tuple, dict, set, str, bytes, bytearray)):
        return len(value)
    if issubclass(kind, np.ndarray):
        return hash(value.flat[:_MOST_ITEMS].tobytes())
    if issubclass(kind, random.Random) and kind is not random.SystemRandom:
        return value.getstate()
    if issubclass(kind, (np.random.RandomState, np.random.Generator)):
        state = value.bit_generator.state if kind is np.random.Generator else value.get_state(legacy=False)
        return [_summary(item) for item in state["state"].values()]
    if inspect.isgenerator(value) and (frame := value.gi_frame) is not None:
        return frame.f_lasti, [_summary(item) for item in frame.f_locals.values() if item is not value]
    return operator.length_hint(value) if _is_opaque_iterator(value) else None


def _is_opaque_iterator(value: object) -> bool:
    kind = type(value)
    return (
        kind.__module__ in ("builtins", "itertools")
        and hasattr(kind, "__next__")
        and kind is not GeneratorType
    )


@contextmanager
def counting_iterators(places: dict[str, Place]) -> Iterator[None]:
    """Those such as `itertools.cycle` hide their position, so a generator that counts stands in for each."""
    opaque = [
        place
        for place in places.values()
        if _is_opaque_iterator(place.value) and not isinstance(place.holder, tuple)
    ]
    try:
        for place in opaque:
            place.put(item for _, item in enumerate(place.value))
        yield
    finally:
        for place in opaque:
            place.put(place.value)


def _is_users(module: object) -> bool:
    return str(module).partition(".")[0] not in _LIBRARIES


def _items(holder: Any, pairs: Iterable[tuple[Any, Any]]) -> list[Member]:
    return [
        (key, value, operator.setitem, holder) for key, value in list(itertools.islice(pairs, _MOST_ITEMS))
    ]


def _members(value: Any) -> Iterator[Member]:
    kind = type(value)
    if issubclass(kind, dict):
        yield from _items(value, dict.items(value))
    elif issubclass(kind, (list, tuple, deque)):
        yield from _items(value, enumerate(value))
    if kind is FunctionType:
        yield from _variables(value)
    elif issubclass(kind, type):
        for owner in value.__mro__:
            if _is_users(owner.__module__):
                yield from [(name, item, setattr, owner) for name, item in list(vars(owner).items())]
        return
    for name in _WRAPPERS.get(kind, ()):
        yield name, getattr(value, name), setattr, value
    is_plain = kind is FunctionType or kind.__name__.endswith("Namespace") or issubclass(kind, Layer)
    is_plain = is_plain or any(base.__name__ == "LRScheduler" for base in kind.__mro__)
    if kind is threading.local:
        yield from _items(vars(value), vars(value).items())
    elif is_plain or (_is_users(kind.__module__) and not issubclass(kind, ModuleType)):
        with suppress(AttributeError):
            attributes = object.__getattribute__(value, "__dict__")
            yield from _items(attributes, attributes.items())
        for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
            if inspect.ismemberdescriptor(slot) and hasattr(value, name):
                yield name, getattr(value, name), setattr, value
        yield "__class__", kind, setattr, value


def _names(code: CodeType) -> list[str]:
    inner = [name for constant in code.co_consts if type(constant) is CodeType for name in _names(constant)]
    return [*code.co_names, *inner]


def _variables(function: FunctionType) -> Iterator[Member]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):  # it has no value yet
            yield name, cell.cell_contents, lambda cell, _, value: setattr(cell, "cell_contents", value), cell
    if _is_users(function.__globals__.get("__name__")):
        yield "__defaults__", function.__defaults__, setattr, function
        names, scope = dict.fromkeys(_names(function.__code__)), function.__globals__
        for name in names:
            if name in scope:
                yield name, scope[name], operator.setitem, scope
            if type(module := scope.get(name)) is ModuleType and _is_users(module.__name__):
                yield from _items(vars(module), [(n, vars(module)[n]) for n in names if n in vars(module)])
