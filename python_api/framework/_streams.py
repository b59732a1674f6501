"""Moves the bytes of arrays to and from files in small chunks, so that no second copy is held."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np

from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.dtype import ALL, bfloat16
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor, empty
from dygrad.kernels.dispatch.interop import host_view
from dygrad.kernels.ops.copy import on_device

Array = np.ndarray[Any, Any]

CHUNK = 1 << 18
_TENSOR_DTYPES = {dtype.numpy: dtype for dtype in ALL if dtype is not bfloat16}


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__name__ == "bfloat16"  # without importing ml_dtypes


def on_host(value: Tensor | Array) -> Array:
    """The values as an array, on their own memory if that is the host's."""
    return host_view(on_device(value, CPU)) if isinstance(value, Tensor) else value


def chunks_of(value: Tensor | Array) -> Iterator[bytes]:
    """The bytes in row-major order. Each chunk is a copy, so a checksum holds while other threads write."""
    array = on_host(value)
    if is_bfloat16(array.dtype):
        array = array.view("uint16")  # which NumPy copies faster
    if array.nbytes <= CHUNK or array.size == 1:
        yield np.ascontiguousarray(array).tobytes()
    elif len(array) == 1:
        yield from chunks_of(array[0])
    else:
        rows = max(CHUNK * len(array) // array.nbytes, 1)
        for start in range(0, len(array), rows):
            yield from chunks_of(array[start : start + rows])


def write_all(file: BinaryIO, data: bytes) -> None:
    count = file.write(data)
    while isinstance(file, io.RawIOBase) and count < len(data):  # An unbuffered file may take only a part.
        count += file.write(data[count:])


def read_up_to(file: BinaryIO, count: int) -> bytes:
    """`count` bytes, or all that are left. It allocates little more than the file holds."""
    data = file.read(min(count, CHUNK))
    if len(data) == count or not data:
        return data
    gathered = io.BytesIO()
    while data:
        gathered.write(data)
        data = file.read(min(count - gathered.tell(), CHUNK))
    return gathered.getvalue()


def read_into(file: BinaryIO, buffer: memoryview) -> Iterator[memoryview]:
    """Fill `buffer`, and yield each part while it is still in the processor's cache."""
    while buffer:
        if hasattr(file, "readinto"):
            count = file.readinto(buffer[:CHUNK])
        else:
            data = file.read(min(len(buffer), CHUNK))
            buffer[: (count := len(data))] = data
        if not count:
            return
        yield buffer[:count]
        buffer = buffer[count:]


def bytes_left(file: BinaryIO) -> int | None:
    """None if only reading would tell, as with a pipe or a compressed file."""
    if not isinstance(file, (io.BytesIO, io.FileIO, io.BufferedReader, io.BufferedRandom)):
        return None
    try:
        start = file.tell()
        end = file.seek(0, io.SEEK_END)
    except (OSError, AttributeError):
        return None
    return end - file.seek(start)


def read_array(
    fill: Callable[[memoryview], object], shape: tuple[int, ...], dtype: np.dtype[Any], as_tensor: bool
) -> tuple[Array, Tensor | None]:
    """An array that `fill` fills. With `as_tensor` it lies on a new tensor, if tensors have its dtype."""
    own = bfloat16 if is_bfloat16(dtype) else _TENSOR_DTYPES.get(dtype)
    tensor = None
    if as_tensor and own is not None:
        with suppress(InvalidArgumentError):  # An array may have more axes than a tensor.
            tensor = empty(shape, own, CPU)
    array = np.empty(shape, dtype) if tensor is None else host_view(tensor)
    data = array.reshape(-1).view("uint8")
    fill(data.data)
    if dtype.kind == "b":  # Kernels rely on 0 and 1.
        np.minimum(data, 1, out=data)
    return array, tensor


def resembles(found: bytes, mark: bytes) -> bool:
    """Whether `found` starts with most of `mark`. Damage to a mark must not switch its checksum off."""
    return 4 * sum(a == b for a, b in zip(found, mark)) >= 3 * len(mark)
