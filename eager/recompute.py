"""recompute: the graph is recorded as usual, but its saved tensors are made again when backward asks.

Since the graph is the ordinary one, grad(), higher orders, hooks and parameters in closures all work.
"""

from __future__ import annotations

import weakref
from _thread import get_ident
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from dygrad.eager.hooks.saved_tensors import saved_tensors_hooks
from dygrad.eager.nesting import frozen, tensors_in
from dygrad.eager.tensor_wrapper import check_version
from dygrad.kernels.core.device import current_device, set_current_device
from dygrad.kernels.core.errors import PreconditionNotMetError
from dygrad.kernels.core.generator import Key, noting_keys, repeating_keys
from dygrad.kernels.core.op import Op, add_interceptor, remove_interceptor
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.state import autocast_state, is_grad_enabled, set_grad_mode, swap_autocast_state
from dygrad.kernels.core.storage import Storage, newest_serial
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.write import overlaps_itself, overwrite
from dygrad.kernels.ops.copy import clone

Proceed = Callable[[Op, tuple[Any, ...]], Any]

# Any constant that the function reads may turn out to be state, so only small ones are copied beforehand.
_LARGEST_REWOUND = 1 << 16


class _State:
    """What the function updates, such as running statistics. Its second run must not update them again."""

    def __init__(self) -> None:
        # By layout: the tensor, and its values before the first run.
        self.parts: dict[tuple[Any, ...], tuple[Tensor, Tensor | None]] = {}

    def note(self, tensor: Tensor, proceed: Proceed) -> None:
        key = tensor._storage, tensor._offset, tensor._shape, tensor._strides
        if key not in self.parts and not overlaps_itself(tensor):
            part, is_copied = tensor.detach(), tensor.stop_gradient and tensor._numel <= _LARGEST_REWOUND
            self.parts[key] = part, proceed(clone, (part,)) if is_copied else None

    def forget(self, unchanged: dict[Storage, int]) -> None:
        self.parts = {key: found for key, found in self.parts.items() if key[0] not in unchanged}

    def holds(self, tensor: Tensor) -> bool:
        return any(key[0] is tensor._storage for key in self.parts)

    @contextmanager
    def rewound(self) -> Iterator[None]:
        present = [(part, clone(part)) for part, _ in self.parts.values()]
        try:
            for part, before in reversed(self.parts.values()):
                if before is not None:
                    overwrite(part, before)
            yield
        finally:
            for part, values in present:
                overwrite(part, values)


class _Replay:
    def __init__(
        self, function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any], same_draws: bool
    ) -> None:
        # The caller may go on to change a list that it passed, such as a cache.
        self.function, self.args, self.keywords = function, frozen(args), frozen(keywords)
        self.same_draws = same_draws
        self.random_keys: list[Key] = []
        self.autocast, self.device = autocast_state(), current_device()
        self.thread, self.newest_before = get_ident(), newest_serial()
        self.read: dict[Storage, int] = {}
        self.holders: list[tuple[weakref.ref[Tensor], Storage]] = []
        self.state = _State()
        self.forms: list[tuple[Any, ...]] = []
        self.remade: dict[int, tuple[Tensor, int]] = {}

    def run_first(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        given = {tensor._storage: tensor._version for tensor in tensors_in((args, keywords))}
        try:
            add_interceptor(self.note_reads)
            with saved_tensors_hooks(self.drop, self.fetch), noting_keys(self.random_keys):
                result = self.function(*args, **keywords)
        finally:
            remove_interceptor(self.note_reads)
        if any(storage.version != version for storage, version in given.items()):
            raise PreconditionNotMetError(
                "recompute: the function modified an argument in place, so it cannot be run a second time."
            )
        # What the function itself updates is expected to change.
        self.read = {storage: version for storage, version in self.read.items() if storage.version == version}
        self.state.forget(self.read)
        self.holders = [(holder, storage) for holder, storage in self.holders if _holds(holder, storage)]
        return result

    def note_reads(self, op: Op, args: tuple[Any, ...], proceed: Proceed) -> Any:
        if get_ident() == self.thread:
            for tensor in tensors_in(args):
                if tensor._storage.serial <= self.newest_before:
                    self.read.setdefault(tensor._storage, tensor._version)
                    self.holders.append((weakref.ref(tensor), tensor._storage))
                    self.state.note(tensor, proceed)
        return proceed(op, args)

    def drop(self, tensor: Tensor) -> int:
        self.forms.append((tensor._shape, tensor.dtype))
        return len(self.forms) - 1

    def fetch(self, position: int) -> Tensor:
        found = self.remade.pop(position, None)
        if found is None:
            remade = self.run_again()
            found, self.remade = remade.pop(position), remade
        tensor, version = found
        check_version(tensor._storage, version, "recompute", "a tensor that the function computed")
        return tensor

    def run_again(self) -> dict[int, tuple[Tensor, int]]:
        for storage, version in self.read.items():
            check_version(storage, version, "recompute", "a tensor that the function read")
        if not all(holder() is None or _holds(holder, storage) for holder, storage in self.holders):
            raise PreconditionNotMetError(
                "recompute: a tensor that the function read was given other data after the forward pass. "
                "Call backward() first."
            )
        saved: list[tuple[Tensor, int]] = []

        def keep(tensor: Tensor) -> Tensor:
            tensor = clone(tensor) if self.state.holds(tensor) else tensor
            saved.append((tensor, tensor._version))
            return tensor

        draws = repeating_keys(self.random_keys) if self.same_draws else nullcontext()
        settings = Swapped((set_grad_mode, True), (swap_autocast_state, self.autocast))
        device = current_device()
        try:
            set_current_device(self.device)
            with self.state.rewound(), settings, saved_tensors_hooks(keep, lambda tensor: tensor), draws:
                self.function(*frozen(self.args), **frozen(self.keywords))
        finally:
            set_current_device(device)
        if [(tensor._shape, tensor.dtype) for tensor, _ in saved] != self.forms:
            raise PreconditionNotMetError(
                "recompute: the function did not run the same ops the second time. Keep its control flow, "
                "the training mode and stop_gradient as they were until backward is done."
            )
        return dict(enumerate(saved))


def _holds(holder: weakref.ref[Tensor], storage: Storage) -> bool:
    tensor = holder()
    return tensor is not None and tensor._storage is storage


def recompute(
    function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any], same_draws: bool
) -> Any:
    if not is_grad_enabled():
        return function(*args, **keywords)
    return _Replay(function, args, keywords, same_draws).run_first(args, keywords)
