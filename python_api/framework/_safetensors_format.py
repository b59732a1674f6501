"""The safetensors format: the size of a JSON header, the header, and the bytes of one flat dict of tensors.

The library is not used, because it copies whole files, and aborts or panics when it lacks the memory.

Note: the checksum. The header opens with white space: a mark, then the file's CRC-32 as 32 spaces and tabs,
which are all spaces while it is computed. A tool that rewrites the file drops it, but would keep metadata.
"""

from __future__ import annotations

import io
import json
import math
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from dygrad.framework._streams import (
    Array,
    bytes_left,
    chunks_of,
    read_array,
    read_into,
    read_up_to,
    resembles,
    write_all,
)
from dygrad.kernels.core.device import Device
from dygrad.kernels.core.dtype import bfloat16
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, PreconditionNotMetError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.interop import from_numpy
from dygrad.kernels.ops.copy import on_device

_CODES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    "complex64": "C64",
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"{kind}{bits}": f"{kind[0].upper()}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
}
_NAMES = {code: name for name, code in _CODES.items()}
_METADATA = "__metadata__"
_MOST_HEADER_BYTES = 100_000_000
_MARK = b"{" + b"\t\r\n" * 5
_CHECKSUM = slice(8 + len(_MARK), 8 + len(_MARK) + 32)
_ADVICE = "Other data needs Paddle's format: use an extension such as .pdparams."


def is_safetensors(head: bytes) -> bool:
    """Whether a file that starts with these bytes is in this format."""
    return head[4:9] == b"\0\0\0\0{" or resembles(head[8:], _MARK)


def _with_checksum(header: bytes, checksum: int) -> bytes:
    bits = bytes(b" \t"[checksum >> bit & 1] for bit in range(32))
    return header[: _CHECKSUM.start] + bits + header[_CHECKSUM.stop :]


def write(state: object, file: BinaryIO, metadata: Mapping[str, str] | None = None) -> None:
    """Write a dict of tensors or arrays, a chunk at a time."""
    values = _checked(state)
    order = sorted(values, key=lambda key: -values[key].dtype.itemsize)  # so that each is aligned
    header = _header(values, order, metadata)

    def data() -> Iterator[bytes]:
        for key in order:
            dtype = values[key].dtype
            for chunk in chunks_of(values[key]):
                if isinstance(dtype, np.dtype) and dtype.byteorder == ">":
                    chunk = np.frombuffer(chunk, dtype).byteswap().tobytes()
                yield chunk

    checksum = expected = zlib.crc32(header)
    can_rewind = isinstance(file, (io.BytesIO, io.BufferedRandom)) and "a" not in getattr(file, "mode", "")
    if not can_rewind:
        for chunk in data():
            expected = zlib.crc32(chunk, expected)
    start = file.tell() if can_rewind else 0
    write_all(file, _with_checksum(header, expected))
    for chunk in data():
        checksum = zlib.crc32(chunk, checksum)
        write_all(file, chunk)
    if can_rewind:
        end = file.tell()
        file.seek(start)
        file.write(_with_checksum(header[: _CHECKSUM.stop], checksum))
        file.seek(end)
    elif checksum != expected:
        raise PreconditionNotMetError("save: another thread changed a tensor meanwhile. Save a copy of it.")


def _checked(state: object) -> dict[str, Tensor | Array]:
    if not isinstance(state, Mapping):
        raise InvalidTypeError(
            f"save: safetensors holds a dict, but obj is a {type(state).__name__}. {_ADVICE}"
        )
    values: dict[str, Tensor | Array] = {}
    for key, value in state.items():
        if not isinstance(key, str) or key == _METADATA:
            raise InvalidTypeError(f"save: safetensors cannot name a tensor {key!r}. {_ADVICE}")
        if not isinstance(value, (Tensor, np.ndarray)) or hasattr(type(value), "mask"):
            raise InvalidTypeError(
                f"save: safetensors holds named tensors, but {key!r} is a {type(value).__name__}. {_ADVICE}"
            )
        if value.dtype.name not in _CODES:
            raise InvalidTypeError(f"save: safetensors has no {value.dtype.name}, for {key!r}. {_ADVICE}")
        values[key] = value.detach() if isinstance(value, Tensor) else np.asarray(value)
    return values


