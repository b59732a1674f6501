"""The plug-in itself: memory, copies, and which kernel serves which op."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl

from dygrad.device.plugin import Plugin
from dygrad.errors import UnavailableError
from dygrad_opencl import kernels
from dygrad_opencl.runtime import MAP_OPS, Runtime

Bytes = np.ndarray[Any, np.dtype[np.uint8]]

# These only move or convert elements. For the other ops, dygrad widens half types to float32.
_MOVERS = ("copy", "take", "index_put")
_KERNELS: dict[str, Callable[..., None]] = {
    "copy": kernels.copy,
    "take": kernels.take,
    "index_put": kernels.index_put,
    "arange": kernels.arange,
    "random_words": kernels.random_words,
    "index_add": kernels.index_add,
    "sum": partial(kernels.reduce, False),
    "max": partial(kernels.reduce, True),
    "argmax": kernels.argmax,
    "cumsum": kernels.cumsum,
    "matmul": kernels.matmul,
}


def _all_devices() -> list[cl.Device]:
    """Accelerators come first, so that "opencl" is the best one."""
    try:
        platforms = cl.get_platforms()
    except cl.Error as error:
        raise UnavailableError(
            "there is no OpenCL platform. Install your hardware's OpenCL driver, or pocl-opencl-icd for "
            "the CPU."
        ) from error
    devices = [device for platform in platforms for device in platform.get_devices()]
    return sorted(devices, key=lambda device: bool(device.type & cl.device_type.CPU))


class OpenCLDevice(Plugin):
    interface_version = 1

    @classmethod
    def device_count(cls) -> int:
        return len(_all_devices())

    def __init__(self, index: int) -> None:
        self._runtime = Runtime(_all_devices()[index])
        self.description = self._runtime.device.name.strip()

    def allocate(self, nbytes: int) -> cl.Buffer:
        return self._runtime.allocate(nbytes)

    def upload(self, buffer: cl.Buffer, data: Bytes) -> None:
        cl.enqueue_copy(self._runtime.queue, buffer, data)

    def download(self, buffer: cl.Buffer, offset: int, data: Bytes) -> None:
        self._runtime.raise_index_error()
        cl.enqueue_copy(self._runtime.queue, data, buffer, src_offset=offset)

    def synchronize(self) -> None:
        self._runtime.queue.finish()
        self._runtime.raise_index_error()

    def kernel(self, op: str, dtype: str) -> Callable[..., None] | None:
        if dtype.startswith("complex") or (dtype == "float64" and not self._runtime.has_float64):
            return None
        if dtype.endswith("float16") and op not in _MOVERS:
            return None
        if op in MAP_OPS:
            return partial(kernels.elementwise, MAP_OPS.index(op), dtype, self._runtime)
        return partial(_KERNELS[op], self._runtime) if op in _KERNELS else None
