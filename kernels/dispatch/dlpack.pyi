from dygrad.kernels.core.device import Device
from dygrad.kernels.core.tensor import Tensor

def share_for_good(tensor: Tensor) -> bool: ...
def dlpack_device(self: Tensor) -> tuple[int, int]: ...
def to_dlpack(
    self: Tensor,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> object: ...
def from_dlpack(source: object, target: Device | None = None, copy: bool | None = None) -> Tensor: ...
