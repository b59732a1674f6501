"""Switching the recording of ops on and off, for the current thread."""

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast, overload

from dygrad._binding.api import api
from dygrad.kernels.core.errors import InvalidTypeError
from dygrad.kernels.core.scope import Scope, Swapped
from dygrad.kernels.core.state import set_grad_mode

F = TypeVar("F", bound=Callable[..., Any])
_Mode = TypeVar("_Mode", bound="_GradMode")


@api
class _GradMode(Scope):
    """A context manager, and a decorator with or without parentheses."""

    _enabled: bool
    _swap = staticmethod(set_grad_mode)

    @overload
    def __new__(cls: type[_Mode], func: None = None) -> _Mode: ...
    @overload
    def __new__(cls, func: F) -> F: ...  # type: ignore[misc]
    def __new__(cls, func: Any = None) -> Any:
        mode = super().__new__(cls)
        mode._outer = {}
        return mode if func is None else mode(func)

    def _setting(self) -> bool:
        return self._enabled

    def __call__(self, func: F) -> F:
        if not callable(func):
            raise InvalidTypeError(f"{type(self).__name__} decorates a function, but got {func!r}.")
        enabled = self._enabled

        def run(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
            with Swapped((set_grad_mode, enabled)):
                return function(*args, **keywords)

        def call(*args: Any, **keywords: Any) -> Any:
            return run(func, *args, **keywords)

        def generate(*args: Any, **keywords: Any) -> Generator[Any, Any, Any]:
            # The mode holds while the generator runs, and not while its caller does.
            generator = func(*args, **keywords)
            resume, value = generator.send, None
            while True:
                try:
                    item = run(resume, value)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, value = generator.send, (yield item)
                except BaseException as error:
                    resume, value = generator.throw, error

        return cast(F, functools.wraps(func)(generate if inspect.isgeneratorfunction(func) else call))


class no_grad(_GradMode):
    """Turn off the recording of ops on this thread, so that their results are constants.

    It is a context manager, and a decorator with or without parentheses.

    Args:
        func: The function, if it is used as a bare decorator.

    Examples:
        >>> layer = nn.Linear(2, 2)
        >>> with dygrad.no_grad():
        ...     layer(dygrad.ones([2])).stop_gradient
        True
    """

    _enabled = False


class enable_grad(_GradMode):
    """Ops inside are recorded, also within no_grad."""

    _enabled = True


class set_grad_enabled(_GradMode):
    """Sets the mode at once. As a context manager it restores the earlier mode at the end."""

    def __new__(cls, mode: bool) -> "set_grad_enabled":
        return super().__new__(cls)

    def __init__(self, mode: bool) -> None:
        if mode not in (True, False):
            raise InvalidTypeError(f"set_grad_enabled: mode must be True or False, but it is {mode!r}.")
        self._enabled = bool(mode)
        self._before: bool | None = set_grad_mode(self._enabled)

    def _undo(self) -> None:
        if self._before is not None:
            set_grad_mode(self._before)
            self._before = None

    def _setting(self) -> bool:
        self._undo()
        return self._enabled

    def __call__(self, func: F) -> F:
        self._undo()
        return super().__call__(func)
