"""Python numbers as operands of ops that take only tensors."""

from __future__ import annotations

from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.copy import full


def as_tensors(x: Tensor | complex, y: Tensor | complex) -> tuple[Tensor, Tensor]:
    """One of the two is a tensor, and the other takes its dtype and device if it is a number."""
    if isinstance(x, Tensor):
        return x, y if isinstance(y, Tensor) else full((), y, x.dtype, x._device)
    assert isinstance(y, Tensor)
    return full((), x, y.dtype, y._device), y
