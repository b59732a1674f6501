"""The initializers as functions that fill a tensor in place, with PyTorch's names."""

from __future__ import annotations

import numpy as np

from dygrad._binding.api import api
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.nn import initializer
from dygrad.nn.initializer import calculate_gain
from dygrad.nn.initializer._fans import _fans

__all__ = [
    "calculate_gain",
    "constant_",
    "dirac_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]


def _calculate_fan_in_and_fan_out(var: Tensor) -> tuple[int, int]:
    return _fans(var._shape)


@api
def constant_(tensor: Tensor, val: float) -> None:
    """Fill a tensor with `val`."""
    initializer.Constant(val)(tensor)


@api
def ones_(tensor: Tensor) -> None:
    """Fill a tensor with ones."""
    constant_(tensor, 1)


@api
def zeros_(tensor: Tensor) -> None:
    """Fill a tensor with zeros."""
    constant_(tensor, 0)


@api
def eye_(tensor: Tensor) -> None:
    """Fill a matrix with ones on its diagonal and zeros elsewhere."""
    if require_tensor(tensor, "eye_", "tensor").ndim != 2:
        raise InvalidArgumentError(f"eye_: tensor must have 2 axes, but is {tensor.shape}.")
    initializer.Assign(np.eye(tensor._shape[0], tensor._shape[1], dtype=np.float32))(tensor)


@api
def dirac_(tensor: Tensor, groups: int = 1) -> None:
    """Fill a convolution's weight as `initializer.Dirac` does."""
    initializer.Dirac(groups)(tensor)


@api
def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> None:
    """Fill a tensor with uniform values in `[a, b)`."""
    initializer.Uniform(a, b)(tensor)


@api
def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> None:
    """Fill a tensor with normal values."""
    initializer.Normal(mean, std)(tensor)


@api
def trunc_normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0
) -> None:
    """Fill a tensor with normal values that are cut to `[a, b]`."""
    initializer.TruncatedNormal(mean, std, a, b)(tensor)


@api
def orthogonal_(tensor: Tensor, gain: float = 1) -> None:
    """Fill a tensor as `initializer.Orthogonal` does."""
    initializer.Orthogonal(gain)(tensor)


@api
def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, fan_in: float | None = None, fan_out: float | None = None
) -> None:
    """Fill a tensor as `initializer.XavierUniform` does."""
    initializer.XavierUniform(fan_in, fan_out, gain)(tensor)


@api
def xavier_normal_(
    tensor: Tensor, gain: float = 1.0, fan_in: float | None = None, fan_out: float | None = None
) -> None:
    """Fill a tensor as `initializer.XavierNormal` does."""
    initializer.XavierNormal(fan_in, fan_out, gain)(tensor)


@api
def kaiming_uniform_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> None:
    """Fill a tensor as `initializer.KaimingUniform` does, with the slope `a`. A matrix is [in, out]."""
    initializer.KaimingUniform(None, a, nonlinearity, mode)(tensor)


@api
def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> None:
    """Fill a tensor as `initializer.KaimingNormal` does, with the slope `a`. A matrix is [in, out]."""
    initializer.KaimingNormal(None, a, nonlinearity, mode)(tensor)
