"""Messages between a loader and its workers. `Connection`'s own methods cost more than a small batch."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

_HEAD = 8
_CAPACITY = 2**18  # Linux shrinks all new pipes of a user whose pipes hold 64 MB.


def send(pipe: Connection, message: bytes) -> None:
    head = len(message).to_bytes(_HEAD, "little")
    done = os.writev(pipe.fileno(), [head, message]) - _HEAD  # A pipe takes the head whole.
    while done < len(message):
        done += os.write(pipe.fileno(), memoryview(message)[done:])


class Receiver:
    def __init__(self, pipe: Connection, is_wide: bool = False) -> None:
        self._pipe, self._poller, self._buffer = pipe, select.poll(), memoryview(bytearray())
        self._poller.register(pipe, select.POLLIN)
        if is_wide:  # A batch that fits is written while the loader is busy elsewhere.
            with contextlib.suppress(AttributeError, OSError):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _CAPACITY)

    def poll(self, seconds: float) -> bool:
        return bool(self._poller.poll(1000 * seconds))

    def receive(self) -> memoryview:
        """The next message, which the one after it overwrites."""
        return self._read(int.from_bytes(self._read(_HEAD), "little"))

    def _read(self, size: int) -> memoryview:
        if size > len(self._buffer):
            self._buffer = memoryview(bytearray(size))
        done = 0
        while done < size:
            if not (count := os.readv(self._pipe.fileno(), [self._buffer[done:size]])):
                raise EOFError
            done += count
        return self._buffer[:size]
