"""The handle that removes a hook."""

from typing import Any

from dygrad.kernels.core.errors import InvalidTypeError


class HookHandle:
    """Returned when a hook is registered."""

    def __init__(self, hooks: dict[object, Any], key: object) -> None:
        self._hooks = hooks
        self._key = key
        self._below: HookHandle | None = None  # of the same hook, outside a transform

    def remove(self) -> bool:
        """Remove the hook. False if it was already gone."""
        if self._below is not None:
            self._below.remove()
        return self._hooks.pop(self._key, None) is not None


def add_hook(hooks: dict[object, Any], hook: object, op: str) -> HookHandle:
    if not callable(hook):
        raise InvalidTypeError(f"{op}: hook must be callable, but it is {type(hook).__name__}.")
    key = object()
    hooks[key] = hook
    return HookHandle(hooks, key)
