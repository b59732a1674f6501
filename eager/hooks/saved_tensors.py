"""Hooks on the tensors that nodes save."""

from collections.abc import Callable
from typing import Any

from dygrad.kernels.core.errors import InvalidTypeError
from dygrad.kernels.core.scope import Scope
from dygrad.kernels.core.state import swap_saved_tensor_hooks
from dygrad.kernels.core.tensor import Tensor


class saved_tensors_hooks(Scope):
    """Within this context, nodes keep `pack_hook(tensor)`, and backward uses `unpack_hook` of that."""

    _swap = staticmethod(swap_saved_tensor_hooks)

    def __init__(self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]) -> None:
        if not (callable(pack_hook) and callable(unpack_hook)):
            raise InvalidTypeError("saved_tensors_hooks: pack_hook and unpack_hook must be callable.")
        self._hooks = (pack_hook, unpack_hook)
        self._outer = {}

    def _setting(self) -> object:
        return self._hooks
