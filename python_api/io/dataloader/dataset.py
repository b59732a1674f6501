"""Datasets, and the ways to join and split them."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

from dygrad._binding.api import api
from dygrad._binding.numbers import integer, real
from dygrad.io.dataloader._randomness import own_source
from dygrad.kernels.core.errors import (
    InvalidArgumentError,
    InvalidTypeError,
    OutOfRangeError,
    UnimplementedError,
)
from dygrad.kernels.core.generator import Generator

__all__ = [
    "ChainDataset",
    "ComposeDataset",
    "ConcatDataset",
    "Dataset",
    "IterableDataset",
    "Subset",
    "TensorDataset",
    "random_split",
]

_Sample = TypeVar("_Sample")


@api
class Dataset(Generic[_Sample]):
    """The base class of datasets that are read by index. A subclass defines `__getitem__` and `__len__`.

    Examples:
        >>> class Squares(dygrad.io.Dataset):
        ...     def __len__(self):
        ...         return 3
        ...
        ...     def __getitem__(self, index):
        ...         return np.float32(index**2)
        >>> [batch.tolist() for batch in dygrad.io.DataLoader(Squares(), batch_size=2)]
        [[0.0, 1.0], [4.0]]
    """

    def __getitem__(self, idx: int) -> _Sample:
        raise UnimplementedError(f"{type(self).__name__} must define __getitem__.")

    def __len__(self) -> int:
        raise UnimplementedError(f"{type(self).__name__} must define __len__.")


class IterableDataset(Dataset[_Sample]):
    """A stream of samples. Each worker runs the whole of `__iter__`, unless it uses `get_worker_info`."""

    def __iter__(self) -> Iterator[_Sample]:
        raise UnimplementedError(f"{type(self).__name__} must define __iter__.")

    def __getitem__(self, idx: int) -> _Sample:
        raise NotSizedError(f"{type(self).__name__} is an IterableDataset, which cannot be indexed.")

    def __len__(self) -> int:
        raise NotSizedError(f"{type(self).__name__} is an IterableDataset, which has no length.")


class NotSizedError(InvalidTypeError, RuntimeError, ValueError):
    """list() and tqdm expect a TypeError from a stream's len(); Paddle scripts expect the other two."""


def _common_length(op: str, parts: Sequence[Sized]) -> int:
    lengths = [len(part) for part in parts]
    if len(set(lengths)) != 1:
        raise InvalidArgumentError(
            f"{op}: expected one or more parts of one length, but got lengths {lengths}."
        )
    return lengths[0]


def _parts(op: str, datasets: Iterable[Any], streams: bool) -> list[Any]:
    parts = list(datasets)
    if not parts:
        raise InvalidArgumentError(f"{op}: datasets must not be empty.")
    if any(isinstance(part, IterableDataset) != streams for part in parts):
        raise InvalidTypeError(
            f"{op}: {'each' if streams else 'none'} of datasets must be an IterableDataset."
        )
    if not streams and not all(hasattr(part, "__len__") for part in parts):
        raise InvalidTypeError(f"{op}: each of datasets must have a length.")
    return parts


class TensorDataset(Dataset[Any]):
    """Sample i is the tuple of row i of each tensor."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        _common_length("TensorDataset", tensors)
        self.tensors = tensors

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return tuple([tensor[index] for tensor in self.tensors])

    def __len__(self) -> int:
        return len(self.tensors[0])


class ComposeDataset(Dataset[Any]):
    """Sample i holds the fields of sample i of each dataset."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = _parts("ComposeDataset", datasets, streams=False)
        _common_length("ComposeDataset", self.datasets)

    def __getitem__(self, idx: int) -> tuple[Any, ...]:
        samples = [dataset[idx] for dataset in self.datasets]
        return tuple(field for s in samples for field in (s if isinstance(s, (list, tuple)) else [s]))

    def __len__(self) -> int:
        return len(self.datasets[0])


class ChainDataset(IterableDataset[Any]):
    """One stream after another."""

    def __init__(self, datasets: Iterable[IterableDataset[Any]]) -> None:
        self.datasets = _parts("ChainDataset", datasets, streams=True)

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self.datasets)


class ConcatDataset(Dataset[Any]):
    """One indexed dataset after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = _parts("ConcatDataset", datasets, streams=False)
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, idx: int) -> Any:
        if not -len(self) <= idx < len(self):
            raise OutOfRangeError(f"ConcatDataset: index {idx} is out of range for {len(self)} samples.")
        idx %= len(self)
        part = bisect.bisect_right(self.cumulative_sizes, idx)
        return self.datasets[part][idx - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class Subset(Dataset[Any]):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Any, indices: Sequence[int]) -> None:
        self.dataset = dataset
        self.indices = indices

    def __getitem__(self, idx: int) -> Any:
        return self.dataset[self.indices[idx]]

    def __len__(self) -> int:
        return len(self.indices)


@api
def random_split(
    dataset: Sized, lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset]:
    """Disjoint random subsets, set by `dygrad.seed`. `lengths` are counts, or fractions that sum to 1."""
    if generator is not None and not isinstance(generator, Generator):
        raise InvalidTypeError(f"random_split: generator must be a dygrad.Generator, but is {generator!r}.")
    total = len(dataset)
    shares = [real(length, "random_split", "lengths", 0) for length in lengths]
    if math.isclose(sum(shares), 1):
        counts = [math.floor(total * share) for share in shares]
        for extra in range(total - sum(counts)):
            counts[extra % len(counts)] += 1
    elif sum(shares) == total:
        counts = [integer(length, "random_split", "lengths", 0) for length in lengths]
    else:
        raise InvalidArgumentError(
            f"random_split: lengths must sum to the {total} samples, or to 1, but are {list(lengths)}."
        )
    order = own_source().permutation(total).tolist()
    return [Subset(dataset, order[end - n : end]) for n, end in zip(counts, itertools.accumulate(counts))]
