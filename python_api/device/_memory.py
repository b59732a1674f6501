"""Memory statistics and `synchronize`. Without an argument, each function takes the current device."""

from __future__ import annotations

from dygrad._binding.api import api
from dygrad.device._choice import as_place
from dygrad.kernels.core.device import Device, as_device, open_devices
from dygrad.kernels.core.place import PlaceLike
from dygrad.kernels.dispatch.fusion.scheduler import compute_visible, free_memory


def _open(device: PlaceLike | None, op: str) -> Device:
    return as_device(as_place(device, op))


@api
def synchronize(device: PlaceLike | None = None) -> None:
    """Wait for the device's work, and raise any error that it met."""
    chosen = _open(device, "synchronize")
    compute_visible(chosen)
    if not chosen.is_host:
        chosen.backend.synchronize()


@api
def memory_allocated(device: PlaceLike | None = None) -> int:
    """The bytes that tensors hold, each rounded up to its block."""
    free_memory()
    return _open(device, "memory_allocated").allocator.allocated


@api
def memory_reserved(device: PlaceLike | None = None) -> int:
    """The bytes that tensors hold, and those kept for reuse."""
    return _open(device, "memory_reserved").allocator.reserved


@api
def max_memory_allocated(device: PlaceLike | None = None) -> int:
    """The peak of memory_allocated since it was last reset."""
    return _open(device, "max_memory_allocated").allocator.peak_allocated


@api
def max_memory_reserved(device: PlaceLike | None = None) -> int:
    """The peak of memory_reserved since it was last reset."""
    return _open(device, "max_memory_reserved").allocator.peak_reserved


@api
def reset_max_memory_allocated(device: PlaceLike | None = None) -> None:
    """Reset the peak to the current value."""
    allocator = _open(device, "reset_max_memory_allocated").allocator
    allocator.peak_allocated = allocator.allocated


@api
def reset_max_memory_reserved(device: PlaceLike | None = None) -> None:
    """Reset the peak to the current value."""
    allocator = _open(device, "reset_max_memory_reserved").allocator
    allocator.peak_reserved = allocator.reserved


@api
def reset_peak_memory_stats(device: PlaceLike | None = None) -> None:
    """Reset both peaks."""
    reset_max_memory_allocated(device)
    reset_max_memory_reserved(device)


@api
def empty_cache() -> None:
    """Give back the memory that is kept for reuse, on every open device."""
    free_memory()
    for device in open_devices():
        device.allocator.empty_cache()
