"""Paddle's fleet, for data parallelism alone."""

from dygrad._binding import lazy as _lazy
from dygrad.distributed.fleet import utils
from dygrad.distributed.fleet._collective import (
    barrier_worker,
    distributed_model,
    distributed_optimizer,
    distributed_scaler,
    get_hybrid_communicate_group,
    init,
    is_first_worker,
    is_server,
    is_worker,
    local_rank,
    nranks,
    rank,
    worker_index,
    worker_num,
    world_size,
)
from dygrad.distributed.fleet._strategy import DistributedStrategy

__all__ = [
    "DistributedStrategy",
    "barrier_worker",
    "distributed_model",
    "distributed_optimizer",
    "distributed_scaler",
    "get_hybrid_communicate_group",
    "init",
    "is_first_worker",
    "is_server",
    "is_worker",
    "local_rank",
    "nranks",
    "rank",
    "utils",
    "worker_index",
    "worker_num",
    "world_size",
]

_lazy.finish_module(__name__)
