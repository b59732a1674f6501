"""Choosing the device."""

from dygrad.kernels.core.device import as_device, current_device, set_current_device
from dygrad.kernels.core.place import CPUPlace, CUDAPlace, CustomPlace, Place

__all__ = ["CPUPlace", "CUDAPlace", "CustomPlace", "get_device", "set_device"]


def set_device(device: str | Place) -> Place:
    """Choose where this thread creates tensors."""
    chosen = as_device(device)
    set_current_device(chosen)
    return chosen.place


def get_device() -> str:
    """The name of the device on which this thread creates tensors."""
    return current_device().name
