"""fleet's functions, each a thin wrapper of one in dygrad.distributed."""

from __future__ import annotations

from importlib import import_module
from typing import Any, TypeVar

from dygrad._binding.api import api
from dygrad._mpi import job
from dygrad.distributed._collectives import barrier
from dygrad.distributed._groups import Group, get_rank, get_world_size, init_parallel_env
from dygrad.distributed.fleet._strategy import DistributedStrategy, require_data_parallel
from dygrad.distributed.parallel import DataParallel
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, UnimplementedError
from dygrad.nn.layer.layers import Layer

_Same = TypeVar("_Same")
_strategy = DistributedStrategy()


def _adopt(strategy: DistributedStrategy, op: str) -> None:
    global _strategy
    if not isinstance(strategy, DistributedStrategy):
        raise InvalidTypeError(f"{op}: strategy must be a DistributedStrategy, but it is {strategy!r}.")
    require_data_parallel(strategy.hybrid_configs)
    degree = strategy.hybrid_configs["dp_degree"]
    # Paddle too lets data parallelism take the ranks that a degree of 1 leaves over.
    if degree not in (-1, 1, get_world_size()):
        raise InvalidArgumentError(f"{op}: dp_degree is {degree}, but there are {get_world_size()} ranks.")
    _strategy = strategy


@api
def init(
    role_maker: None = None,
    is_collective: bool = False,
    strategy: DistributedStrategy | None = None,
    log_level: int | str = "INFO",
) -> None:
    """`init_parallel_env`, and the strategy for `distributed_model`. `is_collective` must be True."""
    if role_maker is not None or not is_collective:
        raise UnimplementedError(
            "fleet.init: parameter servers and role makers are not supported. Pass is_collective=True."
        )
    _adopt(DistributedStrategy() if strategy is None else strategy, "fleet.init")
    init_parallel_env()


@api
def distributed_model(model: Layer) -> DataParallel:
    """The model in a DataParallel."""
    sizes = _strategy.fuse_grad_size_in_MB, _strategy.last_comm_group_size_MB
    return DataParallel(model, None, *sizes, _strategy.find_unused_parameters)


@api
def distributed_optimizer(optimizer: _Same, strategy: DistributedStrategy | None = None) -> _Same:
    """The optimizer itself, since every rank has the same gradients."""
    if strategy is not None:
        _adopt(strategy, "fleet.distributed_optimizer")
    return optimizer


@api
def distributed_scaler(scaler: _Same) -> _Same:
    """The scaler itself, since an overflow on one rank reaches the gradients of all."""
    return scaler


@api
def worker_index() -> int:
    """This process's rank."""
    return get_rank()


@api
def worker_num() -> int:
    """The number of ranks."""
    return get_world_size()


rank, nranks, world_size = worker_index, worker_num, worker_num


@api
def local_rank() -> int:
    """The rank on this machine."""
    return job.placement().local_rank


@api
def is_first_worker() -> bool:
    """Whether this is rank 0."""
    return get_rank() == 0


@api
def is_worker() -> bool:
    """Always True, since there are no parameter servers."""
    return True


@api
def is_server() -> bool:
    """Always False, since there are no parameter servers."""
    return False


@api
def barrier_worker() -> None:
    """Wait until every rank has come here."""
    barrier()


class _Topology:
    """All ranks lie along the axis of data parallelism."""

    def get_data_parallel_group(self) -> Group:
        return init_parallel_env()

    get_global_rank = get_data_parallel_rank = staticmethod(worker_index)
    get_data_parallel_world_size = staticmethod(worker_num)

    def get_stage_id(self) -> int:
        return 0

    def get_model_parallel_world_size(self) -> int:
        return 1

    get_model_parallel_rank = get_sharding_parallel_rank = get_data_parallel_group_src_rank = get_stage_id
    get_pipe_parallel_world_size = get_sharding_parallel_world_size = get_model_parallel_world_size


@api
def get_hybrid_communicate_group() -> _Topology:
    """An object that gives the rank, the size and the group along each axis of parallelism."""
    return _Topology()


class Fleet:
    """An object that has the functions of `distributed.fleet` as methods."""

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("dygrad.distributed.fleet"), name)


fleet = Fleet()
