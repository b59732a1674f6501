"""Reads a pickle of arrays and plain data, and refuses every other.

Note: what is trusted. No number in the file is believed before the bytes behind it have been read, and
NumPy's own restoring code sees only checked values. A pickle can name one object many times, so what is
copied or hashed is charged to an allowance that grows with the bytes read. The pure-Python unpickler is
the base because its opcodes can be replaced; the time goes into reading array data either way.
"""

from __future__ import annotations

import math
import pickle
import re
import sys
from collections import OrderedDict
from collections.abc import Callable
from itertools import islice
from typing import Any, ClassVar, cast

import numpy as np

from dygrad.framework._pickle_stream import Source
from dygrad.framework._pickler import BFLOAT16
from dygrad.framework._restorer import Restorer, holds_numbers
from dygrad.framework._streams import Array, is_bfloat16
from dygrad.kernels.core.dtype import as_dtype, bfloat16
from dygrad.kernels.core.generator import GeneratorState
from dygrad.kernels.core.values import described

MOST_DEPTH = 100
_MOST_AXES = 64  # of a NumPy array
_MEMO_OF_AN_ARRAY = 32  # more entries than NumPy makes between an array and its bytes
_REFUSED_OPCODES = pickle.INST + pickle.OBJ + pickle.NEWOBJ_EX + pickle.EXT1 + pickle.EXT2 + pickle.EXT4
_FIRST_ALLOWANCE, _ALLOWANCE_PER_BYTE = 1 << 20, 8


class UnsafeContent(Exception):
    """Reading on would run code that the file names."""


def _shape(sizes: Any) -> tuple[int, ...]:
    if len(sizes) > _MOST_AXES or not all(type(size) is int and 0 <= size < 2**63 for size in sizes):
        raise ValueError("an array's shape is malformed")
    return tuple(sizes)


def _empty_array(kind: object, shape: object, code: object) -> Array:
    return np.empty(0, np.int8)


def _slice(*bounds: object) -> slice:
    if any(isinstance(bound, slice | np.ndarray) for bound in bounds):
        raise ValueError("a slice is malformed")  # Python frees a chain of them by recursion, unchecked
    return slice(*bounds)


