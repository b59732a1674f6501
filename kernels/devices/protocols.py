"""What the core asks of a kind of device."""

from typing import Any, Protocol

import numpy as np

Bytes = np.ndarray[Any, np.dtype[np.uint8]]


class Backend(Protocol):
    """The memory of one device. Work on it runs in the order in which it was issued."""

    def allocate(self, nbytes: int) -> object:
        """An opaque buffer, which is freed by dropping it. Raises MemoryError when there is no room."""

    def upload(self, buffer: Any, data: Bytes) -> None:
        """Copy to the start of a buffer. `data` may change as soon as this returns."""

    def download(self, buffer: Any, offset: int, data: Bytes) -> None:
        """Fill `data` from a byte offset of a buffer, once all earlier work is done."""

    def synchronize(self) -> None:
        """Wait for all work, and raise any error that it met."""


class Driver(Protocol):
    """One kind of device."""

    def device_count(self) -> int: ...

    def open(self, index: int) -> Backend:
        """Also registers the kernels of this kind, the first time."""
