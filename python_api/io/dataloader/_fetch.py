"""Reading batches from a dataset, in the main process or in a worker."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from dygrad.io.dataloader._stacking import stacked
from dygrad.io.dataloader.batch_sampler import in_groups
from dygrad.io.dataloader.dataset import Subset, TensorDataset
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.interop import host_view
from dygrad.kernels.ops.copy import on_device
from dygrad.kernels.ops.index import take


class Fetcher(NamedTuple):
    dataset: Any
    collate: Callable[[Any], Any]
    batched: bool
    batch_size: int
    drop_last: bool

    def at(self, indices: Any) -> Any:
        dataset = self.dataset
        return self.collate([dataset[index] for index in indices] if self.batched else dataset[indices])

    def stream(self) -> Iterator[Any]:
        items = in_groups(self.dataset, self.batch_size, self.drop_last) if self.batched else self.dataset
        for item in items:
            yield self.collate(item)


def rows_reader(dataset: Any) -> Callable[[Any], list[Any] | None] | None:
    """For a TensorDataset, or a Subset of one: a function that takes a whole batch from each field at once.

    It gives None for a batch that it must leave to the dataset.
    """
    getter = getattr(type(dataset), "__getitem__", None)
    if getter is Subset.__getitem__ and (read := rows_reader(dataset.dataset)):
        return lambda indices: read([dataset.indices[index] for index in indices])
    if getter is not TensorDataset.__getitem__:
        return None

    def rows(indices: Any) -> list[Any] | None:
        index = stacked(indices, _nothing) if type(indices) is list else None
        if type(index) is not Tensor or index.dtype is not int64 or index.ndim != 1:
            return None
        fields: list[Any] = []
        for field in dataset.tensors:
            if type(field) is Tensor:
                fields.append(take(field, on_device(index, field._device), 0))
            elif type(field) is np.ndarray and field.dtype.kind in "biufc":
                fields.append(field.take(host_view(index), 0) if field.flags.c_contiguous else field[indices])
            else:
                return None
        return fields

    return rows


def _nothing(samples: list[Any]) -> None:
    return None
