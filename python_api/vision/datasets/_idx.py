"""The IDX format: two zero bytes, a type, a rank, the sizes as big-endian words, and then the data."""

from __future__ import annotations

import gzip
import math
import struct
import zlib
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from dygrad.kernels.core.errors import InvalidArgumentError

_UNSIGNED_BYTE = 8
_GREATEST_COMPRESSION = 1032  # of DEFLATE
_CHUNK = 1 << 20


def _parse(stream: IO[bytes] | gzip.GzipFile, rank: int, capacity: int) -> NDArray[np.uint8]:
    header = stream.read(4 + 4 * rank)
    if len(header) != 4 + 4 * rank or header[:4] != bytes([0, 0, _UNSIGNED_BYTE, rank]):
        raise ValueError(f"it does not start as an IDX file of bytes with {rank} axes does")
    shape = struct.unpack(f">{rank}I", header[4:])
    count = math.prod(shape)
    if count > capacity or 0 in shape[1:]:
        raise ValueError(f"it claims the shape {list(shape)}, which it cannot hold")
    # The header may lie, so memory grows only with the data read. Reading to the end checks gzip's CRC.
    data = bytearray()
    while len(data) <= count and (chunk := stream.read(_CHUNK)):
        data += chunk
    if len(data) != count:
        raise ValueError(
            f"it has {'less' if len(data) < count else 'more'} data than its shape, {list(shape)}"
        )
    return np.frombuffer(data, np.uint8).reshape(shape)


def read_idx(path: Path, rank: int, op: str) -> NDArray[np.uint8]:
    """The bytes in an IDX file, which may be compressed with gzip."""
    with path.open("rb") as file:
        size = path.stat().st_size
        try:
            if file.peek(2)[:2] != b"\x1f\x8b":
                return _parse(file, rank, size)
            with gzip.GzipFile(fileobj=file) as stream:
                return _parse(stream, rank, size * _GREATEST_COMPRESSION)
        except (ValueError, EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InvalidArgumentError(f"{op}: {path} is damaged or the wrong file: {error}.") from None
