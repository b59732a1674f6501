"""recompute: the graph is recorded as usual, but its saved tensors are made again when backward asks.

Since the graph is the ordinary one, grad(), higher orders, hooks and parameters in closures all work. The
gradient is right if the second call saves the values that the first did, so that is what is checked.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from dygrad.eager.fingerprint import all_match, fingerprint
from dygrad.eager.function_node import through_function
from dygrad.eager.history import edge_of
from dygrad.eager.host_generators import HOST_GENERATORS, HostGenerator
from dygrad.eager.regions import elements_of
from dygrad.eager.tensor_wrapper import wrap
from dygrad.eager.transforms.stack import present_levels
from dygrad.kernels.core.device import current_device, set_current_device
from dygrad.kernels.core.errors import InvalidArgumentError, OutOfRangeError, PreconditionNotMetError
from dygrad.kernels.core.generator import Key, noting_keys, present_marking, repeating_keys
from dygrad.kernels.core.modes import WRITE_LOG, Mode, current_autocast, mode_at, swap_autocast, swap_mode
from dygrad.kernels.core.nesting import map_leaves, tensors_in
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.state import set_grad_mode, swap_saver
from dygrad.kernels.core.storage import newest_serial
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.snapshot import Snapshot
from dygrad.kernels.dispatch.write import overwrite, rebind

_swap_write_log = partial(swap_mode, WRITE_LOG)


class _UndoLog(Mode):
    """The old values of the state that a call writes, such as running statistics."""

    def __init__(self) -> None:
        self.newest_before, self.outer = newest_serial(), mode_at(WRITE_LOG)
        self.parts: dict[tuple[Any, ...], tuple[Tensor, Snapshot]] = {}

    def before_write(self, target: Tensor) -> None:
        # A transform passes a write on to real tensors.
        if target._storage.serial <= self.newest_before and not target._device.level:
            if (layout := elements_of(target)) not in self.parts:
                self.parts[layout] = target.detach(), Snapshot(target)
            if self.outer is not None:
                self.outer.before_write(target)

    def undo(self) -> None:
        for part, old in reversed(self.parts.values()):
            overwrite(part, old.read())


class _Argument:
    """A tensor argument. The second call gets a twin, so that a hook that it registers is not doubled."""

    def __init__(self, tensor: Tensor) -> None:
        self.wrapper, self.edge = wrap(tensor, 0, False), edge_of(tensor)
        self.kind, self.attributes = type(tensor), vars(tensor)

    def twin(self) -> Tensor:
        tensor = values = self.wrapper.unwrap("recompute", "an argument")
        if self.kind is not Tensor:
            rebind(tensor := Tensor.__new__(self.kind), values)
        vars(tensor).update(self.attributes)
        if self.edge is None:
            return tensor
        return through_function(tensor, "recompute", [self.edge], lambda node, gradients: gradients)


class _Saved:
    """A tensor that a node saved. Calling it gives the tensor, from the replay once it is dropped."""

    __slots__ = ("form", "is_new", "position", "replay", "snapshot")

    def __init__(self, replay: _Replay, position: int, tensor: Tensor) -> None:
        self.replay, self.position = replay, position
        self.snapshot: Snapshot | None = Snapshot(tensor)
        self.form = tensor._shape, tensor.dtype, tensor._device
        # Dropping a weight or an argument would free nothing.
        self.is_new = tensor._storage.serial > replay.writes.newest_before

    def __call__(self, op: str = "", name: str = "") -> Tensor:
        return self.replay.fetch(self.position) if self.snapshot is None else self.snapshot.read()


class _Replay:
    def __init__(
        self, function: Callable[..., Any], arguments: tuple[Any, Any], tensors: list[Tensor]
    ) -> None:
        self.function = function
        by_id = {id(tensor): _Argument(tensor) for tensor in tensors}
        self.tensors = list(by_id.values())
        # The caller may go on to change a list that it passed, such as a cache.
        self.arguments = map_leaves(lambda x: by_id[id(x)] if isinstance(x, Tensor) else x, arguments)
        self.autocast, self.device, self.writes = current_autocast(), current_device(), _UndoLog()
        self.transforms = present_levels(), present_marking()  # Backward may run inside others, or none.
        self.random_keys: list[Key] = []
        self.generators: list[tuple[HostGenerator, Any]] = []
        self.forms: list[tuple[Any, ...]] = []
        self.fingerprints: dict[int, object] = {}  # by the position of each dropped tensor
        self.remade: dict[int, Snapshot | None] = {}

    def call(self, arguments: tuple[Any, Any], saved: list[_Saved]) -> Any:
        def save(tensor: Tensor) -> _Saved:
            saved.append(_Saved(self, len(saved), tensor))
            return saved[-1]

        with Swapped((swap_saver, save)):
            return self.function(*arguments[0], **arguments[1])

    def run_first(self, arguments: tuple[Any, Any], tensors: list[Tensor]) -> Any:
        given = {tensor._storage: tensor._version for tensor in tensors}
        states = [(generator, generator.get()) for generator in HOST_GENERATORS]
        saved: list[_Saved] = []
        with Swapped((_swap_write_log, self.writes)), noting_keys(self.random_keys):
            result = self.call(arguments, saved)
        if any(storage.version != version for storage, version in given.items()):
            raise PreconditionNotMetError(
                "recompute: the function modified an argument in place, so it cannot be run a second time."
            )
        self.generators = [(each, state) for each, state in states if not each.is_in(state)]
        self.forms = [each.form for each in saved]
        dropped = [each for each in saved if each.is_new]
        self.fingerprints = dict(zip([each.position for each in dropped], _fingerprints(dropped)))
        for each in dropped:
            each.snapshot = None
        return result

    def fetch(self, position: int) -> Tensor:
        snapshot = self.remade.pop(position, None)
        if snapshot is None:
            remade = self.run_again()
            snapshot, self.remade = remade.pop(position), remade
        assert snapshot is not None
        return snapshot.read()

    def run_again(self) -> dict[int, Snapshot | None]:
        twins = {argument: argument.twin() for argument in self.tensors}
        arguments = map_leaves(lambda x: twins[x] if type(x) is _Argument else x, self.arguments)
        saved: list[_Saved] = []
        writes, device = _UndoLog(), current_device()
        states = [(generator, generator.get()) for generator, _ in self.generators]
        settings = (set_grad_mode, True), (swap_autocast, self.autocast), (_swap_write_log, writes)
        try:
            set_current_device(self.device)
            for generator, state in self.generators:
                generator.set(state)
            with Swapped(*settings, *self.transforms), repeating_keys(self.random_keys):
                self.writes.undo()
                self.call(arguments, saved)
        except (InvalidArgumentError, OutOfRangeError) as error:
            raise _differs("failed", "the shapes of the tensors that it reads") from error
        finally:
            writes.undo()
            set_current_device(device)
            for generator, state in states:
                generator.set(state)
        if [each.form for each in saved] != self.forms:
            raise _differs("did not run the same ops", "its control flow, training mode and stop_gradient")
        remade = [saved[position] for position in self.fingerprints]
        if not all_match(list(self.fingerprints.values()), _fingerprints(remade)):
            raise _differs(
                "computed other values", "the weights, tensors, numbers and generators that it reads"
            )
        return {each.position: each.snapshot for each in remade}


def _fingerprints(saved: list[_Saved]) -> list[object]:
    """One for each. An op's output is often saved again as the next op's input, and is read only once."""
    tensors = [each() for each in saved]
    layouts = list(map(elements_of, tensors))
    with Swapped((swap_autocast, None)):
        found = {layout: fingerprint(tensor) for layout, tensor in dict(zip(layouts, tensors)).items()}
    return [found[layout] for layout in layouts]


def _differs(how: str, what: str) -> PreconditionNotMetError:
    return PreconditionNotMetError(
        f"recompute: the function {how} the second time, so its gradient would be wrong. Keep {what} as they "
        "were until backward is done, or pass what changes as an argument."
    )


def recompute(function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    arguments = args, keywords
    tensors = tensors_in(arguments)
    return _Replay(function, arguments, tensors).run_first(arguments, tensors)
