"""Reads a .pdiparams file: the program's weights one after another, in the order of their names."""

from __future__ import annotations

import math
import os
import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np

from dygrad._paddle_programs.listing import Variable, dtype_of
from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.dtype import float32, int8
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.interop import from_numpy

_MOST_HEADER_BYTES = 1024


def _varints(data: bytes) -> Iterator[int]:
    number = shift = 0
    for byte in data:
        number, shift = number | (byte & 127) << shift, shift + 7
        if byte < 128:
            yield number
            number = shift = 0


def _tensor(file: BinaryIO, end: int, weight: Variable) -> Tensor:
    version, levels, inner_version, length = struct.unpack("<IQII", file.read(20))
    if version or levels or inner_version or length > _MOST_HEADER_BYTES:
        raise ValueError(f"the weight {weight.name!r} has no header of a dense tensor")
    # The header is a protobuf message of tagged integers: the dtype, and then each size.
    code, *shape = list(_varints(file.read(length)))[1::2]
    dtype = dtype_of(code)
    is_quantized = dtype is int8 and weight.dtype is float32  # as PaddleSlim leaves them
    if not (dtype is weight.dtype or is_quantized) or shape != weight.shape:
        raise ValueError(
            f"the weight {weight.name!r} is {dtype.name} {shape}, but the program needs {weight.dtype.name} "
            f"{weight.shape}"
        )
    if (size := math.prod(shape) * dtype.itemsize) > end - file.tell():
        raise ValueError(f"the file of weights ends inside {weight.name!r}")
    data = np.frombuffer(file.read(size), np.uint8)
    return from_numpy(
        (data != 0 if dtype.name == "bool" else data.view(dtype.numpy)).reshape(shape), weight.dtype, CPU
    )


def read(path: str, weights: Iterable[Variable]) -> dict[str, Tensor]:
    by_name = {weight.name: weight for weight in weights}
    if not by_name:
        return {}  # Paddle then writes no file.
    with open(path, "rb") as file:
        end = os.fstat(file.fileno()).st_size
        tensors = {name: _tensor(file, end, by_name[name]) for name in sorted(by_name)}
        if file.tell() != end:
            raise ValueError("the file of weights holds more than the program lists")
    return tensors
