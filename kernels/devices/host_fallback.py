"""Runs an op on the host for a device that has no kernel for it.

Only uploads and downloads are used, so this also stands in for a missing copy kernel.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dygrad.kernels.core import flags
from dygrad.kernels.core.device import CPU, Device
from dygrad.kernels.core.dtype import DType, bfloat16, float16, float32
from dygrad.kernels.core.errors import HostFallbackWarning, users_frame
from dygrad.kernels.core.nesting import map_leaves, tensors_in
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.state import set_grad_mode
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.interop import from_numpy, host_view
from dygrad.kernels.dispatch.op import OPS, Op

Array = np.ndarray[Any, Any]

_warned: set[tuple[str, str]] = set()


def host_substitute(op: Op, device: Device, dtype: DType) -> Callable[..., None] | None:
    """None unless the user allows it and the host has the op, so that the error names the user's device."""
    if not flags.get("FLAGS_host_fallback"):
        return None
    widens = dtype in (float16, bfloat16) and op.outputs and op.has_kernel(CPU, float32)
    if not (op.has_kernel(CPU, dtype) or widens or op.composite):
        return None
    if (op.name, device.name) not in _warned:
        warnings.warn(
            f"{op.name} has no kernel for {dtype.name} on {device.name}, so it runs on the host, which is "
            "slow. FLAGS_host_fallback allows this.",
            HostFallbackWarning,
            users_frame()[1],
        )
        _warned.add((op.name, device.name))
    return partial(_run, op)


def _run(op: Op, *args: Any) -> None:
    if op is OPS["copy"]:
        target, value = args
        _store(
            target, op(from_numpy(np.empty(target._shape, target.dtype.numpy), None, CPU), _on_host(value))
        )
        return
    if op.outputs:
        # The number of outputs may vary from call to call, but then that of the inputs does not.
        count = len(op.outputs) if op.variadic else len(args) - len(op.inputs) - len(op.attrs)
        targets, results = args[:count], _unrecorded(op, _on_host(args[count:]))
    else:
        mirrors = _on_host(args)
        _unrecorded(op, mirrors)
        written = [op.inputs.index(name) for name in op.writes]  # type: ignore[attr-defined]
        targets, results = tuple(args[i] for i in written), [mirrors[i] for i in written]
    for target, result in zip(tensors_in(targets), tensors_in(results), strict=True):
        _store(target, result)


def _unrecorded(op: Op, args: tuple[Any, ...]) -> Any:
    with Swapped((set_grad_mode, False)):
        return op(*args)


def _on_host(value: object) -> Any:
    if isinstance(value, (list, tuple)):
        return map_leaves(_on_host, value)
    if isinstance(value, Tensor):
        return from_numpy(_elements(value, _download(value, _extent(value)[0])), None, CPU)
    return CPU if isinstance(value, Device) else value


def _extent(tensor: Tensor) -> tuple[int, int]:
    """The first element of the buffer that a tensor uses, and the one after its last."""
    if not tensor._numel:
        return 0, 0
    reaches = [(size - 1) * stride for size, stride in zip(tensor._shape, tensor._strides, strict=True)]
    low = tensor._offset + sum(reach for reach in reaches if reach < 0)
    return low, low + sum(map(abs, reaches)) + 1


def _download(tensor: Tensor, start: int) -> Array:
    """The buffer's elements from `start` to the tensor's last."""
    span = np.empty(_extent(tensor)[1] - start, tensor.dtype.numpy)
    if span.size:
        tensor._device.backend.download(tensor._storage.buffer, start * span.itemsize, span.view(np.uint8))
    return span


def _elements(tensor: Tensor, span: Array) -> Array:
    """The tensor's view of a span that ends at its last element."""
    if not tensor._numel:
        return span.reshape(tensor._shape)
    skipped = tensor._offset - (_extent(tensor)[1] - span.size)
    strides = [stride * span.itemsize for stride in tensor._strides]
    return np.ndarray(tensor._shape, span.dtype, span.view(np.uint8), skipped * span.itemsize, strides)


def _store(target: Tensor, result: Tensor) -> None:
    if not target._numel:
        return
    # An upload begins at the start of the buffer, so what a view leaves out there must be written back too.
    is_whole = target.is_contiguous() and target._offset == 0
    span = np.empty(target._numel, target.dtype.numpy) if is_whole else _download(target, 0)
    _elements(target, span)[...] = host_view(result)
    target._device.backend.upload(target._storage.buffer, span.view(np.uint8))


flags.define("FLAGS_host_fallback", False, "Run on the host, with a warning, an op that a device lacks.")
