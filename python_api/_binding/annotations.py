"""Reads type annotations as leniently as the API does: a NumPy integer is an int, and a tuple is a list."""

import builtins
import inspect
from collections import ChainMap, abc, defaultdict
from collections.abc import Callable
from itertools import islice
from numbers import Number, Real
from operator import index
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np

from dygrad.kernels.core.tensor import Tensor

_ITEMS_READ = 100
_LISTS = (list, tuple, abc.Sequence)
_COLLECTIONS = (*_LISTS, abc.Iterable, abc.Collection)
_WORDS: dict[Any, str] = {
    NoneType: "None",
    bool: "True or False",
    int: "an integer",
    float: "a real number",
    complex: "a number",
    str: "a string",
    slice: "a slice of integers",
    np.ndarray: "an array",
    abc.Callable: "a function",
    abc.Sized: "something with a length",
    **dict.fromkeys((dict, abc.Mapping, abc.MutableMapping), "a dict"),
    **dict.fromkeys(_COLLECTIONS, "a list"),
}


def resolved(annotation: object, namespace: dict[str, Any]) -> Any:
    """The annotation as a type. A name that only type checkers import stands for anything."""
    if not isinstance(annotation, str):
        return Any if annotation is inspect.Parameter.empty else annotation
    try:
        return eval(annotation, {}, ChainMap(namespace, vars(builtins), defaultdict(lambda: Any)))
    except (TypeError, AttributeError):
        return Any


def _converts(function: Callable[[Any], object], value: Any) -> bool:
    try:
        function(value)
    except (TypeError, ValueError):
        return False
    return True


def _items_fit(value: Any, origin: Any, hints: tuple[Any, ...], loosely: bool) -> bool:
    if origin is tuple and hints and Ellipsis not in hints:
        return len(value) == len(hints) and all(fits(*pair, loosely) for pair in zip(value, hints))
    return not hints or all(fits(item, hints[0], loosely) for item in islice(value, _ITEMS_READ))


def fits(value: Any, hint: Any, loosely: bool = False) -> bool:
    """`loosely`, any number stands for another, and numbers, lists and arrays stand for a tensor."""
    origin, hints = get_origin(hint) or hint, get_args(hint)
    is_array = isinstance(value, np.ndarray | Tensor)
    if origin in (Union, UnionType):
        return any(fits(value, one, loosely) for one in hints)
    if origin is Literal:
        return not is_array and value in hints
    if loosely and origin in (int, float, complex, Tensor, np.ndarray):
        is_list = isinstance(value, list | tuple) and origin in (Tensor, np.ndarray)
        return is_array or is_list or isinstance(value, Number | np.bool_)
    if origin is bool or origin is int:
        return _converts(bool if origin is bool else index, value)
    if origin is slice and isinstance(value, slice):
        return all(
            bound is None or _converts(index, bound) for bound in (value.start, value.stop, value.step)
        )
    if origin is float:
        return isinstance(value, Real) or (is_array and _converts(float, value))
    if origin in _COLLECTIONS:
        if isinstance(value, list | tuple | range | str | bytes | dict | set) or (is_array and value.ndim):
            is_ordered = origin not in _LISTS or not isinstance(value, str | bytes | dict | set)
            return is_ordered and _items_fit(value, origin, hints, loosely)
        return origin not in _LISTS and not is_array and isinstance(value, origin)
    if origin is Any or not isinstance(origin, type) or getattr(origin, "_is_protocol", False):
        return True
    return isinstance(value, abc.Mapping if origin is dict else origin)


def in_words(hint: Any) -> str:
    origin, hints = get_origin(hint) or hint, get_args(hint)
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(map(in_words, hints)))
    if origin is Literal:
        return f"one of {list(hints)}"
    if origin is tuple and hints and Ellipsis not in hints:
        return f"({', '.join(map(in_words, hints))})"
    if origin in _COLLECTIONS and hints and hints[0] is not Any:
        return f"a list in which each item is {in_words(hints[0])}"
    if origin is Any or not isinstance(origin, type):
        return "anything"
    return _WORDS.get(origin) or f"{'an' if origin.__name__[0] in 'AEIOU' else 'a'} {origin.__name__}"
