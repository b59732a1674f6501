"""The interface that a device plug-in implements. dygrad.device.plugin is its public name."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

INTERFACE_VERSION = 1

# Every other op is written in these, except linear algebra, FFT and ops on complex numbers. The list is part
# of the interface: to add to it is to make a new version.
PRIMITIVES = (
    *("copy", "arange", "random_words", "take", "index_add", "index_put"),
    *("sum", "max", "argmax", "cumsum", "matmul"),
    *("add", "subtract", "multiply", "divide", "floor_divide", "pow"),
    *("equal", "less_than", "where", "bitwise_and", "bitwise_xor"),
    *("floor", "sqrt", "exp", "log", "sin", "cos", "erfc"),
)


class Array(NamedTuple):
    """A tensor as a kernel sees it. `offset` and `strides` count elements. Strides may be 0 or negative."""

    buffer: Any
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str
    itemsize: int


class Plugin(ABC):
    """One device. Its work must take effect in the order in which it was issued."""

    interface_version: ClassVar[int]
    """The version that the plug-in was written for, as a literal number."""

    description: str = ""
    """The hardware's name."""

    @classmethod
    @abstractmethod
    def device_count(cls) -> int:
        """How many devices this machine has. May raise dygrad.errors.UnavailableError to say why none."""

    @abstractmethod
    def __init__(self, index: int) -> None:
        """Open the device with this index. It stays open until the process ends."""

    @abstractmethod
    def allocate(self, nbytes: int) -> Any:
        """A buffer, which dygrad never looks into and frees by dropping it. MemoryError if out of room."""

    @abstractmethod
    def upload(self, buffer: Any, data: np.ndarray[Any, np.dtype[np.uint8]]) -> None:
        """Copy bytes to the start of a buffer. `data` may change as soon as this returns."""

    @abstractmethod
    def download(self, buffer: Any, offset: int, data: np.ndarray[Any, np.dtype[np.uint8]]) -> None:
        """Wait for earlier work, raise any error that it met, and fill `data` from a byte offset."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for all work, and raise any error that it met."""

    @abstractmethod
    def kernel(self, op: str, dtype: str) -> Callable[..., None] | None:
        """The function `kernel(*outputs, *inputs, *attributes)` for an op and a dtype, or None.

        It is asked once for every pair when the device opens, so it should leave compiling to the first call.
        """
