"""Tensors as the flat host arrays that MPI sends.

An operation advances whenever anything polls, so its arithmetic must not depend on the grad mode or the
autocast state of that moment.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from dygrad.kernels.core.device import CPU, Device
from dygrad.kernels.core.dtype import DType, as_dtype
from dygrad.kernels.core.modes import swap_autocast
from dygrad.kernels.core.tensor import Tensor, empty
from dygrad.kernels.dispatch.interop import host_view
from dygrad.kernels.dispatch.write import overwrite
from dygrad.kernels.ops.copy import transfer

Array = np.ndarray[Any, Any]


def view(tensor: Tensor) -> Array:
    """The memory of a host tensor."""
    return host_view(tensor.detach()).view(tensor.dtype.numpy)


def new_flat(count: int, dtype: DType) -> tuple[Tensor, Array]:
    tensor = empty((count,), dtype, CPU)
    return tensor, view(tensor)


def new_array(count: int, dtype: np.dtype[Any]) -> Array:
    """A large one comes from the caching allocator, which saves a page fault for every 4 KiB."""
    return np.empty(count, dtype) if count < 1 << 14 else new_flat(count, as_dtype(dtype))[1]


def on(tensor: Tensor, device: Device) -> Tensor:
    return tensor if tensor._device is device else transfer(tensor, device)


def flat_values(tensor: Tensor) -> Array:
    """The elements in order. This may be the tensor's own memory."""
    return view(on(tensor.detach(), CPU)).ravel()


def as_tensor(values: Array, shape: Sequence[int], device: Device) -> Tensor:
    """A copy."""
    tensor = empty(shape, as_dtype(values.dtype), CPU)
    view(tensor)[...] = values.reshape(shape)
    return on(tensor, device)


def store(target: Tensor, values: Array) -> None:
    """Write with no history, as set_value does."""
    overwrite(target, as_tensor(values, target._shape, CPU))


@contextmanager
def full_precision() -> Iterator[None]:
    autocast = swap_autocast(None)
    try:
        yield
    finally:
        swap_autocast(autocast)


def describe(tensor: Any) -> str:
    return f"{tensor.dtype.name} {tensor.shape}"
