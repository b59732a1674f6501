"""The 1D, 2D and 3D forms of a layer, from one base class."""

from collections.abc import Callable
from inspect import unwrap
from types import FunctionType
from typing import Any, TypeVar

from dygrad._binding.api import api
from dygrad.nn.functional._windows import FORMATS

_Class = TypeVar("_Class", bound=type)


def spatial(rank: int) -> Callable[[_Class], _Class]:
    """Set the class's `_rank`, and make its default of "NCHW" the format with `rank` spatial axes."""

    def for_rank(default: object) -> object:
        return FORMATS[rank][0] if default == "NCHW" else default

    def decorate(kind: Any) -> Any:
        # A copy of the constructor, so that signatures and help() show this class's default.
        shared = unwrap(kind.__init__)
        defaults = tuple(map(for_rank, shared.__defaults__ or ()))
        own = FunctionType(shared.__code__, shared.__globals__, None, defaults, shared.__closure__)
        own.__kwdefaults__ = {key: for_rank(value) for key, value in (shared.__kwdefaults__ or {}).items()}
        own.__annotations__ = shared.__annotations__
        own.__module__, own.__qualname__ = kind.__module__, f"{kind.__name__}.__init__"
        kind._rank, kind.__init__ = rank, api(own)
        return kind

    return decorate
