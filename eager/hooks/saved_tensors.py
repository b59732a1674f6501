"""Hooks on the tensors that nodes save."""

import threading
from collections.abc import Callable
from typing import Any

from dygrad.kernels.core.errors import InvalidTypeError
from dygrad.kernels.core.state import swap_saved_tensor_hooks
from dygrad.kernels.core.tensor import Tensor


class saved_tensors_hooks:
    """Within this context, nodes keep `pack_hook(tensor)`, and backward uses `unpack_hook` of that."""

    def __init__(self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]) -> None:
        if not (callable(pack_hook) and callable(unpack_hook)):
            raise InvalidTypeError("saved_tensors_hooks: pack_hook and unpack_hook must be callable.")
        self._hooks = (pack_hook, unpack_hook)
        self._outer: dict[int, list[object]] = {}

    def __enter__(self) -> None:
        self._outer.setdefault(threading.get_ident(), []).append(swap_saved_tensor_hooks(self._hooks))

    def __exit__(self, *exception: object) -> None:
        swap_saved_tensor_hooks(self._outer[threading.get_ident()].pop())
