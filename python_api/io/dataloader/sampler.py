"""Samplers: the order in which a dataset's indices are visited."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import numpy as np

from dygrad._binding.api import api
from dygrad._binding.numbers import integer
from dygrad.io.dataloader._randomness import own_source, random_source
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, UnimplementedError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.values import as_array

__all__ = ["RandomSampler", "Sampler", "SequenceSampler", "SubsetRandomSampler", "WeightedRandomSampler"]

_Index = TypeVar("_Index")


@api
class Sampler(Generic[_Index]):
    """A subclass defines `__iter__`, and `__len__` if it knows its length."""

    def __init__(self, data_source: Any = None) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[_Index]:
        raise UnimplementedError(f"{type(self).__name__} must define __iter__.")


class SequenceSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        super().__init__(data_source)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """Random indices, new in each pass. If `generator` is given, they are read from it."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Iterable[int] | None = None,
    ) -> None:
        super().__init__(data_source)
        if num_samples is not None:
            num_samples = integer(num_samples, "RandomSampler", "num_samples", 1)
            if num_samples > len(data_source) and not (replacement and len(data_source)):
                raise InvalidArgumentError(
                    f"RandomSampler: num_samples is {num_samples}, but only {len(data_source)} can be drawn."
                )
        if generator is not None and not isinstance(generator, Iterable):
            raise InvalidTypeError(f"RandomSampler: generator must yield indices, but is {generator!r}.")
        self.replacement = replacement
        self.generator = generator
        self._num_samples = num_samples

    @property
    def num_samples(self) -> int:
        """How many indices a pass gives."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        if self.generator is not None:
            return itertools.islice(self.generator, self.num_samples)
        return iter(
            random_source().choice(len(self.data_source), self.num_samples, self.replacement).tolist()
        )

    def __len__(self) -> int:
        return self.num_samples


class WeightedRandomSampler(Sampler[int]):
    """Indices drawn with probabilities in proportion to `weights`."""

    def __init__(
        self, weights: Sequence[float] | np.ndarray | Tensor, num_samples: int, replacement: bool = True
    ) -> None:
        op = "WeightedRandomSampler"
        self.weights = as_array(weights, op, "weights", np.float64)
        self.num_samples = integer(num_samples, op, "num_samples", 1)
        self.replacement = replacement
        if self.weights.ndim != 1 or not (np.isfinite(self.weights) & (self.weights >= 0)).all():
            raise InvalidArgumentError(f"{op}: weights must be one row of finite numbers, none negative.")
        needed, found = 1 if replacement else self.num_samples, np.count_nonzero(self.weights)
        if found < needed:
            raise InvalidArgumentError(f"{op}: {needed} of weights must be positive, but {found} are.")

    def __iter__(self) -> Iterator[int]:
        chances = self.weights / self.weights.sum()
        return iter(
            random_source().choice(len(chances), self.num_samples, self.replacement, chances).tolist()
        )

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, in a random order that follows `dygrad.seed`."""

    def __init__(self, indices: Sequence[int]) -> None:
        self.indices = indices

    def __iter__(self) -> Iterator[int]:
        return (self.indices[place] for place in own_source().permutation(len(self)).tolist())

    def __len__(self) -> int:
        return len(self.indices)
