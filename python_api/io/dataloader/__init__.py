"""The parts that a DataLoader is made of."""

from dygrad.io.dataloader import collate
from dygrad.io.dataloader.batch_sampler import BatchSampler, DistributedBatchSampler
from dygrad.io.dataloader.dataset import *
from dygrad.io.dataloader.sampler import *
from dygrad.io.dataloader.worker import get_worker_info

__all__ = [
    "BatchSampler",
    "ChainDataset",
    "ComposeDataset",
    "ConcatDataset",
    "Dataset",
    "DistributedBatchSampler",
    "IterableDataset",
    "RandomSampler",
    "Sampler",
    "SequenceSampler",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "get_worker_info",
    "random_split",
]
