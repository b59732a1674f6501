"""The functions of dygrad.device for GPUs. Without an argument, each takes the current GPU, or the first."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from dygrad import device as _any_device
from dygrad._binding.api import api
from dygrad.device._choice import gpu_place
from dygrad.kernels.core.device import as_device, open_devices
from dygrad.kernels.core.place import PlaceLike
from dygrad.kernels.devices.backends import usable_count

__all__ = [
    "device_count",
    "empty_cache",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "max_memory_allocated",
    "max_memory_reserved",
    "memory_allocated",
    "memory_reserved",
    "reset_max_memory_allocated",
    "reset_max_memory_reserved",
    "reset_peak_memory_stats",
    "synchronize",
]

_Result = TypeVar("_Result")


def _for_gpus(function: Callable[[PlaceLike], _Result]) -> Callable[..., _Result]:
    def on_gpu(device: PlaceLike | None = None) -> _Result:
        return function(gpu_place(device, function.__name__))

    on_gpu.__name__ = on_gpu.__qualname__ = function.__name__
    on_gpu.__doc__ = function.__doc__
    return api(on_gpu)


synchronize = _for_gpus(_any_device.synchronize)
get_device_name = _for_gpus(_any_device.get_device_name)
memory_allocated = _for_gpus(_any_device.memory_allocated)
memory_reserved = _for_gpus(_any_device.memory_reserved)
max_memory_allocated = _for_gpus(_any_device.max_memory_allocated)
max_memory_reserved = _for_gpus(_any_device.max_memory_reserved)
reset_max_memory_allocated = _for_gpus(_any_device.reset_max_memory_allocated)
reset_max_memory_reserved = _for_gpus(_any_device.reset_max_memory_reserved)
reset_peak_memory_stats = _for_gpus(_any_device.reset_peak_memory_stats)


class _Properties(NamedTuple):
    name: str
    major: int
    minor: int
    total_memory: int


@api
def device_count() -> int:
    """How many GPUs can be used: none without CuPy or a driver."""
    return usable_count("gpu")


@api
def empty_cache() -> None:
    """Give back the memory that is kept for reuse, on every open GPU."""
    for device in open_devices():
        if device.place.is_gpu_place():
            device.allocator.empty_cache()


@api
def get_device_capability(device: PlaceLike | None = None) -> tuple[int, int]:
    """The compute capability, such as (9, 0)."""
    major, minor = as_device(gpu_place(device, "get_device_capability")).backend.capability
    return major, minor


@api
def get_device_properties(device: PlaceLike | None = None) -> _Properties:
    """The GPU's `name`, its compute capability as `major` and `minor`, and its `total_memory` in bytes."""
    backend = as_device(gpu_place(device, "get_device_properties")).backend
    major, minor = backend.capability
    return _Properties(backend.description, major, minor, backend.total_memory)
