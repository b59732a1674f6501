"""Data-parallel training across processes and machines, on MPI. With no launcher, a world of one."""

from dygrad._binding import lazy as _lazy
from dygrad._mpi import job as _job
from dygrad.distributed import fleet as fleet, parallel as parallel
from dygrad.distributed._collectives import (
    ReduceOp as ReduceOp,
    all_gather as all_gather,
    all_reduce as all_reduce,
    alltoall as alltoall,
    alltoall_single as alltoall_single,
    barrier as barrier,
    broadcast as broadcast,
    gather as gather,
    irecv as irecv,
    isend as isend,
    recv as recv,
    reduce as reduce,
    reduce_scatter as reduce_scatter,
    scatter as scatter,
    send as send,
    wait as wait,
)
from dygrad.distributed._groups import (
    Group as Group,
    ParallelEnv as ParallelEnv,
    destroy_process_group as destroy_process_group,
    get_backend as get_backend,
    get_group as get_group,
    get_rank as get_rank,
    get_world_size as get_world_size,
    init_parallel_env as init_parallel_env,
    is_available as is_available,
    is_initialized as is_initialized,
    new_group as new_group,
)
from dygrad.distributed._objects import (
    all_gather_object as all_gather_object,
    broadcast_object_list as broadcast_object_list,
    scatter_object_list as scatter_object_list,
)
from dygrad.distributed._spawn import spawn as spawn
from dygrad.distributed.parallel import DataParallel as DataParallel

_job.watch_before_joining()

_lazy.finish_module(__name__, also="fleet parallel")
