"""Paddle's fleet, for data parallelism alone."""

from dygrad._binding import lazy as _lazy
from dygrad.distributed.fleet import utils as utils
from dygrad.distributed.fleet._collective import (
    Fleet as Fleet,
    barrier_worker as barrier_worker,
    distributed_model as distributed_model,
    distributed_optimizer as distributed_optimizer,
    distributed_scaler as distributed_scaler,
    fleet as fleet,
    get_hybrid_communicate_group as get_hybrid_communicate_group,
    init as init,
    is_first_worker as is_first_worker,
    is_server as is_server,
    is_worker as is_worker,
    local_rank as local_rank,
    nranks as nranks,
    rank as rank,
    worker_index as worker_index,
    worker_num as worker_num,
    world_size as world_size,
)
from dygrad.distributed.fleet._strategy import DistributedStrategy as DistributedStrategy

_lazy.finish_module(__name__, also="utils")
