"""Final hooks: functions that run once, when the outermost backward pass on this thread ends."""

from _thread import _local
from collections.abc import Callable

from dygrad.eager.hooks.handle import HookHandle, add_hook

Hooks = dict[object, Callable[[], object]]


class _Pending(_local):
    hooks: Hooks | None = None


pending = _Pending()


def register_final_hook(hook: Callable[[], object]) -> HookHandle:
    """Call `hook()` once, at the end of the running backward pass or else of the next `backward()`.

    It is dropped if that pass fails.
    """
    if pending.hooks is None:
        pending.hooks = {}
    return add_hook(pending.hooks, hook, "register_final_hook")


def is_pending(handle: HookHandle) -> bool:
    """Whether the running or the next backward pass of this thread will call the hook."""
    return pending.hooks is not None and handle._key in pending.hooks


def run_pending() -> None:
    hooks = pending.hooks
    while hooks:
        hooks.pop(next(iter(hooks)))()
