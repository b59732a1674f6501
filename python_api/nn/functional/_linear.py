"""The affine map behind Linear."""

from __future__ import annotations

from dygrad._api import api
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.view import reshape

__all__ = ["linear"]


def affine(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    try:
        out: Tensor = matmul(x, weight, bias, False, False, 1.0, 1.0)
        return out
    except InvalidArgumentError:
        # Shapes are examined only here, so that the usual call pays nothing for vectors or for the message.
        x, weight = require_tensor(x, "linear", "x"), require_tensor(weight, "linear", "weight")
        if not x.ndim or not weight.ndim or x._shape[-1] != weight._shape[-min(weight.ndim, 2)]:
            raise InvalidArgumentError(
                f"linear: the last axis of x must match the first of weight, which is [in, out], but x is "
                f"{x.shape} and weight is {weight.shape}."
            ) from None
        if x.ndim > 1 and weight.ndim > 1:
            raise
    return _with_vector(x, weight, bias)


def _with_vector(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    out: Tensor
    if weight.ndim == 1:
        column = None if bias is None else reshape(bias, (*bias._shape, 1))
        out = affine(x, reshape(weight, (*weight._shape, 1)), column)
        out = reshape(out, out._shape[:-1])
    else:
        out = affine(reshape(x, (1, *x._shape)), weight, bias)
        out = reshape(out, out._shape[:-2] + out._shape[-1:])
    return out


@api()
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, name: str | None = None) -> Tensor:
    """`x @ weight + bias`, in one kernel. `weight` is [in, out]."""
    return affine(x, weight, bias)
