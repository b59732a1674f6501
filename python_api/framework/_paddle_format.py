"""Paddle's checkpoint format: one pickle, in which tensors are NumPy arrays.

A state dict holds bare arrays and a table of their names. Any other tensor is a (name, array) pair.
"""

from __future__ import annotations

import pickle
import weakref
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np

from dygrad._saved import NAME_TABLE
from dygrad.framework._unpickler import PlainUnpickler, UnsafeContent
from dygrad.kernels.core.dtype import bfloat16
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.interop import from_numpy, host_view, to_numpy
from dygrad.kernels.core.tensor import Tensor
from dygrad.nn.layer.layers import Layer

_SLICE_TABLE = "UnpackBigParamInfor@@"
_SLICE_BYTES = 2**30 - 1  # Protocols 2 and 3 cannot hold 4 GiB in one piece.

Array = np.ndarray[Any, Any]


def _as_array(tensor: Tensor) -> Array:
    array: Array = host_view(tensor) if tensor._device.is_host else to_numpy(tensor)
    # Paddle reads an array's memory as row-major.
    return np.asarray(array.view("uint16") if tensor.dtype is bfloat16 else array, order="C")


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return tuple, ((value.name, _as_array(value)),)
        if isinstance(value, np.ndarray) and value.dtype.name == "bfloat16":
            return value.view("uint16").__reduce__()
        if isinstance(value, Layer):
            raise InvalidArgumentError(f"save: obj holds a {type(value).__name__}. Save its state_dict().")
        return NotImplemented


def _holds(value: Any, test: Callable[[Any], bool], seen: set[int]) -> bool:
    if test(value):
        return True
    if not isinstance(value, (dict, list, tuple)) or id(value) in seen:
        return False
    seen.add(id(value))
    return any(_holds(item, test, seen) for item in (value.values() if isinstance(value, dict) else value))


def _is_state_dict(obj: Any) -> bool:
    return isinstance(obj, dict) and all(
        isinstance(value, Tensor)
        or (isinstance(value, dict) and not _holds(value, lambda v: isinstance(v, Tensor), set()))
        for value in obj.values()
    )


def write(obj: Any, file: BinaryIO, protocol: int) -> None:
    if _is_state_dict(obj):
        names = {key: value.name for key, value in obj.items() if isinstance(value, Tensor)}
        obj = {key: _as_array(value) if key in names else value for key, value in obj.items()}
        if protocol < 4:
            _slice_large(obj, list(names))
        obj[NAME_TABLE] = names
    try:
        _Pickler(file, protocol).dump(obj)
    except (pickle.PicklingError, AttributeError, TypeError, OverflowError) as error:
        raise InvalidTypeError(f"save: obj cannot be pickled with protocol {protocol}: {error}") from None


def _slice_large(state: dict[Any, Any], keys: list[Any]) -> None:
    for key in keys:
        if state[key].nbytes > _SLICE_BYTES:
            array = state.pop(key)
            flat, step = array.reshape(-1), _SLICE_BYTES // array.itemsize
            slices = {f"{key}@@.{n}": flat[at : at + step] for n, at in enumerate(range(0, flat.size, step))}
            state.update(slices)
            state.setdefault(_SLICE_TABLE, {})[key] = {"OriginShape": array.shape, "slices": list(slices)}


def read(file: BinaryIO, name: str, return_numpy: bool, keep_name_table: bool, weights_only: bool) -> Any:
    try:
        obj = PlainUnpickler(file).load() if weights_only else pickle.load(file, encoding="latin1")
        if isinstance(obj, dict):
            _join_slices(obj)
        names = {**obj[NAME_TABLE]} if isinstance(obj, dict) and NAME_TABLE in obj else None
        has_pairs = names is None and _holds(obj, _is_pair, set())
    except UnsafeContent as error:
        raise InvalidArgumentError(
            f"load: {name!r} holds {error}, which is neither an array nor plain data, and reading it could "
            "run code. If you trust the file, pass weights_only=False."
        ) from None
    except OSError:
        raise
    except Exception as error:  # Damage can surface as nearly any exception.
        raise _damaged(name, error) from error
    try:
        return _with_tensors(obj, names, has_pairs, return_numpy, keep_name_table)
    except RecursionError as error:
        raise _damaged(name, error) from None


def _damaged(name: str, error: Exception) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"load: {name!r} is damaged, or is not a checkpoint ({type(error).__name__}: {error})."
    )


def _join_slices(state: dict[Any, Any]) -> None:
    used: dict[int, Array] = {}
    for key, entry in state.pop(_SLICE_TABLE, {}).items():
        parts = [state.pop(part) for part in entry["slices"] if isinstance(part, str)]
        for part in parts:
            if type(part) is not np.ndarray or id(part) in used:
                raise ValueError("the slices of a large array are malformed")
            used[id(part)] = part
        state[key] = np.concatenate(parts).reshape(entry["OriginShape"])
        used[id(state[key])] = state[key]


def _with_tensors(
    obj: Any, names: dict[Any, Any] | None, has_pairs: bool, return_numpy: bool, keep_name_table: bool
) -> Any:
    copies: dict[int, tuple[weakref.ref[Array], Tensor]] = {}  # an array with many names is copied once

    def restore(array: Array, tensor_name: Any) -> Any:
        if return_numpy or array.dtype.kind not in "biufc":
            return array
        source, tensor = copies.get(id(array), (None, None))
        is_copied = source is not None and source() is array
        tensor = tensor.detach() if is_copied and tensor is not None else from_numpy(array)
        copies[id(array)] = weakref.ref(array), tensor
        if isinstance(tensor_name, str) and tensor_name:
            tensor.name = tensor_name
        return tensor

    if names is not None:
        for key, value in obj.items():
            if isinstance(value, np.ndarray):
                obj[key] = restore(value, names.get(key))
        if not keep_name_table:
            del obj[NAME_TABLE]
        return obj
    # As in Paddle, bare arrays stand for tensors only in a file that has no pairs.
    if has_pairs:
        return _replace(obj, _is_pair, lambda pair: restore(pair[1], pair[0]), {})
    return _replace(obj, lambda value: isinstance(value, np.ndarray), lambda array: restore(array, None), {})


def _is_pair(value: Any) -> bool:
    return (
        type(value) is tuple
        and len(value) == 2
        and isinstance(value[0], str)
        and isinstance(value[1], np.ndarray)
        and value[1].dtype.kind in "biufc"
    )


def _replace(
    value: Any, test: Callable[[Any], bool], convert: Callable[[Any], Any], done: dict[int, Any]
) -> Any:
    """`value` with `convert` applied where `test` holds. What was shared stays shared."""
    if id(value) in done:
        return done[id(value)][1]
    result = value
    if test(value):
        result = convert(value)
    elif isinstance(value, (dict, list)):
        done[id(value)] = value, value
        for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
            value[key] = _replace(item, test, convert, done)
    elif isinstance(value, tuple):
        items = [_replace(item, test, convert, done) for item in value]
        result = type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    else:
        return value
    done[id(value)] = value, result  # Holding the value keeps its id from being reused.
    return result
