"""DataParallel."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from dygrad._binding.numbers import real
from dygrad._mpi import messages
from dygrad._mpi.host import describe
from dygrad._variant import INFERENCE_ONLY
from dygrad.distributed._collectives import broadcast
from dygrad.distributed._groups import (
    Group,
    ParallelEnv,
    get_rank,
    get_world_size,
    init_parallel_env,
    resolve,
)
from dygrad.distributed._objects import all_gather_object
from dygrad.kernels.core.errors import InvalidTypeError, PreconditionNotMetError, UnimplementedError
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.nesting import tensors_in
from dygrad.kernels.core.state import is_grad_enabled
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.write import overlaps_itself, rebind
from dygrad.kernels.ops.copy import clone
from dygrad.nn.layer._state import IncompatibleKeys
from dygrad.nn.layer.layers import Layer

if TYPE_CHECKING:
    from dygrad.distributed._reducer import Reducer

__all__ = ["DataParallel", "ParallelEnv", "get_rank", "get_world_size", "init_parallel_env"]

_OP = "DataParallel"


class DataParallel(Layer):
    """Trains a copy of a model on each rank. `backward()` leaves the ranks' average in every `grad`.

    It is like PyTorch's `DistributedDataParallel`. All ranks start from the parameters and buffers of the
    group's first rank. A tensor whose `no_sync` attribute is true stays each rank's own.

    Args:
        layers: The model.
        strategy: Must be None.
        comm_buffer_size: The size of the buckets that gradients travel in, in MiB.
        last_comm_buffer_size: The size of the last bucket.
        find_unused_parameters: Whether a trainable parameter may get a gradient on only some ranks, or in
            only some steps. Otherwise that is an error.
        group: The ranks that take part, by default all.

    Examples:
        >>> _ = dygrad.distributed.init_parallel_env()
        >>> list(dygrad.DataParallel(nn.Linear(4, 2)).state_dict())
        ['weight', 'bias']
    """

    def __init__(
        self,
        layers: Layer,
        strategy: None = None,
        comm_buffer_size: float = 25,
        last_comm_buffer_size: float = 1,
        find_unused_parameters: bool = False,
        group: Group | None = None,
    ) -> None:
        if not isinstance(layers, Layer):
            raise InvalidTypeError(f"{_OP}: layers must be a Layer, but it is {type(layers).__name__}.")
        # Old scripts pass on what init_parallel_env returned.
        if strategy is not None and strategy is not init_parallel_env():
            raise UnimplementedError(f"{_OP}: strategy is not supported. Choose the ranks with group.")
        super().__init__(f"{layers.full_name()}_data_parallel")
        self._layers = layers
        self.training = layers.training
        self.comm_buffer_size = int(real(comm_buffer_size, _OP, "comm_buffer_size", 0, 2**40) * 2**20)
        self.last_comm_buffer_size = int(
            real(last_comm_buffer_size, _OP, "last_comm_buffer_size", 0, 2**40) * 2**20
        )
        self.find_unused_parameters = bool(find_unused_parameters)
        self.grad_need_sync = True
        self.group = group
        self._reducer: Reducer | None = None
        self._members: list[tuple[dict[str, Any], list[Any]]] = []
        members = resolve(group, _OP)
        if members.nranks > 1:
            self._compare_models(members)
            for _, tensor in _shared_tensors(layers):
                if overlaps_itself(tensor):
                    rebind(tensor, clone(tensor.detach()))
                broadcast(tensor, members.ranks[0], members)
            self._make_reducer()

    def _compare_models(self, group: Group) -> None:
        layers = self._layers.named_sublayers(include_self=True)
        lines = [
            f"{name} as {describe(tensor)}{', frozen' if tensor.stop_gradient else ''}"
            for name, tensor in _shared_tensors(self._layers)
        ]
        lines += [f"{name or 'the model'} as a {type(layer).__name__}" for name, layer in layers]
        options = ("comm_buffer_size", "last_comm_buffer_size", "find_unused_parameters")
        lines += [f"{name}={getattr(self, name)}" for name in options]
        digest = messages.digest("\n".join(lines))
        if len(set(group._channel.run(_OP, messages.handshake(group._channel, _OP, "", digest)))) == 1:
            return
        models: list[list[str]] = []
        all_gather_object(models, lines, group)
        for rank, model in zip(group.ranks, models):
            for first, other in itertools.zip_longest(models[0], model, fillvalue="nothing"):
                if first != other:
                    raise PreconditionNotMetError(
                        f"{_OP}: the ranks' models differ. Rank {group.ranks[0]} has {first}, where "
                        f"rank {rank} has {other}."
                    )

    def _make_reducer(self) -> None:
        if not INFERENCE_ONLY and get_world_size(self.group) > 1:
            from dygrad.distributed._reducer import Reducer

            named = [item for item in self._layers.named_parameters() if _is_shared(item[1])]
            limits = self.comm_buffer_size, self.last_comm_buffer_size
            self._reducer = Reducer(self, named, resolve(self.group, _OP), limits)

    def _check_parameters(self, reducer: Reducer) -> None:
        """A parameter that was added later has had no broadcast and has no hook, so the ranks would drift."""
        if self._members and all(ids == [*map(id, table.values())] for table, ids in self._members):
            return
        known = {*map(id, reducer.parameters)}
        for name, parameter in self._layers.named_parameters():
            if id(parameter) not in known and _is_shared(parameter) and not parameter.stop_gradient:
                raise PreconditionNotMetError(
                    f"{_OP}: the parameter {name} was added after the model was wrapped. Wrap it afterwards."
                )
        layers = self._layers.sublayers(include_self=True)
        tables = [table for layer in layers for table in (layer._parameters, layer._sub_layers)]
        self._members = [(table, [*map(id, table.values())]) for table in tables]

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        outputs = self._layers(*inputs, **kwargs)
        if is_grad_enabled() and current_tracer() is None:  # One rank may save the model alone.
            if self._reducer is None:
                self._make_reducer()
            if (reducer := self._reducer) is not None:
                self._check_parameters(reducer)
                reducer.allows_unused = self.find_unused_parameters
                reducer.expect(tensors_in(outputs), not self.grad_need_sync)
        return outputs

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        """Gradients of passes in this block stay local, until a later backward averages the sum."""
        before, self.grad_need_sync = self.grad_need_sync, False
        try:
            yield
        finally:
            self.grad_need_sync = before

    def scale_loss(self, loss: Tensor) -> Tensor:
        """For old scripts. It returns the loss as it is, since gradients are averaged."""
        return loss

    def apply_collective_grads(self) -> None:
        """For old scripts. It does nothing, since backward has averaged the gradients."""

    def state_dict(self, *args: Any, **kwargs: Any) -> dict[str, Tensor]:
        """That of the wrapped layer, with the same keys."""
        return self._layers.state_dict(*args, **kwargs)

    def set_state_dict(
        self, state_dict: Mapping[str, Any], use_structured_name: bool = True
    ) -> IncompatibleKeys:
        """Load into the wrapped layer. Every rank loads for itself."""
        return self._layers.set_state_dict(state_dict, use_structured_name)

    set_dict = load_dict = set_state_dict

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Load into the wrapped layer. Every rank loads for itself."""
        keys = self._layers.load_state_dict(state_dict, strict, assign)
        if assign:  # These are other parameters now.
            self._members = []
            self._make_reducer()
        return keys

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_reducer": None, "_members": []}


def _is_shared(tensor: Tensor) -> bool:
    return not getattr(tensor, "no_sync", False)


def _shared_tensors(layer: Layer) -> list[tuple[str, Tensor]]:
    return [item for item in (*layer.named_parameters(), *layer.named_buffers()) if _is_shared(item[1])]
