"""Finds the driver of a kind of device, and opens devices through it."""

import os
from _thread import RLock
from functools import cache
from importlib import import_module
from typing import Any

from dygrad.kernels.core import flags
from dygrad.kernels.core.device import Device, open_devices, set_opener
from dygrad.kernels.core.errors import NotFoundError, UnavailableError
from dygrad.kernels.core.place import Place
from dygrad.kernels.devices.host_fallback import host_substitute
from dygrad.kernels.devices.protocols import Driver
from dygrad.kernels.dispatch.library import register_library
from dygrad.kernels.dispatch.op import set_fallback
from dygrad.kernels.table import all_ops

BUILT_IN_KINDS = ("cpu", "gpu")
ENTRY_POINT_GROUP = "dygrad.devices"


drivers: dict[str, Driver] = {}
_unavailable: set[str] = set()  # Models ask inside forward, and a failed start is slow.
_opening = RLock()


def _renew_lock() -> None:
    global _opening
    _opening = RLock()


os.register_at_fork(after_in_child=_renew_lock)


@cache
def installed_plugins() -> dict[str, list[Any]]:
    """The entry points of each device type. Reading them is slow, and imports no plug-in."""
    from importlib.metadata import entry_points

    found: dict[str, list[Any]] = {}
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        found.setdefault(entry.name.lower(), []).append(entry)
    return found


def custom_kinds() -> list[str]:
    return sorted({*drivers, *installed_plugins()} - {*BUILT_IN_KINDS, "cuda"})


def is_custom(kind: str) -> bool:
    return (kind in drivers or kind in installed_plugins()) and kind not in (*BUILT_IN_KINDS, "cuda")


def find_driver(kind: str) -> Driver:
    all_ops()  # A driver gives kernels to the ops that are there when it opens a device.
    with _opening:
        if kind not in drivers:
            drivers[kind] = _gpu_driver() if kind == "gpu" else _plugin_driver(kind)
        return drivers[kind]


def _gpu_driver() -> Driver:
    driver: Driver = import_module("dygrad.kernels.cuda.driver").Driver()
    return driver


def _plugin_driver(kind: str) -> Driver:
    from dygrad.kernels.devices.plugin_driver import load_driver

    installed_plugins.cache_clear()
    entries = installed_plugins().get(kind)
    if not entries:
        known = ", ".join([*BUILT_IN_KINDS, *custom_kinds()])
        raise NotFoundError(
            f"there is no device type {kind!r}. The types are: {known}. "
            "Any other comes from a plug-in package, which must be installed."
        )
    return load_driver(kind, entries)


def usable_count(kind: str) -> int:
    """How many devices of a kind there are; none where its driver cannot start."""
    if kind in _unavailable and kind not in drivers:
        return 0
    try:
        return 1 if kind == "cpu" else (drivers.get(kind) or find_driver(kind)).device_count()
    except UnavailableError:
        _unavailable.add(kind)
        return 0


def _open(place: Place) -> Device:
    with _opening:
        for device in open_devices():
            if device.place == place:
                return device
        driver, index = find_driver(place.get_device_type()), place.get_device_id()
        count = driver.device_count()
        if index >= count:
            raise NotFoundError(f"there is no device {place._name}: this machine has {count} of that type.")
        backend = driver.open(index)
        if hasattr(backend, "library_call"):
            register_library(place.get_device_type())
        return Device(place, backend)


flags.define("FLAGS_cudnn_deterministic", False, "On the GPU, use only kernels without float atomics.")
flags.define("FLAGS_use_virtual_memory_auto_growth", True, "A GPU's memory grows by mapping pages.")
flags.define("FLAGS_use_cudnn", True, "On the GPU, use cuDNN if it is installed.")
flags.define("FLAGS_cudnn_allow_tf32", False, "Let cuDNN round a float32 convolution's inputs to TF32.")
flags.define("FLAGS_cublas_allow_tf32", False, "Let cuBLAS round a float32 product's inputs to TF32.")
flags.define("FLAGS_gpu_plan_cache_mb", 64, "Most host memory kept for replaying GPU launches; 0 is none.")
set_opener(_open)
set_fallback(host_substitute)
