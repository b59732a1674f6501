"""Final hooks: functions that run once, when the outermost backward pass on this thread ends."""

from _thread import _local
from collections.abc import Callable

from dygrad.eager.hooks.handle import HookHandle, add_hook

Hooks = dict[object, Callable[[], object]]


class _Pending(_local):
    hooks: Hooks | None = None


_pending = _Pending()


def register_final_hook(hook: Callable[[], object]) -> HookHandle:
    """Call `hook()` once, at the end of the running backward pass or else of the next `backward()`.

    It is dropped if that pass fails.
    """
    if _pending.hooks is None:
        _pending.hooks = {}
    return add_hook(_pending.hooks, hook, "register_final_hook")


def is_pending(handle: HookHandle) -> bool:
    """Whether the running or the next backward pass of this thread will call the hook."""
    return _pending.hooks is not None and handle._key in _pending.hooks


def run_pending() -> None:
    hooks = _pending.hooks
    while hooks:
        hooks.pop(next(iter(hooks)))()


def take_pending() -> Hooks | None:
    hooks, _pending.hooks = _pending.hooks, None
    return hooks


def set_pending(hooks: Hooks | None) -> None:
    _pending.hooks = hooks