def _of_plain(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, for integers and short text only, on which its work is small."""

    def checked(*arguments: Any) -> Any:
        if not all(type(item) is int or (type(item) is str and len(item) < 20) for item in arguments):
            raise ValueError(f"the arguments of {function.__name__} are malformed")
        return function(*arguments)

    return checked


class PlainUnpickler(pickle._Unpickler):
    dispatch: ClassVar[dict[int, Any]] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]
    memo: dict[int, Any]
    read: Any
    readinto: Any
    _unframer: Any

    def __init__(self, source: Source, restorer: Restorer) -> None:
        super().__init__(source, encoding="latin1")
        self._source, self._restorer = source, restorer
        self._charged = 0
        self._depths: dict[int, tuple[int, Any]] = {}  # of arrays of objects, by id
        self._just_read: Array | None = None
        self._stand_ins: dict[type, Any] = {}  # what is called in place of each class

    def load(self) -> Any:
        try:
            return super().load()
        finally:  # It holds methods of this object, and that cycle would keep every array alive.
            self.memo.clear()

    def _charge(self, count: int) -> None:
        self._charged += count
        if self._charged > _FIRST_ALLOWANCE + _ALLOWANCE_PER_BYTE * self._source.position:
            raise ValueError("it unfolds to far more data than it holds")

    def find_class(self, module: str, name: str) -> Any:
        path = f"{module}.{name}".replace("numpy._core.", "numpy.core.").replace("__builtin__.", "builtins.")
        if path == "dygrad.kernels.core.generator.GeneratorState":
            return GeneratorState
        allowed = {
            "_codecs.encode": self._bytes,
            "builtins.bytearray": self._bytearray,
            "builtins.bytes": self._bytes,
            "builtins.complex": complex,
            "builtins.dict": lambda: {},
            "builtins.int": _of_plain(int),
            "builtins.list": lambda items=(): list(self._items(items)),
            "builtins.frozenset": lambda items=(): frozenset(self._keys(self._items(items))),
            "builtins.set": lambda items=(): set(self._keys(self._items(items))),
            "builtins.slice": _slice,
            "builtins.tuple": lambda items=(): self._restorer.call_tuple(self._items(items)),
            "collections.OrderedDict": self._ordered_dict,
            "dygrad.kernels.core.dtype.as_dtype": _of_plain(as_dtype),
            "numpy.core.multiarray._reconstruct": _empty_array,
            "numpy.core.multiarray.scalar": self._scalar,
            "numpy.core.numeric._frombuffer": self._array_from_buffer,
            "numpy.dtype": self._dtype,
            "numpy.ndarray": None,  # It would allocate any shape that it is called with.
        }
        if path not in allowed:
            raise UnsafeContent(f"{module}.{name}")
        if path.startswith(("builtins.", "collections.")) or path in ("numpy.dtype", "numpy.ndarray"):
            kind = getattr(sys.modules[path.partition(".")[0]], path.partition(".")[2])
            self._stand_ins[kind] = allowed[path]
            return kind  # The file may hold the class itself as a value.
        return allowed[path]

    def _call(self) -> None:
        arguments, function = self.stack.pop(), self.stack[-1]
        if isinstance(function, type) and (function := self._stand_ins.get(function)) is None:
            raise ValueError("a class is called that only stands for a type")
        self.stack[-1] = function(*self._items(arguments))

    def _new_object(self) -> None:
        arguments, kind = self.stack.pop(), self.stack[-1]
        if kind is not GeneratorState:
            raise ValueError("an object is malformed")
        self.stack[-1] = GeneratorState(*self._items(arguments))

    def _items(self, items: object) -> Any:
        if not isinstance(items, list | tuple):
            raise ValueError(f"expected a list, but found a {type(items).__name__}")
        self._charge(len(items))
        return items

    def _keys(self, keys: Any) -> Any:
        """Python hashes a tuple by unchecked recursion, and anew for each time that a part occurs."""
        level = keys
        for _ in range(MOST_DEPTH):
            self._charge(sum(key.bit_length() >> 6 for key in level if type(key) is int))
            parts = [(key.start, key.stop, key.step) if type(key) is slice else key for key in level]
            nested = [part for part in parts if isinstance(part, tuple | frozenset)]
            if not nested:
                return keys
            self._charge(sum(map(len, nested)))
            level = [item for part in nested for item in part]
        raise ValueError(f"a key is nested more than {MOST_DEPTH} deep")

    def _ordered_dict(self, pairs: Any = ()) -> OrderedDict[Any, Any]:
        self._keys([key for key, _ in self._items(pairs)])
        return OrderedDict(pairs)

    def _bytes(self, data: Any = b"", encoding: Any = "latin1") -> bytes:
        is_text = isinstance(data, str) and encoding in ("latin1", "latin-1")
        if not is_text and not isinstance(data, (bytes, bytearray)):
            raise ValueError(f"expected bytes, but found a {type(data).__name__}")
        self._charge(len(data))
        return data.encode("latin1") if is_text else bytes(data)

    def _bytearray(self, *arguments: Any) -> bytearray:
        return bytearray(self._bytes(*arguments))

    def _dtype(self, code: object, align: object = False, copy: object = True) -> np.dtype[Any]:
        if not isinstance(code, str) or not re.fullmatch(r"[biufcSUO]\d+", code):
            raise UnsafeContent(f"an array of dtype {described(code)}")
        if self._source.is_checked and (code, align, copy) == BFLOAT16:
            return bfloat16.numpy
        return np.dtype(code, False, True)

    def _array_from_buffer(self, data: Any, dtype: Any, shape: Any, order: Any, axes: Any = None) -> Array:
        if not isinstance(dtype, np.dtype) or not isinstance(order, str):
            raise ValueError("an array's description is malformed")
        array = np.frombuffer(self._bytearray(data), dtype)
        if axes is not None:
            return array.reshape(_shape(shape)).transpose(_shape(axes))
        return array.reshape(_shape(shape), order=cast(Any, order))

    def _scalar(self, dtype: Any, data: Any) -> Any:
        return dtype.type() if dtype.itemsize == 0 else np.frombuffer(self._bytes(data), dtype, 1)[0]

    def _restore_array(self, array: Array, state: Any) -> None:
        _, shape, dtype, is_fortran, data = state
        if array.size or not isinstance(dtype, np.dtype):
            raise ValueError("an array's description is malformed")
        if data is self._just_read and data is not None:  # It takes the place of the empty array.
            self.stack[-1], self._just_read = data, None
            recent = list(islice(reversed(self.memo), _MEMO_OF_AN_ARRAY))
            self.memo.update({key: data for key in recent if self.memo[key] is array})
            return
        shape, data = _shape(shape), self._items(data) if dtype.hasobject else self._bytes(data)
        if len(data) != math.prod(shape) * (1 if dtype.hasobject else max(dtype.itemsize, 1)):
            raise ValueError(
                f"an array claims shape {list(shape)} of {dtype}, but its data has length {len(data)}"
            )
        if dtype.hasobject:  # NumPy frees arrays of arrays by unchecked recursion
            inner = [item for item in data if isinstance(item, np.ndarray)]
            depth = 1 + max([self._depths.get(id(item), (0,))[0] for item in inner], default=0)
            if depth > MOST_DEPTH or id(array) in self._depths:
                raise ValueError(f"arrays are nested more than {MOST_DEPTH} deep")
            for item in inner:
                self._depths.setdefault(id(item), (0, item))
            self._depths[id(array)] = depth, array
        checked: Any = 1, shape, dtype, bool(is_fortran), data
        array.__setstate__(checked)

    def _build(self) -> None:
        state = self.stack.pop()
        target = self.stack[-1]
        if isinstance(target, np.ndarray):
            self._restore_array(target, state)
        elif isinstance(target, np.dtype) and not is_bfloat16(target):
            # Only the byte order is taken from the file.
            own_state: Any = target.newbyteorder(state[1]).__reduce__()[2]
            target.__setstate__(own_state)  # type: ignore[attr-defined]
        elif type(target) is OrderedDict and not any(hasattr(OrderedDict, key) for key in state):
            self._charge(len(state))
            vars(target).update(state)
        else:
            raise UnsafeContent(f"state for a {type(target).__name__}")

    def _read_bytes(self, width: int) -> None:
        """An array's bytes, which follow its description, go straight into the memory of its tensor."""
        count = int.from_bytes(self.read(width), "little")
        match self.stack:
            case [int(), tuple(shape), np.dtype() as dtype, False] if holds_numbers(dtype) and math.prod(
                _shape(shape)
            ) * dtype.itemsize == count <= (self._source.size or 0):
                fill = self.readinto if self._unframer.current_frame else self._source.readinto
                self._just_read = self._restorer.read_array(fill, shape, dtype)
                self.stack.append(self._just_read)
            case _:
                self.stack.append(self.read(count))

    def _read_bytearray(self) -> None:
        self.stack.append(bytearray(self.read(int.from_bytes(self.read(8), "little"))))

    def _refuse(self) -> None:
        raise UnsafeContent("an instance of a class, or a registered pickle extension")

    dispatch[pickle.REDUCE[0]] = _call
    dispatch[pickle.NEWOBJ[0]] = _new_object
    dispatch[pickle.BUILD[0]] = _build
    dispatch[pickle.BINBYTES[0]] = lambda self: self._read_bytes(4)
    dispatch[pickle.BINBYTES8[0]] = lambda self: self._read_bytes(8)
    dispatch[pickle.BYTEARRAY8[0]] = _read_bytearray
    dispatch.update(dict.fromkeys(_REFUSED_OPCODES, _refuse))


def _check_keys_of(opcode: bytes, keys: slice, target: Callable[[Any], Any] | None = None) -> None:
    """`keys` are where the opcode's keys lie on the stack, and `target` finds what they go into."""
    load = PlainUnpickler.dispatch[opcode[0]]

    def checked(self: PlainUnpickler) -> None:
        if target is not None and not isinstance(target(self), dict | set):
            raise ValueError(f"it puts items into a {type(target(self)).__name__}")
        self._keys(self.stack[keys])
        load(self)

    PlainUnpickler.dispatch[opcode[0]] = checked


_check_keys_of(pickle.SETITEM, slice(-2, -1), lambda self: self.stack[-3])
_check_keys_of(pickle.SETITEMS, slice(0, None, 2), lambda self: self.metastack[-1][-1])
_check_keys_of(pickle.ADDITEMS, slice(None), lambda self: self.metastack[-1][-1])
_check_keys_of(pickle.DICT, slice(0, None, 2))
_check_keys_of(pickle.FROZENSET, slice(None))
