"""Grouping indices into batches."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sized
from typing import Any

import numpy as np

from dygrad._binding.numbers import integer
from dygrad.io.dataloader.dataset import IterableDataset
from dygrad.io.dataloader.sampler import RandomSampler, Sampler, SequenceSampler
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError

__all__ = ["BatchSampler", "DistributedBatchSampler"]


def in_groups(items: Iterable[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    remaining = iter(items)
    while len(group := list(itertools.islice(remaining, size))) >= (size if drop_last else 1):
        yield group
        if len(group) < size:  # The iterator has ended, and might start over if it were asked again.
            return


class BatchSampler(Sampler[list[int]]):
    """Lists of `batch_size` indices, from either a dataset or a sampler."""

    _acc_steps = 1  # Paddle's subclasses multiply their batch size by it.

    def __init__(
        self,
        dataset: Sized | None = None,
        sampler: Iterable[Any] | None = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        if (dataset is None) == (sampler is None):
            raise InvalidArgumentError("BatchSampler: give exactly one of dataset and sampler.")
        if isinstance(dataset, IterableDataset):
            raise InvalidTypeError("BatchSampler: dataset is an IterableDataset, which has no indices.")
        if dataset is not None:
            sampler = RandomSampler(dataset) if shuffle else SequenceSampler(dataset)
        elif shuffle:
            raise InvalidArgumentError("BatchSampler: shuffle must be False when sampler sets the order.")
        self.sampler: Any = sampler
        self.shuffle = shuffle
        self.batch_size = integer(batch_size, "BatchSampler", "batch_size", 1)
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[int]]:
        return in_groups(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return (len(self.sampler) + (0 if self.drop_last else self.batch_size - 1)) // self.batch_size


class DistributedBatchSampler(BatchSampler):
    """Gives this rank its share of each batch, for a `DataLoader`'s `batch_sampler`.

    The first samples are repeated until all ranks have equally many.

    Args:
        dataset: Anything with a length.
        batch_size: The batch size on each rank.
        num_replicas: The number of ranks, by default the job's.
        rank: This rank, by default from the job.
        shuffle: Whether to shuffle. The order depends only on the epoch, which `set_epoch` sets and, unlike
            in PyTorch, every pass advances.
        drop_last: Whether to leave out a last, smaller batch.

    Examples:
        >>> list(dygrad.io.DistributedBatchSampler(range(7), 2, num_replicas=2, rank=1))
        [[2, 3], [6, 0]]
    """

    def __init__(
        self,
        dataset: Sized,
        batch_size: int,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = False,
        drop_last: bool = False,
    ) -> None:
        from dygrad._mpi.job import placement

        op = "DistributedBatchSampler"
        if isinstance(dataset, IterableDataset) or not hasattr(dataset, "__len__"):
            raise InvalidTypeError(f"{op}: dataset must have a length, but is a {type(dataset).__name__}.")
        self.dataset, self.shuffle, self.drop_last = dataset, shuffle, drop_last
        self.batch_size = integer(batch_size, op, "batch_size", 1)
        self.nranks = (
            placement().size if num_replicas is None else integer(num_replicas, op, "num_replicas", 1)
        )
        self.local_rank = placement().rank if rank is None else integer(rank, op, "rank", 0)
        if self.local_rank >= self.nranks:
            raise InvalidArgumentError(
                f"{op}: rank must be less than num_replicas, {self.nranks}, but is {self.local_rank}."
            )
        self.epoch = 0
        self._measure()

    def _measure(self) -> None:
        """The dataset may grow or shrink between passes."""
        self.num_samples = -(-len(self.dataset) // self.nranks)
        self.total_size = self.num_samples * self.nranks

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of the next pass."""
        self.epoch = integer(epoch, "set_epoch", "epoch", 0)

    def __iter__(self) -> Iterator[list[int]]:
        self._measure()
        order = np.arange(self.total_size) % max(len(self.dataset), 1)
        if self.shuffle:
            np.random.RandomState(self.epoch).shuffle(order)
            self.epoch += 1
        step = self.batch_size * self.nranks
        for start in range(0, len(self) * step, step):
            share = min(step, len(order) - start) // self.nranks
            start += self.local_rank * share
            yield order[start : start + share].tolist()

    def __len__(self) -> int:
        return (self.num_samples + (0 if self.drop_last else self.batch_size - 1)) // self.batch_size
