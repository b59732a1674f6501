"""Loads a plug-in, checks it, and enters its kernels in the op table."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from dygrad.kernels.core.device import Device
from dygrad.kernels.core.dtype import DType
from dygrad.kernels.core.errors import DygradError, NotFoundError, UnavailableError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.devices.host_fallback import host_substitute
from dygrad.kernels.devices.plugin import INTERFACE_VERSION, Array, Plugin
from dygrad.kernels.dispatch.elementwise import Elementwise
from dygrad.kernels.dispatch.op import OPS, Op

Kernel = Callable[..., None]


@contextmanager
def _blaming(kind: str, action: str) -> Iterator[None]:
    try:
        yield
    except DygradError:
        raise
    except Exception as error:
        raise UnavailableError(
            f"the plug-in for {kind!r} failed {action}, with {type(error).__name__}: {error}"
        ) from error


def load_driver(kind: str, entry_points: list[Any]) -> PluginDriver:
    targets = sorted({entry.value for entry in entry_points})
    if len(targets) > 1:
        raise UnavailableError(
            f"several plug-ins provide the device type {kind!r}: {' and '.join(targets)}. Keep only one."
        )
    with _blaming(kind, f"to load from {targets[0]}"):
        plugin = entry_points[0].load()
    return PluginDriver(kind, plugin)


class PluginDriver:
    def __init__(self, kind: str, plugin: Any) -> None:
        version = getattr(plugin, "interface_version", None)
        # The version comes first, since one of another version may differ in everything else.
        if version is not None and version != INTERFACE_VERSION:
            raise UnavailableError(
                f"the plug-in for {kind!r} was written for interface version {version!r}, but this dygrad "
                f"has version {INTERFACE_VERSION}. Install a release of either that matches the other."
            )
        if not (isinstance(plugin, type) and issubclass(plugin, Plugin)):
            raise UnavailableError(
                f"the plug-in for {kind!r} must be a subclass of dygrad.device.plugin.Plugin, but it is "
                f"{plugin!r}."
            )
        lacking = sorted(plugin.__abstractmethods__) if inspect.isabstract(plugin) else []
        lacking += ["interface_version"] if version is None else []
        if lacking:
            raise UnavailableError(f"the plug-in for {kind!r} does not define {', '.join(lacking)}.")
        self.kind, self.plugin = kind, plugin

    def device_count(self) -> int:
        with _blaming(self.kind, "to count its devices"):
            return int(self.plugin.device_count())

    def open(self, index: int) -> PluginBackend:
        with _blaming(self.kind, f"to open device {index}"):
            return PluginBackend(f"{self.kind}:{index}", self.plugin(index))


class PluginBackend:
    def __init__(self, name: str, plugin: Plugin) -> None:
        self.plugin, self.description = plugin, plugin.description
        self.allocate, self.synchronize = plugin.allocate, plugin.synchronize
        self.upload, self.download = plugin.upload, plugin.download
        # Two devices of one plug-in may differ in what they can do, as in having float64.
        self.kernel_table = name
        kernels = []
        for op in OPS.values():
            for dtype in op.dtypes if op.needs_kernel else ():
                function = plugin.kernel(op.name, dtype.name)
                if function is not None and not callable(function):
                    raise TypeError(f"kernel({op.name!r}, {dtype.name!r}) gave {function!r}, not a function")
                if function is not None:
                    kernels.append((op, dtype, function))
        for op, dtype, function in kernels:
            op.register(name, [dtype], _adapted(op, function))


def _array(tensor: Tensor) -> Array:
    dtype = tensor.dtype
    return Array(
        tensor._storage.buffer, tensor._offset, tensor._shape, tensor._strides, dtype.name, dtype.itemsize
    )


def _plain(value: object) -> Any:
    if isinstance(value, Tensor):
        return _array(value)
    if isinstance(value, (list, tuple)):
        return tuple(map(_plain, value))
    return value.name if isinstance(value, (DType, Device)) else value


def _broadcast(value: object, shape: tuple[int, ...]) -> Any:
    if not isinstance(value, Tensor):
        return value
    array = _array(value)
    if array.shape == shape:
        return array
    kept = [0 if size == 1 else stride for size, stride in zip(array.shape, array.strides, strict=True)]
    return Array(array.buffer, array.offset, shape, (*[0] * (len(shape) - len(kept)), *kept), *array[4:])


def _adapted(op: Op, function: Kernel) -> Kernel:
    """Gives the plug-in plain descriptions, and spares it the cases that every device would repeat."""

    def general(*args: Any) -> None:
        function(*map(_plain, args))

    def elementwise(out: Tensor, *operands: object) -> None:
        if out._numel:
            shape = out._shape
            function(_array(out), *[_broadcast(operand, shape) for operand in operands])

    def copy(out: Tensor, source: Any) -> None:
        # The kernel was chosen by the target, so the source may still have a dtype that the device lacks.
        if not isinstance(source, Tensor) or op.has_kernel(out._device, source.dtype):
            return elementwise(out, source)
        substitute = host_substitute(op, out._device, source.dtype)
        if substitute is None:
            raise NotFoundError(f"copy has no kernel for {source.dtype.name} on {out._device.name}.")
        substitute(out, source)

    def along_axis(out: Tensor, x: Tensor, axis: int, *rest: object) -> None:
        function(_array(out), _array(x), int(axis) % max(x.ndim, 1), *rest)

    if op.name in ("argmax", "cumsum"):
        return along_axis
    return copy if op.name == "copy" else elementwise if isinstance(op, Elementwise) else general
