"""CuPy's streams, events and pinned memory. The tests' emulator has a twin of this module.

A stream is its handle, and 0 is the default stream.
"""

from typing import Any

import numpy as np

from dygrad.kernels.cuda.libraries.card import typed_errors
from dygrad.kernels.devices.protocols import Bytes

# After card.py, which explains a missing CuPy.
# isort: split
import cupy
from cupy_backends.cuda.api import runtime as cuda

_OUT_OF_MEMORY = 2


class Streams:
    def __init__(self, index: int) -> None:
        self.index, self.is_rocm = index, bool(cuda.is_hip)

    @typed_errors
    def create(self) -> int:
        """A stream that waits for the default one only where it is told to."""
        cuda.setDevice(self.index)
        return int(cuda.streamCreateWithFlags(cuda.streamNonBlocking))

    @typed_errors
    def record(self, stream: int) -> Any:
        """An event that is done when the stream's work so far is."""
        cuda.setDevice(self.index)
        event = cupy.cuda.Event(disable_timing=True)
        cuda.eventRecord(event.ptr, stream)
        return event

    @typed_errors
    def wait(self, stream: int, event: Any) -> None:
        """Hold back the stream's later work. The host does not wait."""
        cuda.setDevice(self.index)
        cuda.streamWaitEvent(stream, event.ptr)

    @typed_errors
    def is_done(self, event: Any) -> bool:
        return bool(event.done)

    @typed_errors
    def pinned(self, nbytes: int) -> Bytes | None:
        """From CuPy's pool, to which it returns when it is dropped. None if no more can be locked."""
        cuda.setDevice(self.index)
        try:
            return np.frombuffer(cupy.cuda.alloc_pinned_memory(nbytes), np.uint8, nbytes)
        except cuda.CUDARuntimeError as error:
            if error.status != _OUT_OF_MEMORY:
                raise
            return None

    @typed_errors
    def upload(self, stream: int, address: int, data: Bytes) -> None:
        """The card reads pinned memory later. Other memory has been read when this returns."""
        cuda.setDevice(self.index)
        cuda.memcpyAsync(address, data.ctypes.data, data.nbytes, cuda.memcpyHostToDevice, stream)
