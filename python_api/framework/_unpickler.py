"""Reads a pickle of arrays and plain data, and refuses every other.

Note: what is trusted. No number in the file is believed before the bytes behind it have been read, and
NumPy's own restoring code sees only checked values. The pure-Python unpickler is the base because its
opcodes can be replaced; the time goes into reading array data either way.
"""

from __future__ import annotations

import math
import pickle
import re
from collections import OrderedDict
from typing import Any, BinaryIO, ClassVar

import numpy as np

_CHUNK = 1 << 26
_ARRAY_CLASS = object()  # The class itself would allocate any shape that it is called with.


class UnsafeContent(Exception):
    """Reading on would run code that the file names."""


class _ExactReader:
    """Gives all the bytes that are asked for, or fails having allocated little more than the file holds."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.readline = file.readline

    def read(self, count: int) -> bytes:
        chunks, missing = [], count
        while missing:
            chunk = self._file.read(min(missing, _CHUNK))
            if not chunk:
                raise EOFError(f"it ends {missing} bytes too early")
            chunks.append(chunk)
            missing -= len(chunk)
        return b"".join(chunks)


def _dtype(code: Any, align: Any = False, copy: Any = True) -> np.dtype[Any]:
    if not isinstance(code, str) or not re.fullmatch(r"[biufcSUO]\d+", code):
        raise UnsafeContent(f"an array of dtype {code!r}")
    return np.dtype(code, False, True)


def _empty_array(kind: Any, shape: Any, code: Any) -> np.ndarray[Any, Any]:
    return np.empty(0, np.int8)


def _array_from_buffer(data: Any, dtype: Any, shape: Any, order: Any) -> np.ndarray[Any, Any]:
    return np.frombuffer(_bytearray(data), dtype).reshape(shape, order=order)


def _scalar(dtype: Any, data: Any) -> Any:
    return dtype.type() if dtype.itemsize == 0 else np.frombuffer(_bytes(data), dtype, 1)[0]


def _bytes(data: Any = b"", encoding: Any = "latin1") -> bytes:
    if isinstance(data, str) and encoding in ("latin1", "latin-1"):
        return data.encode("latin1")
    if not isinstance(data, (bytes, bytearray)):
        raise ValueError(f"expected bytes, but found a {type(data).__name__}")
    return bytes(data)


def _bytearray(*arguments: Any) -> bytearray:
    return bytearray(_bytes(*arguments))


_GLOBALS: dict[str, Any] = {
    "_codecs.encode": _bytes,
    "builtins.bytearray": _bytearray,
    "builtins.bytes": _bytes,
    "collections.OrderedDict": OrderedDict,
    "numpy.core.multiarray._reconstruct": _empty_array,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _array_from_buffer,
    "numpy.dtype": _dtype,
    "numpy.ndarray": _ARRAY_CLASS,
    **{f"builtins.{kind.__name__}": kind for kind in (complex, frozenset, set, slice, tuple)},
}


def _restore_array(array: np.ndarray[Any, Any], state: Any) -> None:
    _, shape, dtype, is_fortran, data = state
    if array.size or not isinstance(dtype, np.dtype) or not all(type(n) is int and n >= 0 for n in shape):
        raise ValueError("an array's description is malformed")
    data = data if dtype.hasobject and isinstance(data, list) else _bytes(data)
    if len(data) != math.prod(shape) * (1 if dtype.hasobject else max(dtype.itemsize, 1)):
        raise ValueError(
            f"an array claims shape {list(shape)} of {dtype}, but its data has length {len(data)}"
        )
    checked: Any = 1, tuple(shape), dtype, bool(is_fortran), data
    array.__setstate__(checked)


class PlainUnpickler(pickle._Unpickler):
    dispatch: ClassVar[dict[int, Any]] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]
    read: Any

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(_ExactReader(file), encoding="latin1")

    def find_class(self, module: str, name: str) -> Any:
        path = f"{module}.{name}".replace("numpy._core.", "numpy.core.").replace("__builtin__.", "builtins.")
        if path == "dygrad.kernels.core.generator.GeneratorState":
            from dygrad.kernels.core.generator import GeneratorState

            return GeneratorState
        if path not in _GLOBALS:
            raise UnsafeContent(f"{module}.{name}")
        return _GLOBALS[path]

    def _build(self) -> None:
        state = self.stack.pop()
        target = self.stack[-1]
        if isinstance(target, np.ndarray):
            _restore_array(target, state)
        elif isinstance(target, np.dtype):  # Only the byte order is taken from the file.
            own_state: Any = target.newbyteorder(state[1]).__reduce__()[2]
            target.__setstate__(own_state)  # type: ignore[attr-defined]
        elif type(target) is OrderedDict and not any(hasattr(OrderedDict, key) for key in state):
            vars(target).update(state)
        else:
            raise UnsafeContent(f"state for a {type(target).__name__}")

    def _read_bytearray(self) -> None:
        self.stack.append(bytearray(self.read(int.from_bytes(self.read(8), "little"))))

    def _refuse_extension(self) -> None:
        raise UnsafeContent("a registered pickle extension")

    dispatch[pickle.BUILD[0]] = _build
    dispatch[pickle.BYTEARRAY8[0]] = _read_bytearray
    dispatch[pickle.EXT1[0]] = dispatch[pickle.EXT2[0]] = dispatch[pickle.EXT4[0]] = _refuse_extension
