"""Puts every public function, constructor and method behind a `Function`, which explains its failures.

This happens as each public module is imported, so that a new name needs nothing of its own.
"""

import sys
from functools import cache, update_wrapper
from types import FunctionType, ModuleType
from typing import Any

from dygrad._api import api
from dygrad._function import Function
from dygrad.kernels.core.tensor import Tensor

_VARIADIC = 4  # inspect.CO_VARARGS
_SPECIAL_METHODS = {"__init__", "__call__", "__array__", "__add__", "__iadd__"}
_SPECIAL_METHODS |= {"__getitem__", "__setitem__", "__contains__", "__len__", "__repr__"}


@cache
def _guarded(function: FunctionType) -> Any:
    if function.__name__ == "__init__" and function.__module__.startswith("dygrad.nn.layer."):
        return api()(function)  # A layer takes PyTorch's spellings, as its function does.
    return update_wrapper(Function(function, None, None, None), function)


def _is_own(value: Any) -> bool:
    return str(value.__module__).partition(".")[0] == "dygrad"


@cache
def _guard_class(kind: type) -> None:
    for base in kind.__bases__:
        if _is_own(base):
            _guard_class(base)
    for name, member in list(vars(kind).items()):
        if type(member) is not FunctionType or (name[0] == "_" and name not in _SPECIAL_METHODS):
            continue
        # With no argument to get wrong, a Tensor method is left as quick as it can be.
        if kind is not Tensor or member.__code__.co_argcount > 1 or member.__code__.co_flags & _VARIADIC:
            setattr(kind, name, _guarded(member))


def guard_module(module: ModuleType) -> None:
    members = vars(module)
    for name in members.get("__all__") or [name for name in members if name[0] != "_"]:
        value = members.get(name, module)  # a lazy name is guarded when its own module is imported
        if type(value) is FunctionType and _is_own(value):
            members[name] = _guarded(value)
            home, own_name = vars(sys.modules[value.__module__]), value.__name__
            if home.get(own_name) is value:  # where pickle looks for it
                home[own_name] = members[name]
        elif isinstance(value, type) and _is_own(value):
            _guard_class(value)
