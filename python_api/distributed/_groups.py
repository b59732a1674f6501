"""Groups of ranks, and what a process knows of its place among them."""

from __future__ import annotations

import datetime
import itertools
import os
import warnings
from collections.abc import Iterable
from typing import Any

from dygrad._binding.api import api
from dygrad._binding.numbers import choice, integer, positive
from dygrad._mpi import environment, job, messages
from dygrad._mpi.channels import Channel
from dygrad.distributed._nccl import NcclGroup
from dygrad.kernels.core.device import current_device
from dygrad.kernels.core.errors import (
    InvalidArgumentError,
    InvalidTypeError,
    PreconditionNotMetError,
    UnimplementedError,
)

_BACKENDS = ("auto", "mpi", "gloo", "nccl")


@api
class Group:
    """Ranks that communicate among themselves. `init_parallel_env` and `new_group` make them."""

    def __init__(self, backend: str, channel: Channel) -> None:
        self._channel, self._id, self._ranks = channel, channel.key[0], list(channel.members)
        self._nccl = channel.nccl = NcclGroup(self._channel, backend not in ("mpi", "gloo"))
        self._pairs: dict[tuple[int, int], Channel] = {}
        self._tags = itertools.count(3)  # 0 is the group's own channel, and 1 and 2 are for send and recv

    @property
    def id(self) -> int:
        """The group's number. That of all ranks is 0."""
        return self._id

    @property
    def rank(self) -> int:
        """This process's position in the group, or -1."""
        return self._channel.rank

    @property
    def ranks(self) -> list[int]:
        """The members' ranks in the whole job."""
        return list(self._ranks)

    @property
    def nranks(self) -> int:
        """The number of members."""
        return len(self._ranks)

    @property
    def world_size(self) -> int:
        """The number of ranks, or -1 outside the group."""
        return len(self._ranks) if self.is_member() else -1

    @property
    def name(self) -> str:
        """The group's name, which is made from its `id`."""
        return f"_default_pg{self._id or ''}"

    @property
    def backend(self) -> str:
        """The name of the back end, which is "MPI"."""
        return "MPI"

    def is_member(self) -> bool:
        """Whether this process is in the group."""
        return self.rank >= 0

    def get_group_rank(self, rank: int) -> int:
        """The position in the group of a rank of the world, or -1."""
        return self._ranks.index(rank) if self.is_member() and rank in self._ranks else -1

    def get_global_rank(self, rank: int) -> int:
        """The rank in the whole job of the member at a position, or -1 outside the group."""
        return self._ranks[rank] if self.is_member() else -1

    def _position(self, rank: object, op: str, arg: str) -> int:
        if (position := self.get_group_rank(integer(rank, op, arg, 0))) < 0:
            raise InvalidArgumentError(
                f"{op}: {arg} must be one of the ranks {self._ranks}, but it is {rank}."
            )
        return position

    def _pair(self, sender: int, receiver: int) -> Channel:
        """The channel for what one member sends to another."""
        if (sender, receiver) not in self._pairs:
            channel = self._pairs[sender, receiver] = self._channel.with_tag(1 if sender < receiver else 2)
            channel.key = self._id, sender, receiver
            channel.members = self._ranks[sender], self._ranks[receiver]
        return self._pairs[sender, receiver]

    def __repr__(self) -> str:
        ranks = ", ".join(map(str, self._ranks))
        return f"rank: {self.rank}, nranks: {self.nranks}, id: {self.id}, ranks: {ranks}; name: {self.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return get_group, (self._id,)


_groups: dict[int, Group] = {}
_ids = itertools.count(1)
_world: Group | None = None


def _backend(name: str | None, op: str) -> str:
    chosen = name or os.environ.get("PADDLE_DISTRI_BACKEND") or "auto"
    return choice(str(chosen).lower(), op, "backend", *_BACKENDS)


@api
def init_parallel_env(nccl_config: None = None) -> Group:
    """Join the job that `python -m dygrad.distributed.launch` or `spawn` started.

    Without a launcher, the job has one rank. Calling it again is harmless.

    Args:
        nccl_config: Must be None.

    Returns:
        The group of all ranks.

    Examples:
        >>> dygrad.distributed.init_parallel_env().nranks
        1
    """
    global _world
    if nccl_config is not None:
        raise UnimplementedError("init_parallel_env: nccl_config is not supported. Set NCCL's variables.")
    if _world is None:
        _world = Group(_backend(None, "init_parallel_env"), job.world())
    job.is_initialized = True
    return _groups.setdefault(0, _world)


def resolve(group: object, op: str) -> Group:
    """The group that an argument names, of which this rank is a member."""
    if group is None:
        return init_parallel_env()
    group = checked(group, op)
    if not group.is_member():
        raise InvalidArgumentError(f"{op}: rank {get_rank()} is not a member of the group ({group}).")
    if group.id and group.id not in _groups:
        raise PreconditionNotMetError(f"{op}: the group was destroyed.")
    return group


def checked(group: object, op: str) -> Group:
    if not isinstance(group, Group):
        raise InvalidTypeError(f"{op}: group must be a Group or None, but it is {type(group).__name__}.")
    return group


