"""Data on its way to a card, or between it and other streams, in an order that events keep.

Kernels run on the default stream, and the allocator reuses a block as soon as its tensor is dropped. So work
on another stream starts after the default stream's work so far, which may still use those blocks, and holds
its tensors until the default stream has been told to wait for it.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from dygrad.kernels.devices.protocols import Bytes

if TYPE_CHECKING:
    from dygrad.kernels.cuda.libraries.streams import Streams

DEFAULT = 0
LARGEST_UNSTAGED = 1 << 16  # The driver takes so many bytes from any memory without waiting.
MOST_PINNED = 1 << 30  # in flight
_CUDA, _ROCM, _LEGACY = 2, 10, 1  # DLPack's device types, and its name for CUDA's default stream


class Pending:
    """Work on another stream."""

    def __init__(self, streams: Streams, event: object, held: object) -> None:
        self._streams, self._event, self._held, self._process = streams, event, held, os.getpid()

    def wait(self) -> None:
        """Make later kernels wait for it. The host does not."""
        if self._event is not None:
            self._streams.wait(DEFAULT, self._event)
            self._event = self._held = None

    def __del__(self) -> None:
        if not sys.is_finalizing() and os.getpid() == self._process:
            self.wait()


class Transfers:
    def __init__(self, streams: Streams, upload: Callable[[Any, Bytes], None]) -> None:
        self.streams, self._upload_small = streams, upload
        self.dlpack_device = _ROCM if streams.is_rocm else _CUDA, streams.index
        self.dlpack_stream = DEFAULT if streams.is_rocm else _LEGACY
        self._in_flight: list[tuple[object, Bytes]] = []
        self._lock = threading.Lock()

    @cached_property
    def _copy_stream(self) -> int:
        return self.streams.create()

    def start(self, stream: int, work: Callable[[], None], held: object) -> Pending:
        """`work` issues calls to the stream, on the memory of the tensors in `held`."""
        self.publish(stream)
        work()
        return Pending(self.streams, self.streams.record(stream), held)

    def publish(self, stream: int) -> None:
        """Make a stream wait for the default stream's work so far."""
        if stream not in (DEFAULT, self.dlpack_stream):
            self.streams.wait(stream, self.streams.record(DEFAULT))

    def upload(self, buffer: Any, data: Bytes) -> None:
        """`data` may change as soon as this returns."""
        if data.nbytes <= LARGEST_UNSTAGED:
            self._upload_small(buffer, data)
        else:
            self._stage(DEFAULT, buffer, data)

    def start_upload(self, buffer: Any, data: Bytes, held: object) -> Pending:
        """The same on the copy stream, beside the kernels that are launched next."""
        stream = self._copy_stream
        return self.start(stream, lambda: self._stage(stream, buffer, data), held)

    def _stage(self, stream: int, buffer: Any, data: Bytes) -> None:
        """From pageable memory, the driver may first wait for the stream."""
        streams = self.streams
        with self._lock:
            self._in_flight = [each for each in self._in_flight if not streams.is_done(each[0])]
            room = MOST_PINNED - sum([pinned.nbytes for _, pinned in self._in_flight])
            pinned = streams.pinned(data.nbytes) if data.nbytes <= room else None
            if pinned is None:
                return streams.upload(stream, buffer.ptr, data)
            pinned[:] = data
            streams.upload(stream, buffer.ptr, pinned)
            self._in_flight.append((streams.record(stream), pinned))
