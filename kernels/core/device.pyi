from collections.abc import Callable
from typing import Any

from dygrad.kernels.core.allocator import Allocator
from dygrad.kernels.core.place import Place

class Device:
    name: str
    kind: str
    place: Place
    backend: Any
    allocator: Allocator
    is_host: bool
    level: int
    real: Device
    def __init__(self, place: Place, backend: object = None, listed: bool = True) -> None: ...

CPU: Device

def joint_device(one: Device, other: Device) -> Device | None: ...
def open_devices() -> list[Device]: ...
def current_device() -> Device: ...
def set_current_device(device: Device) -> None: ...
def as_device(value: object) -> Device: ...
def set_opener(function: Callable[[Place], Device]) -> None: ...
