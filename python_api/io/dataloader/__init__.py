"""The parts that a DataLoader is made of."""

from dygrad._binding import lazy as _lazy
from dygrad.io.dataloader import collate
from dygrad.io.dataloader.batch_sampler import (
    BatchSampler as BatchSampler,
    DistributedBatchSampler as DistributedBatchSampler,
)
from dygrad.io.dataloader.dataset import *
from dygrad.io.dataloader.sampler import *
from dygrad.io.dataloader.worker import get_worker_info as get_worker_info

_lazy.finish_module(__name__)
