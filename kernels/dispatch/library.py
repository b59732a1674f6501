"""Ops that an array library computes: NumPy on the CPU, and a backend's `library_call` elsewhere."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.dtype import DType
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.values import described
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.dispatch.general import General
from dygrad.kernels.dispatch.interop import host_view

__all__ = ["KERNELS", "fill", "library_op", "register_library", "require_real"]

Function = Callable[..., Any]

KERNELS: dict[General, Function] = {}


def require_real(value: object, op: str, arg: str) -> None:
    """For an `infer`, since the library would take a list or a string much further."""
    if not isinstance(value, float) and not (isinstance(value, int) and value.bit_length() < 64):
        raise InvalidTypeError(f"{op}: {arg} must be a real number, but it is {described(value)}.")


def fill(function: Function, outputs: list[Any], *args: Any) -> None:
    """Write the results of `function(numpy, *args)` to the arrays `outputs`."""
    with np.errstate(all="ignore"):
        results = function(np, *args)
        for out, result in zip(outputs, results if isinstance(results, tuple) else [results], strict=True):
            out[...] = result


def library_op(
    name: str,
    inputs: str,
    attrs: str,
    dtypes: tuple[DType, ...],
    *,
    function: Function,
    failure: str = "the iteration did not converge",
    on_host: Function = fill,
    **options: Any,
) -> General:
    """Declare an op as `general` does, computed by `function(xp, *args)`, where xp is the array module.

    The function gets arrays for tensors, and returns an array or a tuple of them. It is not called if every
    output is empty. `failure` says what a LinAlgError from it means. On the CPU, a C kernel of the op
    comes first, and otherwise `on_host` is called as `fill` would be.
    """
    op = general(name, inputs, attrs, dtypes, **options)
    count = len(op.outputs)

    def kernel(*args: Any) -> None:
        outputs, backend = args[:count], args[0]._device.backend
        if any(out._numel for out in outputs):
            try:
                if backend is None:
                    arrays = [host_view(arg) if isinstance(arg, Tensor) else arg for arg in args]
                    on_host(function, arrays[:count], *arrays[count:])
                else:
                    backend.library_call(function, outputs, *args[count:])
            except np.linalg.LinAlgError:
                raise InvalidArgumentError(f"{name}: {failure}.") from None

    KERNELS[op] = kernel
    op.register("cpu", [dtype for dtype in dtypes if not op.has_kernel(CPU, dtype)], kernel)
    return op


def register_library(device_kind: str) -> None:
    """Give every library op a kernel on a kind of device whose backend has `library_call`."""
    for op, kernel in KERNELS.items():
        op.register(device_kind, op.dtypes, kernel)
