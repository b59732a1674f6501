"""Datasets, samplers and the data loader."""

from dygrad._binding import lazy as _lazy
from dygrad.io import dataloader
from dygrad.io.dataloader import *
from dygrad.io.reader import DataLoader

__all__ = [
    "BatchSampler",
    "ChainDataset",
    "ComposeDataset",
    "ConcatDataset",
    "DataLoader",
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

_lazy.finish_module(__name__)
