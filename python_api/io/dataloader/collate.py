"""Turning a list of samples into a batch."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from dygrad._binding.api import api
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.tensor import stack

__all__ = ["default_collate_fn", "default_convert_fn"]


@api
def default_collate_fn(batch: Sequence[Any]) -> Any:
    """Stack each field of the samples along a new first axis. Strings stay in a list."""
    if not len(batch):
        raise InvalidArgumentError("default_collate_fn: batch must hold at least one sample.")
    first = batch[0]
    if isinstance(first, Tensor):
        return stack(list(batch))
    if isinstance(first, (str, bytes)):
        return batch
    if isinstance(first, (np.ndarray, np.generic, Number)):
        try:
            return np.array(batch)
        except ValueError:
            raise _uneven(
                "shape", {getattr(sample, "shape", type(sample).__name__) for sample in batch}
            ) from None
    if isinstance(first, Mapping):
        if any(sample.keys() != first.keys() for sample in batch):
            raise _uneven("set of keys", {tuple(sample) for sample in batch})
        return {key: default_collate_fn([sample[key] for sample in batch]) for key in first}
    if isinstance(first, Sequence):
        if len(lengths := set(map(len, batch))) > 1:
            raise _uneven("number of fields", lengths)
        return [default_collate_fn(list(field)) for field in zip(*batch)]
    raise InvalidTypeError(
        "default_collate_fn: a sample must be made of tensors, arrays, numbers, strings, dicts and lists, "
        f"but holds a {type(first).__name__}. Convert it, or give the DataLoader a collate_fn."
    )


def _uneven(what: str, found: Iterable[object]) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"default_collate_fn: the samples must have one {what}, but have {sorted(found, key=str)}. "
        "Make them agree, or give the DataLoader a collate_fn."
    )


@api
def default_convert_fn(batch: Any) -> Any:
    """What a loader with `batch_size=None` does to a sample: its sequences become lists."""
    if isinstance(batch, Mapping):
        return {key: default_convert_fn(value) for key, value in batch.items()}
    if isinstance(batch, (list, tuple)):
        return [default_convert_fn(value) for value in batch]
    return batch
