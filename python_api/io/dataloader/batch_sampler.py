"""Grouping indices into batches."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from dygrad._numbers import integer
from dygrad.io.dataloader.dataset import IterableDataset
from dygrad.io.dataloader.sampler import RandomSampler, Sampler, SequenceSampler
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError

__all__ = ["BatchSampler"]


def in_groups(items: Iterable[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    remaining = iter(items)
    while len(group := list(itertools.islice(remaining, size))) >= (size if drop_last else 1):
        yield group


class BatchSampler(Sampler[list[int]]):
    """Lists of `batch_size` indices, from either a dataset or a sampler."""

    def __init__(
        self,
        dataset: Any = None,
        sampler: Any = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        if (dataset is None) == (sampler is None):
            raise InvalidArgumentError("BatchSampler: give exactly one of dataset and sampler.")
        if isinstance(dataset, IterableDataset):
            raise InvalidTypeError("BatchSampler: dataset is an IterableDataset, which has no indices.")
        if sampler is None:
            sampler = RandomSampler(dataset) if shuffle else SequenceSampler(dataset)
        elif shuffle:
            raise InvalidArgumentError("BatchSampler: shuffle must be False when sampler sets the order.")
        self.sampler = sampler
        self.shuffle = shuffle
        self.batch_size = integer(batch_size, "BatchSampler", "batch_size", 1)
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[int]]:
        return in_groups(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return (len(self.sampler) + (0 if self.drop_last else self.batch_size - 1)) // self.batch_size
