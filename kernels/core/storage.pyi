from typing import Any

from dygrad.kernels.core.device import Device

class Storage:
    nbytes: int
    device: Device
    serial: int
    version: int
    exposed: int
    payload: Any
    @property
    def buffer(self) -> Any: ...
    def expose(self) -> None: ...

def newest_serial() -> int: ...
