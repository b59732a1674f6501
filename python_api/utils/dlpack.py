"""Sharing memory with other array libraries."""

from dygrad._binding.api import api
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.tensor.conversion import from_dlpack

__all__ = ["from_dlpack", "to_dlpack"]


@api
def to_dlpack(x: Tensor) -> object:
    """A DLPack capsule on the tensor's own memory."""
    return require_tensor(x, "to_dlpack", "x").detach().__dlpack__()
