"""Hooks on the tensors that nodes save."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, PreconditionNotMetError
from dygrad.kernels.core.scope import Scope
from dygrad.kernels.core.state import swap_saver
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.snapshot import Snapshot


class saved_tensors_hooks(Scope):
    """Within this context, nodes keep `pack_hook(tensor)`, and backward uses `unpack_hook` of that."""

    _swap = staticmethod(swap_saver)

    def __init__(self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]) -> None:
        if not (callable(pack_hook) and callable(unpack_hook)):
            raise InvalidTypeError("saved_tensors_hooks: pack_hook and unpack_hook must be callable.")
        self._saver = partial(_Packed, pack_hook, unpack_hook)
        self._outer = {}

    def _setting(self) -> object:
        return self._saver


class _Packed:
    """What a pack hook made of a tensor. Calling it gives the tensor back."""

    def __init__(
        self, pack: Callable[[Tensor], Any], unpack: Callable[[Any], Tensor], tensor: Tensor
    ) -> None:
        storage = tensor._storage
        self.form, self.serial, self.version = _form(tensor), storage.serial, storage.version
        holders = sys.getrefcount(storage)
        self.packed, self.unpack = pack(tensor.detach()), unpack
        if storage.version != self.version:
            raise PreconditionNotMetError(
                "saved_tensors_hooks: the pack hook must not modify its tensor in place."
            )
        # If the hook kept the memory itself, a snapshot of it costs nothing, and outlasts a write.
        self.snapshot = Snapshot(tensor) if sys.getrefcount(storage) > holders else None

    def __call__(self, op: str, name: str) -> Tensor:
        value = self.unpack(self.packed)
        if not isinstance(value, Tensor) or _form(value) != self.form:
            got = _described(*_form(value)) if isinstance(value, Tensor) else repr(value)
            raise InvalidArgumentError(
                f"{op}: the unpack hook must give back {name} as {_described(*self.form)}, but it gave {got}."
            )
        if self.snapshot is not None and (kept := self.snapshot.read())._storage.serial != self.serial:
            return kept
        is_live = self.snapshot is None and value._storage.serial == self.serial
        if is_live and value._version != self.version:
            raise PreconditionNotMetError(
                f"{op}: the unpack hook gave {name}, which was modified in place after the forward pass. "
                "Call backward() before the write, or keep the tensor in the pack hook."
            )
        return value.detach()


def _form(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.dtype.name, tensor._shape, tensor._device


def _described(dtype: str, shape: tuple[int, ...], device: object) -> str:
    return f"{dtype} {list(shape)} on {device}"
