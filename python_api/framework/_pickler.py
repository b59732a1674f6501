"""Pickles tensors as NumPy arrays, and streams their values.

Python's pickler would keep a copy of every array until it ends. So it is given a token in place of each
array's bytes, and the values take the tokens' places on the way to the file.
"""

from __future__ import annotations

import io
import math
import os
import pickle
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from dygrad.framework._pickle_stream import write_checked
from dygrad.framework._streams import Array, chunks_of, is_bfloat16
from dygrad.kernels.core.dtype import bfloat16
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.nn.layer.layers import Layer

# The arguments of numpy.dtype that stand for bfloat16. Others read uint16, which NumPy pickles with False.
BFLOAT16 = "u2", True, True

_SMALL_BYTES = 256
_NEW_ARRAY = np.empty(0).__reduce__()[:2]
_PUT = rb"(?:q.|r....)"


@dataclass(eq=False)
class AsArray:
    """A tensor that is stored as a bare array."""

    tensor: Tensor


def _nbytes(value: Tensor | Array) -> int:
    return math.prod(value.shape) * value.dtype.itemsize


class _Pickler(pickle.Pickler):
    def __init__(self, file: BinaryIO, protocol: int) -> None:
        super().__init__(file, protocol)
        self.token = os.urandom(12).hex().encode()
        self.values: list[Tensor | Array] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return tuple, ((value.name, AsArray(value)),)
        if type(value) is AsArray:
            dtype = value.tensor.dtype
            return self._array(
                value.tensor.detach(), np.dtype("uint16") if dtype is bfloat16 else dtype.numpy
            )
        if type(value) in (np.ndarray, np.memmap) and not value.dtype.hasobject and value.itemsize:
            return self._array(np.asarray(value), value.dtype)
        if isinstance(value, np.dtype) and is_bfloat16(value):
            return np.dtype, BFLOAT16
        if isinstance(value, Layer):
            raise InvalidArgumentError(f"save: obj holds a {type(value).__name__}. Save its state_dict().")
        return NotImplemented

    def _array(self, value: Tensor | Array, dtype: np.dtype[Any]) -> tuple[Any, ...]:
        if _nbytes(value) < _SMALL_BYTES:
            data = b"".join(chunks_of(value))
        else:
            data = b"%s%08x" % (self.token, len(self.values))
            self.values.append(value)
        return *_NEW_ARRAY, (1, tuple(value.shape), dtype, False, data)


def _counted(opcode: bytes, width: int, size: int) -> bytes:
    return opcode + size.to_bytes(width, "little")


def _encoded(value: Tensor | Array, protocol: int) -> Iterator[bytes]:
    """Protocol 2 has no bytes, and stores them as text."""
    return (chunk if protocol > 2 else chunk.decode("latin1").encode() for chunk in chunks_of(value))


def dump(obj: object, file: BinaryIO, protocol: int) -> None:
    # Protocol 3 is a subset of 4. It has no frames to cut through, and its memo may have gaps.
    pickler = _Pickler(outline := io.BytesIO(), min(protocol, 3))
    try:
        pickler.dump(obj)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InvalidTypeError(f"save: obj cannot be pickled: {error}") from None
    except OverflowError:
        raise InvalidArgumentError(
            "save: obj holds bytes or text of 4 GiB or more. Make it an array."
        ) from None
    # Remove each token, and the memo entries for it and its tuple, which would make a reader keep the bytes.
    pattern = rb"(?s)%s(.{8})%s(?:(t)%s)?" % (pickler.token, _PUT, _PUT)
    first, *rest = re.split(pattern, outline.getvalue()[2:-1])
    texts = [first, *((tuple_end or b"") + text for tuple_end, text in zip(rest[1::3], rest[2::3]))]
    values = [pickler.values[int(number, 16)] for number in rest[::3]]
    sizes = [_nbytes(value) if protocol > 2 else sum(map(len, _encoded(value, 2))) for value in values]
    if protocol < 4 and max(sizes, default=0) >> 32:
        raise InvalidArgumentError("save: obj holds an array of 4 GiB or more, which needs protocol=4.")

    def framed(text: bytes) -> bytes:
        return _counted(pickle.FRAME, 8, len(text)) + text if protocol == 4 else text

    opcode, token_opcode_bytes = (pickle.BINBYTES, 2) if protocol > 2 else (pickle.BINUNICODE, 5)
    leads = [
        framed(text[:-token_opcode_bytes])
        + (_counted(pickle.BINBYTES8, 8, size) if size >> 32 else _counted(opcode, 4, size))
        for text, size in zip(texts, sizes)
    ]
    last = framed(texts[-1])

    def opcodes() -> Iterator[bytes]:
        for lead, value in zip(leads, values):
            yield lead
            yield from _encoded(value, protocol)
        yield last

    write_checked(file, protocol, opcodes(), sum(map(len, leads)) + sum(sizes) + len(last))