def _header(values: dict[str, Tensor | Array], order: list[str], metadata: Mapping[str, str] | None) -> bytes:
    entries: dict[str, Any] = {_METADATA: dict(metadata)} if metadata else {}
    entries |= dict.fromkeys(values)
    end = 0
    for key in order:
        dtype, shape = values[key].dtype, list(values[key].shape)
        start, end = end, end + math.prod(shape) * dtype.itemsize
        entries[key] = {"dtype": _CODES[dtype.name], "shape": shape, "data_offsets": [start, end]}
    try:
        text = _MARK + b" " * 32 + json.dumps(entries, ensure_ascii=False, separators=(",", ":"))[1:].encode()
    except UnicodeEncodeError:
        raise InvalidArgumentError(
            f"save: safetensors needs names that are valid Unicode. {_ADVICE}"
        ) from None
    text += b" " * (-len(text) % 8)
    if len(text) > _MOST_HEADER_BYTES:
        raise InvalidArgumentError(f"save: safetensors has no room for a header of {len(text):,} bytes.")
    return len(text).to_bytes(8, "little") + text


class _Entry(NamedTuple):
    start: int
    end: int
    code: str
    shape: tuple[int, ...]


def _entry(key: str, fields: object) -> _Entry:
    match fields:
        case {"dtype": str(code), "shape": list(shape), "data_offsets": [start, end]} if len(shape) <= 64:
            if all(type(n) is int and 0 <= n < 2**63 for n in (*shape, start, end)):
                return _Entry(start, end, code, tuple(shape))
    raise ValueError(f"the entry of {key!r} is malformed")


class UnsupportedTensor(ValueError):
    """The file may be intact, but dygrad cannot hold its values."""


class Reader:
    """Reads the header at once, and the tensors on request. Damage raises a ValueError that says what it is.

    `ahead` is what has already been read from the file.
    """

    def __init__(self, file: BinaryIO, ahead: bytes = b"") -> None:
        size = None if ahead else bytes_left(file)
        if size is None:  # Sizes in the header are believed only if the bytes are there.
            content = ahead + read_up_to(file, 2**63)
            file, size = io.BytesIO(content), len(content)
        self._file, self._checksum = file, None
        prefix = read_up_to(file, 8)
        length = int.from_bytes(prefix, "little")
        if length > min(size - 8, _MOST_HEADER_BYTES):
            raise ValueError(f"it claims a header of {length:,} bytes")
        self._header = prefix + read_up_to(file, length)
        if resembles(self._header[8:], _MARK):
            self._checksum = zlib.crc32(_with_checksum(self._header, 0))
        try:
            fields = json.loads(self._header[8:].decode())
        except RecursionError:
            fields = None
        if not isinstance(fields, dict) or not isinstance(fields.get(_METADATA) or {}, dict):
            raise ValueError("its header is malformed")
        self.metadata: dict[str, Any] = fields.pop(_METADATA, None) or {}
        keys = sorted(fields) if self._checksum is None else fields
        self._entries = {key: _entry(key, fields[key]) for key in keys}
        self._size = size - len(self._header)

    def _fill(self, buffer: memoryview) -> None:
        missing = len(buffer)
        for part in read_into(self._file, buffer):
            missing -= len(part)
            if self._checksum is not None:
                self._checksum = zlib.crc32(part, self._checksum)
        if missing:
            raise ValueError(f"it ends {missing} bytes too early")

    def _in_file_order(self) -> list[tuple[str, tuple[int, ...], np.dtype[Any]]]:
        found, position = [], 0
        for key, (start, end, code, shape) in sorted(self._entries.items(), key=lambda item: item[1]):
            if code not in _NAMES:
                kind = UnsupportedTensor if self._checksum is None else ValueError
                raise kind(f"{key!r} has the dtype {code[:20]}, which dygrad lacks")
            dtype = bfloat16.numpy if code == "BF16" else np.dtype(_NAMES[code])
            if start != position or end - start != math.prod(shape) * dtype.itemsize:
                raise ValueError(f"the offsets of {key!r} do not fit its shape, or the other tensors")
            found.append((key, shape, dtype))
            position = end
        if position != self._size:
            raise ValueError(f"its header lists {position:,} bytes of values, but it holds {self._size:,}")
        return found

    def read(self, device: Device | None) -> dict[str, Any]:
        """All the tensors on a device, or arrays if that is None."""
        state: dict[str, Any] = dict.fromkeys(self._entries)
        for key, shape, dtype in self._in_file_order():
            array, tensor = read_array(self._fill, shape, dtype, device is not None)
            state[key] = array if tensor is None or device is None else on_device(tensor, device)
        if self._checksum is not None and _with_checksum(self._header, self._checksum) != self._header:
            raise ValueError("its checksum is wrong")
        for key, value in state.items():
            if device is not None and isinstance(value, np.ndarray):  # No tensor has its dtype.
                try:
                    state[key] = from_numpy(value, "int32" if value.dtype == np.uint16 else None, device)
                except InvalidArgumentError as error:
                    raise UnsupportedTensor(f"{key!r} cannot be a tensor: {error}") from None
        return state
