from typing import Any

from dygrad.kernels.core.tensor import Tensor

def dlpack_device(self: Tensor) -> tuple[int, int]: ...
def to_dlpack(
    self: Tensor,
    *,
    stream: Any = None,
    max_version: Any = None,
    dl_device: Any = None,
    copy: bool | None = None,
) -> object: ...
def from_dlpack(source: object, to_host: bool = False, copy: bool | None = None) -> Tensor: ...
