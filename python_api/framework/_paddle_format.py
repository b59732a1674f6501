"""Paddle's checkpoint format: one pickle, in which tensors are NumPy arrays.

A state dict holds bare arrays and a table of their names. Any other tensor is a (name, array) pair.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from dygrad._saved import NAME_TABLE
from dygrad.framework._pickle_stream import Source
from dygrad.framework._pickler import BFLOAT16, AsArray, dump
from dygrad.framework._restorer import Restorer, is_pair
from dygrad.framework._streams import Array
from dygrad.framework._unpickler import PlainUnpickler, UnsafeContent
from dygrad.kernels.core.dtype import bfloat16
from dygrad.kernels.core.errors import InvalidArgumentError, NotFoundError
from dygrad.kernels.core.tensor import Tensor

_SLICE_TABLE = "UnpackBigParamInfor@@"
_SLICE_BYTES = 2**30 - 1  # Protocols 2 and 3 cannot hold 4 GiB in one piece.


def _holds(value: object, test: Callable[[Any], bool], seen: set[int]) -> bool:
    if test(value):
        return True
    if not isinstance(value, (dict, list, tuple)) or id(value) in seen:
        return False
    seen.add(id(value))
    return any(_holds(item, test, seen) for item in (value.values() if isinstance(value, dict) else value))


def _is_state_dict(obj: object) -> bool:
    return isinstance(obj, dict) and all(
        isinstance(value, Tensor)
        or (isinstance(value, dict) and not _holds(value, lambda v: isinstance(v, Tensor), set()))
        for value in obj.values()
    )


def write(obj: Any, file: BinaryIO, protocol: int) -> None:
    if _is_state_dict(obj):
        names = {key: value.name for key, value in obj.items() if isinstance(value, Tensor)}
        obj = {key: AsArray(value) if key in names else value for key, value in obj.items()}
        if protocol < 4:
            _slice_large(obj, list(names))
        obj[NAME_TABLE] = names
    dump(obj, file, protocol)


def _slice_large(state: dict[Any, Any], keys: list[Any]) -> None:
    for key in keys:
        tensor = state[key].tensor.detach()
        step = _SLICE_BYTES // tensor.dtype.itemsize
        if tensor.size > step:
            flat, starts = tensor.reshape([-1]), range(0, tensor.size, step)
            slices = {f"{key}@@.{n}": AsArray(flat[at : at + step]) for n, at in enumerate(starts)}
            del state[key]
            state.update(slices)
            entry = {"OriginShape": tuple(tensor.shape), "slices": list(slices)}
            state.setdefault(_SLICE_TABLE, {})[key] = entry


class _TrustingUnpickler(pickle.Unpickler):
    def __init__(self, file: Any, restorer: Restorer | None) -> None:
        """`restorer` is for a file that `save` wrote. In any other, a call of `tuple` may mean anything."""
        super().__init__(file, encoding="latin1")
        self._restorer = restorer

    def find_class(self, module: str, name: str) -> Any:
        try:
            found = super().find_class(module, name)
        except AttributeError as error:
            raise NotFoundError(f"load: the file needs {module}.{name}, which is not defined.") from error
        if self._restorer is None:
            return found
        if found is np.dtype:
            return lambda *arguments: bfloat16.numpy if arguments == BFLOAT16 else np.dtype(*arguments)
        return partial(_call_tuple, self._restorer) if found is tuple else found


def _call_tuple(restorer: Restorer, items: Any = ()) -> Any:
    result = restorer.call_tuple(items)
    if isinstance(result, Tensor):  # The unpickler keeps the array until it ends, so empty it.
        items[1].__setstate__(np.empty(0).__reduce__()[2])
    return result


def read(source: Source, name: str, return_numpy: bool, keep_name_table: bool, weights_only: bool) -> Any:
    restorer = Restorer(return_numpy)
    try:
        if weights_only:
            obj = PlainUnpickler(source, restorer).load()
        elif source.is_checked:
            obj = _TrustingUnpickler(source, restorer).load()
        else:
            obj = _TrustingUnpickler(source if source.ahead else source.file, None).load()
        obj = _with_tensors(obj, restorer, source.is_checked, keep_name_table)
    except OSError:
        raise
    except Exception as error:  # Damage can surface as nearly any exception.
        _explain(error, name, source, weights_only)
        raise
    if source.is_intact() is False:
        raise _damaged(name)
    return obj


def _damaged(name: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"load: {name!r} is damaged: it is cut short, or its checksum is wrong.")


def _explain(error: Exception, name: str, source: Source, weights_only: bool) -> None:
    """Raise a clearer error only if the file is at fault, since a script may delete a damaged file."""
    advice = "If you trust the file, pass weights_only=False"
    if name.lower().endswith(".safetensors"):
        advice += " and safetensors=False"
    else:
        advice += ", or set FLAGS_trust_checkpoints=1 in the environment"
    is_intact = source.is_intact()
    if is_intact is False:
        raise _damaged(name) from None
    if isinstance(error, UnsafeContent):
        raise InvalidArgumentError(
            f"load: {name!r} holds {error}, which is neither an array nor plain data, and reading it could "
            f"run code. {advice}."
        ) from None
    if isinstance(error, (MemoryError, NotFoundError)) or (
        isinstance(error, ImportError) and not weights_only
    ):
        return
    problem = f"{type(error).__name__}: {error}"
    if not source.is_checked:
        raise InvalidArgumentError(
            f"load: {name!r} is damaged, or is not a checkpoint ({problem})."
        ) from error
    if is_intact and weights_only:
        raise InvalidArgumentError(f"load: {name!r} is whole, but unusual ({problem}). {advice}.") from error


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


def _with_tensors(obj: Any, restorer: Restorer, is_own: bool, keep_name_table: bool) -> Any:
    def is_tensor(value: object) -> bool:
        # Paddle's files have uint16 for bfloat16, which `save` tells apart.
        return isinstance(value, np.ndarray) and not (is_own and value.dtype == np.uint16)

    if isinstance(obj, dict):
        _join_slices(obj)
    if isinstance(obj, dict) and NAME_TABLE in obj:
        names = {**(obj[NAME_TABLE] if keep_name_table else obj.pop(NAME_TABLE))}
        for key, value in obj.items():
            if is_tensor(value) or (key in names and isinstance(value, np.ndarray)):
                obj[key] = restorer.restore(value, names.get(key))
        return obj
    if restorer.has_tensors:
        return obj
    # As in Paddle, bare arrays stand for tensors only in a file that has no pairs.
    if not _holds(obj, is_pair, set()):
        return _replace(obj, is_tensor, restorer.restore, {})
    return obj if is_own else _replace(obj, is_pair, lambda pair: restorer.restore(pair[1], pair[0]), {})


def _replace(
    value: Any, test: Callable[[Any], bool], convert: Callable[[Any], Any], done: dict[int, Any]
) -> Any:
    """`value` with `convert` applied where `test` holds. What was shared stays shared."""
    if id(value) in done:
        return done[id(value)]
    if test(value):
        done[id(value)] = convert(value)
    elif isinstance(value, (dict, list)):
        done[id(value)] = value
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            value[key] = _replace(value[key], test, convert, done)
    elif isinstance(value, tuple):
        items = [_replace(item, test, convert, done) for item in value]
        is_same = all(new is old for new, old in zip(items, value))
        done[id(value)] = value if is_same else getattr(value, "_make", tuple)(items)
    # Only objects from the file are looked up, so the id of one that was freed does no harm.
    return done.get(id(value), value)
