"""Loading runs the model, so a wrong size in a small file must not get to fill the machine's memory."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from dygrad._capture.recording import untraced
from dygrad.kernels.core.device import Device
from dygrad.kernels.core.errors import ResourceExhaustedError
from dygrad.kernels.core.modes import add_observer, remove_observer
from dygrad.kernels.core.tensor import Tensor, empty
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.graph.walk import WALK_ERRORS, shape_device

LEAST_BYTES = 1 << 28  # Any model may have an input or a result of this size.


def bytes_of(*tensors: Tensor) -> int:
    return sum(tensor._numel * tensor.dtype.itemsize for tensor in tensors)


def require_within(size: int, limit: int, what: str) -> None:
    if size > (limit := max(limit, LEAST_BYTES)):
        raise ResourceExhaustedError(f"{what} takes {size:,} bytes, and loading allows {limit:,}.")


@contextmanager
def results_within(limit: int) -> Iterator[None]:
    """On this thread, each op first runs on tensors that have no memory, and is refused if it needs more."""
    thread, shapes = threading.get_ident(), shape_device()

    def stand_in(arg: Any) -> Any:
        if isinstance(arg, Tensor):
            return empty(arg._shape, arg.dtype, shapes)
        return shapes if isinstance(arg, Device) else arg

    def watch(op: Op, args: tuple[Any, ...], proceed: Callable[[Op, tuple[Any, ...]], Any]) -> Any:
        is_dry = any(arg is shapes or (type(arg) is Tensor and arg._device is shapes) for arg in args)
        if not is_dry and op.outputs and threading.get_ident() == thread:
            made: Any = ()
            with untraced(), suppress(*WALK_ERRORS):  # The op itself will say what is wrong.
                made = proceed(op, tuple(map(stand_in, args)))
            require_within(
                bytes_of(*made if type(made) is tuple else [made]), limit, f"a result of {op.name}"
            )
        return proceed(op, args)

    add_observer(watch)
    try:
        yield
    finally:
        remove_observer(watch)
