"""The part of Layer that runs hooks around `forward`."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from dygrad._binding.api import api
from dygrad.kernels.core.errors import InvalidTypeError, UnimplementedError
from dygrad.nn.layer._call import CallableLayer

Hook = Callable[..., Any]
_hook_ids = itertools.count()


class HookRemoveHelper:
    """The handle of a layer's hook. As a context manager, it removes the hook on exit."""

    def __init__(self, hooks: dict[int, Hook], hook_id: int) -> None:
        self._hooks = hooks
        self._hook_id = hook_id

    def remove(self) -> None:
        self._hooks.pop(self._hook_id, None)

    def __enter__(self) -> HookRemoveHelper:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


class _HookWithOptions:
    def __init__(self, hook: Hook, with_kwargs: bool, always_call: bool) -> None:
        self.hook = hook
        self.with_kwargs = with_kwargs
        self.always_call = always_call

    def __call__(self, *args: object) -> Any:
        return self.hook(*args)


def _takes_kwargs(hook: Hook) -> bool:
    return isinstance(hook, _HookWithOptions) and hook.with_kwargs


def add_hook(
    op: str,
    hooks: dict[int, Hook],
    hook: Hook,
    prepend: bool = False,
    with_kwargs: bool = False,
    always_call: bool = False,
) -> HookRemoveHelper:
    if not callable(hook):
        raise InvalidTypeError(f"{op}: hook must be callable, but is {hook!r}.")
    hook_id = next(i for i in _hook_ids if i not in hooks)  # an unpickled layer brings ids of its own
    earlier = list(hooks) if prepend else []
    hooks[hook_id] = _HookWithOptions(hook, with_kwargs, always_call) if with_kwargs or always_call else hook
    for key in earlier:
        hooks[key] = hooks.pop(key)
    return HookRemoveHelper(hooks, hook_id)


@api
class HookedLayer(CallableLayer):
    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        """What the layer computes. Call the layer itself, so that its hooks run."""
        raise UnimplementedError(f"{type(self).__name__} does not define forward().")

    def register_forward_pre_hook(
        self, hook: Hook, prepend: bool = False, with_kwargs: bool = False
    ) -> HookRemoveHelper:
        """Call `hook(layer, inputs)` before forward. A result other than None replaces the inputs.

        With `with_kwargs`, the call is `hook(layer, inputs, kwargs)`, and a result is `(inputs, kwargs)`.
        """
        return add_hook("register_forward_pre_hook", self._forward_pre_hooks, hook, prepend, with_kwargs)

    def register_forward_post_hook(
        self, hook: Hook, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> HookRemoveHelper:
        """Call `hook(layer, inputs, output)` after forward. A result other than None replaces the output.

        With `with_kwargs`, the call is `hook(layer, inputs, kwargs, output)`. With `always_call`, the hook
        also runs when the call raises; the output is then None if forward gave none.
        """
        hooks = self._forward_post_hooks
        return add_hook("register_forward_post_hook", hooks, hook, prepend, with_kwargs, always_call)

    register_forward_hook = register_forward_post_hook

    def _call_with_hooks(self, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        output = None
        pending = None
        try:
            for hook in list(self._forward_pre_hooks.values()):
                inputs, kwargs = self._run_pre_hook(hook, inputs, kwargs)
            output = self.forward(*inputs, **kwargs)
            pending = list(self._forward_post_hooks.values())
            while pending:
                output = self._run_post_hook(pending.pop(0), inputs, kwargs, output)
            return output
        except BaseException:
            for hook in list(self._forward_post_hooks.values()) if pending is None else pending:
                if isinstance(hook, _HookWithOptions) and hook.always_call:
                    self._run_post_hook(hook, inputs, kwargs, output)
            raise

    def _run_pre_hook(
        self, hook: Hook, inputs: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        result = hook(self, inputs, kwargs) if _takes_kwargs(hook) else hook(self, inputs)
        if result is None:
            return inputs, kwargs
        if not _takes_kwargs(hook):
            return result if isinstance(result, tuple) else (result,), kwargs
        match result:
            case (tuple() | list() as new_inputs, dict() as new_kwargs):
                return tuple(new_inputs), new_kwargs
        raise InvalidTypeError(
            f"{type(self).__name__}: a forward pre-hook with kwargs must return None or (inputs, kwargs), "
            f"but returned {result!r}."
        )

    def _run_post_hook(self, hook: Hook, inputs: tuple[Any, ...], kwargs: dict[str, Any], output: Any) -> Any:
        result = hook(self, inputs, kwargs, output) if _takes_kwargs(hook) else hook(self, inputs, output)
        return output if result is None else result
