"""The checksum of a pickle.

A mark with the pickle's size follows its first opcode, and its CRC-32 comes before its last. Each is pushed
and popped, so to any other reader the file is an ordinary pickle.
"""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Iterable
from itertools import chain
from typing import BinaryIO

from dygrad.framework._streams import CHUNK, bytes_left, read_into, read_up_to, resembles, write_all
from dygrad.kernels.core.errors import PreconditionNotMetError

_LABEL = b"dygrad checkpoint, CRC-32, size "
_MARK = pickle.BINUNICODE + (len(_LABEL) + 16).to_bytes(4, "little") + _LABEL


def _opening(protocol: int, size: int) -> bytes:
    return pickle.PROTO + bytes([protocol]) + _MARK + b"%016x" % size + pickle.POP


def _ending(checksum: int) -> bytes:
    return pickle.BININT + checksum.to_bytes(4, "little") + pickle.POP + pickle.STOP


HEAD_BYTES = len(_opening(0, 0))


def write_checked(file: BinaryIO, protocol: int, opcodes: Iterable[bytes], size: int) -> None:
    """Write a pickle around `opcodes`, which have `size` bytes in all."""
    checksum, missing = 0, HEAD_BYTES + size
    for chunk in chain([_opening(protocol, size)], opcodes):
        checksum, missing = zlib.crc32(chunk, checksum), missing - len(chunk)
        write_all(file, chunk)
    if missing:  # In protocol 2, the size depends on the values.
        raise PreconditionNotMetError("save: another thread changed a tensor meanwhile. Save a copy of it.")
    write_all(file, _ending(checksum))


class Source:
    """Gives an unpickler all the bytes that it asks for, or raises. It computes the checksum on the way."""

    def __init__(self, file: BinaryIO, head: bytes, ahead: bytes) -> None:
        """The file starts with `head`, of which `ahead` cannot be read from it again."""
        self.is_checked = resembles(head[2:], _MARK)
        self.size = None if ahead else bytes_left(file)
        self.position = 0
        self.file, self.ahead, self._checksum = file, ahead, 0
        digits = head[2 + len(_MARK) : HEAD_BYTES - 1]
        self._end = HEAD_BYTES + (int(digits, 16) if digits and not digits.strip(b"0123456789abcdef") else 0)
        self._ending = b""
        self._is_reading = False

    def _take(self, count: int, is_line: bool = False) -> bytes:
        self._is_reading = True
        data = b""
        if self.ahead:
            cut = (self.ahead.find(b"\n") + 1 or None) if is_line else count
            data = self.ahead[:cut]
            self.ahead = self.ahead[len(data) :]
        if not is_line:
            data += read_up_to(self.file, count - len(data))
        elif not data.endswith(b"\n"):
            data += self.file.readline()
        self._count(data)
        self._is_reading = False
        return data

    def _count(self, data: bytes | memoryview) -> None:
        if self.is_checked:
            covered = max(self._end - self.position, 0)
            self._checksum = zlib.crc32(data[:covered], self._checksum)
            if len(data) > covered:
                self._ending += data[covered : covered + 8 - len(self._ending)]
        self.position += len(data)

    def read(self, count: int) -> bytes:
        data = self._take(count)
        if len(data) < count:
            raise EOFError(f"it ends {count - len(data)} bytes too early")
        return data

    def readinto(self, buffer: memoryview) -> int:
        end, early = self.position + len(buffer), min(len(self.ahead), len(buffer))
        if early:
            buffer[:early] = self.read(early)
        self._is_reading = True
        for part in read_into(self.file, buffer[early:]):
            self._count(part)
        self._is_reading = False
        if self.position < end:
            raise EOFError(f"it ends {end - self.position} bytes too early")
        return len(buffer)

    def readline(self) -> bytes:
        return self._take(0, is_line=True)

    def is_intact(self) -> bool | None:
        """Read to the end, and compare the checksum. None if there is none, or a read was interrupted."""
        if not self.is_checked or self._is_reading:
            return None
        end = self._end + len(_ending(0))
        while self.position < end and self._take(min(end - self.position, CHUNK)):
            pass
        return self._ending == _ending(self._checksum)
