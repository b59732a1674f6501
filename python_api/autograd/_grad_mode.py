"""Switching the recording of ops on and off, for the current thread."""

import functools
import inspect
import threading
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

from dygrad.kernels.core.errors import InvalidTypeError
from dygrad.kernels.core.state import set_grad_mode

F = TypeVar("F", bound=Callable[..., Any])


class _GradMode:
    """A context manager, and a decorator with or without parentheses."""

    _enabled: bool
    # By thread, since one object may be entered again, or by several threads.
    _outer_modes: dict[int, list[bool]]

    def __new__(cls, func: Any = None) -> Any:
        mode = super().__new__(cls)
        mode._outer_modes = {}
        return mode if func is None else mode(func)

    def __enter__(self) -> None:
        self._outer_modes.setdefault(threading.get_ident(), []).append(set_grad_mode(self._enabled))

    def __exit__(self, *exception: object) -> None:
        outer = self._outer_modes.get(threading.get_ident())
        if outer:
            set_grad_mode(outer.pop())

    def __call__(self, func: F) -> F:
        if not callable(func):
            raise InvalidTypeError(f"{type(self).__name__} decorates a function, but got {func!r}.")
        enabled = self._enabled

        def run(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
            outer = set_grad_mode(enabled)
            try:
                return function(*args, **keywords)
            finally:
                set_grad_mode(outer)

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
    """Ops inside are not recorded, and their results are constants."""

    _enabled = False


class enable_grad(_GradMode):
    """Ops inside are recorded, also within no_grad."""

    _enabled = True


class set_grad_enabled(_GradMode):
    """Sets the mode at once. As a context manager it restores the earlier mode at the end."""

    def __new__(cls, mode: bool) -> Any:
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

    def __enter__(self) -> None:
        self._undo()
        super().__enter__()

    def __call__(self, func: F) -> F:
        self._undo()
        return super().__call__(func)
