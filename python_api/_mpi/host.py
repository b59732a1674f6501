"""Tensors as the flat host arrays that MPI sends.

An operation advances whenever anything polls, so its arithmetic must not depend on the grad mode or the
autocast state of that moment.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from dygrad.autograd._engine import SelectedRows
from dygrad.kernels.core.device import CPU, Device
from dygrad.kernels.core.dtype import DType, as_dtype
from dygrad.kernels.core.errors import UnimplementedError
from dygrad.kernels.core.modes import swap_autocast
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.tensor import Tensor, empty
from dygrad.kernels.dispatch.interop import host_view
from dygrad.kernels.dispatch.write import overwrite
from dygrad.kernels.ops.copy import on_device
from dygrad.kernels.ops.view import reshape

Array = np.ndarray[Any, Any]


def view(tensor: Tensor) -> Array:
    """The memory of a host tensor."""
    if tensor._device.level:
        raise UnimplementedError(
            f"a tensor cannot travel between ranks inside {tensor._device.kind}. Return it, and send it then."
        )
    return host_view(tensor.detach()).view(tensor.dtype.numpy)


def new_flat(count: int, dtype: DType) -> tuple[Tensor, Array]:
    tensor = empty((count,), dtype, CPU)
    return tensor, view(tensor)


def new_array(count: int, dtype: np.dtype[Any]) -> Array:
    """A large one comes from the caching allocator, which saves a page fault for every 4 KiB."""
    return np.empty(count, dtype) if count < 1 << 14 else new_flat(count, as_dtype(dtype))[1]


def flat_values(tensor: Tensor) -> Array:
    """The elements in order. This may be the tensor's own memory."""
    return view(on_device(tensor.detach(), CPU)).ravel()


def as_tensor(values: Array, shape: Sequence[int], device: Device) -> Tensor:
    """A copy."""
    tensor = empty(shape, as_dtype(values.dtype), CPU)
    view(tensor)[...] = values.reshape(shape)
    return on_device(tensor, device)


@contextmanager
def overwriting(target: Tensor) -> Iterator[Array]:
    """Gives a flat array to fill. If the block ends well, that is written to `target`, with no history."""
    flat, values = new_flat(target._numel, target.dtype)
    yield values
    overwrite(target, reshape(flat, target._shape))


def full_precision() -> Swapped:
    return Swapped((swap_autocast, None))


def describe(tensor: Tensor | SelectedRows) -> str:
    return f"{tensor.dtype.name} {tensor.shape}"
