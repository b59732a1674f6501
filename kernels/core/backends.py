"""Finds the driver of a kind of device, and opens devices through it."""

import threading
from typing import Any, Protocol

import numpy as np

from dygrad.kernels.core.device import Device, open_devices, set_opener
from dygrad.kernels.core.errors import NotFoundError
from dygrad.kernels.core.place import Place

Bytes = np.ndarray[Any, np.dtype[np.uint8]]


class Backend(Protocol):
    """The memory of one device. Work on it runs in the order in which it was issued."""

    def allocate(self, nbytes: int) -> object:
        """An opaque buffer, which is freed by dropping it. Raises MemoryError when there is no room."""

    def upload(self, buffer: Any, data: Bytes) -> None:
        """Copy to the start of a buffer. `data` may change as soon as this returns."""

    def download(self, buffer: Any, offset: int, data: Bytes) -> None:
        """Fill `data` from a byte offset of a buffer, once all earlier work is done."""

    def synchronize(self) -> None:
        """Wait for all work, and raise any error that it met."""


class Driver(Protocol):
    """One kind of device."""

    def device_count(self) -> int: ...

    def open(self, index: int) -> Backend:
        """Also registers the kernels of this kind, the first time."""


drivers: dict[str, Driver] = {}
_opening = threading.RLock()


def find_driver(kind: str) -> Driver:
    if kind not in drivers:
        raise NotFoundError(
            f"there is no device type {kind!r}. The types are: {', '.join(['cpu', *drivers])}."
        )
    return drivers[kind]


def _open(place: Place) -> Device:
    with _opening:
        for device in open_devices():
            if device.place == place:
                return device
        driver, index = find_driver(place.get_device_type()), place.get_device_id()
        if index >= driver.device_count():
            raise NotFoundError(
                f"there is no device {place._name}: {driver.device_count()} of that type were found."
            )
        return Device(place, driver.open(index))


set_opener(_open)
