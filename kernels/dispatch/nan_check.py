"""FLAGS_check_nan_inf for the forward pass. It reads every result on the host, so it is slow."""

import os
from _thread import _local  # threading.local, without the time that threading takes to import
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from dygrad.kernels.core import flags
from dygrad.kernels.core.errors import NonFiniteError, users_frame
from dygrad.kernels.core.modes import add_observer, remove_observer
from dygrad.kernels.core.nesting import leaves
from dygrad.kernels.core.scope import Swapped, attribute_swap
from dygrad.kernels.core.state import in_backward
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.interop import to_numpy
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.dispatch.views import View

listeners: list[Callable[[bool], None]] = []


class _Nesting(_local):
    is_suspended = False


_nesting = _Nesting()


def suspended() -> Swapped:
    """A block in which this thread's ops are not checked."""
    return Swapped((attribute_swap(_nesting, "is_suspended"), True))


def users_line() -> str:
    """The innermost line on the stack that is not dygrad's own."""
    frame, _ = users_frame()
    return f'File "{frame.f_code.co_filename}", line {frame.f_lineno}, in {frame.f_code.co_name}'


def with_source(line: str) -> str:
    import linecache

    path, _, rest = line.removeprefix('File "').rpartition('", line ')
    source = linecache.getline(os.path.abspath(path), int(rest.partition(",")[0])).strip()
    return f"{line}\n    {source}" if source else line


def _arrays(values: Sequence[object]) -> Iterator[np.ndarray[Any, Any]]:
    for value in leaves(values):
        if isinstance(value, float | np.generic | np.ndarray):
            array = np.asarray(value)
            if array.dtype.kind in "fc" or array.dtype.name == "bfloat16":
                yield array
        elif isinstance(value, Tensor) and (value.dtype.is_floating_point or value.dtype.is_complex):
            if value._device.level:
                yield from _arrays(value._device.backend.real_parts(value))
            elif value._device.kind != "shapes":  # A saved program is checked on bare shapes.
                yield to_numpy(value)


def find_fault(values: Sequence[object], allow_infinity: bool = False) -> str | None:
    for array in _arrays(values):
        bad = np.isnan(array) if allow_infinity else ~np.isfinite(array)
        if bad.any():
            index = [int(i) for i in np.unravel_index(bad.argmax(), array.shape)]
            first = "NaN" if np.isnan(array[tuple(index)]) else "an infinity"
            return f"{first} at index {index} of shape {list(array.shape)} ({bad.sum()} in all)"
    return None


def _check(op: Op, args: tuple[Any, ...], proceed: Callable[[Op, tuple[Any, ...]], Any]) -> Any:
    # Composites and rules may mask an infinity on the way, so only their results are checked.
    if _nesting.is_suspended or in_backward() or isinstance(op, View):
        return proceed(op, args)
    with suspended():
        # An infinity that is passed in is a mask, and no fault of this op.
        masked = any(np.isinf(array).any() for array in _arrays(args))
        result = proceed(op, args)
        written = [
            arg for name, arg in zip(op.inputs, args, strict=False) if name in getattr(op, "writes", ())
        ]
        fault = find_fault([result, written], masked)
    if fault is not None:
        raise NonFiniteError(f"{op.name} gave {fault}, at\n  {with_source(users_line())}")
    return result


def _switch(enabled: bool) -> None:
    (add_observer if enabled else remove_observer)(_check)
    for listener in listeners:
        listener(enabled)


flags.define("FLAGS_check_nan_inf", False, "Stop at the first op that makes a NaN or an infinity.", _switch)