@api
def new_group(
    ranks: Iterable[int] | None = None,
    backend: str | None = None,
    timeout: datetime.timedelta | None = None,
    nccl_comm_init_option: int = 0,
    nccl_config: None = None,
) -> Group:
    """A group of some ranks, in ascending order. Every rank of the world calls this, member or not."""
    op, world = "new_group", init_parallel_env()
    if nccl_config is not None:
        raise UnimplementedError(f"{op}: nccl_config is not supported. Set NCCL's variables.")
    if not isinstance(ranks, Iterable | None):
        raise InvalidTypeError(f"{op}: ranks must be a list of ranks, but it is {ranks!r}.")
    members = world.ranks if ranks is None else sorted(world._position(rank, op, "a rank") for rank in ranks)
    if not members or len(set(members)) < len(members):
        raise InvalidArgumentError(f"{op}: ranks must be distinct, and at least one, but they are {members}.")
    seconds = timeout.total_seconds() if isinstance(timeout, datetime.timedelta) else timeout
    seconds = world._channel.timeout if seconds is None else positive(seconds, op, "timeout")
    backend = _backend(backend, op)
    world._channel.run(op, messages.handshake(world._channel, op, f"of {members}"))
    joined, communicator = job.current(), None
    if len(members) > 1:
        color = 0 if world.rank in members else joined.mpi.UNDEFINED
        communicator = joined.communicator.Split(color, world.rank)
    group = Group(backend, joined.channel(next(_ids), members, communicator, seconds))
    return _groups.setdefault(group.id, group)


@api
def get_group(id: int = 0) -> Group | None:
    """The group with this id. That of the world is 0."""
    if id == 0 and is_initialized():
        return init_parallel_env()
    if id not in _groups:
        warnings.warn(f"get_group: there is no group {id}.", stacklevel=2)
    return _groups.get(id)


@api
def destroy_process_group(group: Group | None = None) -> None:
    """Finish what is pending, and forget one group, or all. The process stays in the job until it exits."""
    whole = group is None or checked(group, "destroy_process_group").id == 0
    for each in [each for each in _groups.values() if whole or each is group]:
        each._channel.engine.drain()
        del _groups[each.id]
        if each.id and each._channel.communicator:
            each._channel.communicator.Free()
    if whole:
        job.is_initialized = False


@api
def is_initialized() -> bool:
    """Whether `init_parallel_env` has run, which the first communication also does."""
    return job.is_initialized


@api
def is_available() -> bool:
    """Always True, since a job of one rank needs no library."""
    return True


@api
def get_backend(group: Group | None = None) -> str:
    """The name of the group's back end, which is "MPI"."""
    return resolve(group, "get_backend").backend


@api
def get_rank(group: Group | None = None) -> int:
    """This process's rank, counted from 0.

    Args:
        group: The group to count in, by default the whole job.

    Returns:
        An integer, which is -1 outside the group.

    Examples:
        >>> dygrad.distributed.get_rank()  # without a launcher
        0
    """
    return job.placement().rank if group is None else checked(group, "get_rank").rank


@api
def get_world_size(group: Group | None = None) -> int:
    """The number of ranks.

    Args:
        group: The group to count in, by default the whole job.

    Returns:
        An integer, which is -1 outside the group.

    Examples:
        >>> dygrad.distributed.get_world_size()  # without a launcher
        1
    """
    return job.placement().size if group is None else checked(group, "get_world_size").world_size


class ParallelEnv:
    """This process's place in the job. As in Paddle, `local_rank` is `rank`, not the rank on the machine."""

    @property
    def rank(self) -> int:
        """This process's rank in the whole job."""
        return get_rank()

    @property
    def world_size(self) -> int:
        """The number of ranks in the job."""
        return get_world_size()

    @property
    def device_id(self) -> int:
        """The GPU for this rank: FLAGS_selected_gpus, or else its rank on its machine."""
        card = os.environ.get("FLAGS_selected_gpus", "").partition(",")[0]  # noqa: SIM112
        return int(card) if card.isdecimal() else job.placement().local_rank

    @property
    def device_type(self) -> str:
        """The type of the current device if that is a plug-in, and else empty."""
        kind = current_device().kind
        return "" if kind in ("cpu", "gpu") else kind

    @property
    def current_endpoint(self) -> str:
        """PADDLE_CURRENT_ENDPOINT. MPI makes no use of it."""
        return os.environ.get("PADDLE_CURRENT_ENDPOINT", "")

    @property
    def trainer_endpoints(self) -> list[str]:
        """PADDLE_TRAINER_ENDPOINTS. MPI makes no use of it."""
        return os.environ.get("PADDLE_TRAINER_ENDPOINTS", "").split(",")

    @property
    def nrings(self) -> int:
        """Always 1."""
        return 1

    @property
    def pg_timeout(self) -> int:
        """How long a rank waits for the others, in milliseconds."""
        return round(1000 * environment.timeout_seconds())

    local_rank = rank
    nranks = world_size
    dev_id = device_id
