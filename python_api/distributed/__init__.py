"""Data-parallel training across processes and machines, on MPI. With no launcher, a world of one."""

from dygrad._binding import lazy as _lazy
from dygrad._mpi import job as _job
from dygrad.distributed import fleet, parallel
from dygrad.distributed._collectives import (
    ReduceOp,
    all_gather,
    all_reduce,
    alltoall,
    alltoall_single,
    barrier,
    broadcast,
    gather,
    irecv,
    isend,
    recv,
    reduce,
    reduce_scatter,
    scatter,
    send,
    wait,
)
from dygrad.distributed._groups import (
    Group,
    ParallelEnv,
    destroy_process_group,
    get_backend,
    get_group,
    get_rank,
    get_world_size,
    init_parallel_env,
    is_available,
    is_initialized,
    new_group,
)
from dygrad.distributed._objects import all_gather_object, broadcast_object_list, scatter_object_list
from dygrad.distributed._spawn import spawn
from dygrad.distributed.parallel import DataParallel

__all__ = [
    "DataParallel",
    "Group",
    "ParallelEnv",
    "ReduceOp",
    "all_gather",
    "all_gather_object",
    "all_reduce",
    "alltoall",
    "alltoall_single",
    "barrier",
    "broadcast",
    "broadcast_object_list",
    "destroy_process_group",
    "fleet",
    "gather",
    "get_backend",
    "get_group",
    "get_rank",
    "get_world_size",
    "init_parallel_env",
    "irecv",
    "is_available",
    "is_initialized",
    "isend",
    "new_group",
    "parallel",
    "recv",
    "reduce",
    "reduce_scatter",
    "scatter",
    "scatter_object_list",
    "send",
    "spawn",
    "wait",
]

_job.watch_before_joining()

_lazy.finish_module(__name__)
