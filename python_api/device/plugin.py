"""What a package needs in order to add a device. docs/guide/devices.md describes each kernel."""

from dygrad._binding.api import api
from dygrad.kernels.core.errors import InvalidArgumentError as _InvalidArgumentError
from dygrad.kernels.devices import backends as _backends
from dygrad.kernels.devices.plugin import INTERFACE_VERSION, PRIMITIVES, Array, Plugin
from dygrad.kernels.devices.plugin_driver import PluginDriver as _PluginDriver

__all__ = ["INTERFACE_VERSION", "PRIMITIVES", "Array", "Plugin", "register"]


@api
def register(device_type: str, plugin: type[Plugin]) -> None:
    """Add a device type to this process, as the entry point `dygrad.devices` does for a package."""
    if not (isinstance(device_type, str) and device_type.isidentifier() and device_type.islower()):
        raise _InvalidArgumentError(
            f"register: device_type must be a lower-case name such as 'npu', but it is {device_type!r}."
        )
    if device_type in (*_backends.BUILT_IN_KINDS, "cuda", *_backends.drivers):
        raise _InvalidArgumentError(f"register: the device type {device_type!r} is already in use.")
    _backends.drivers[device_type] = _PluginDriver(device_type, plugin)
