"""The affine map behind Linear."""

from __future__ import annotations

from dygrad._binding.api import api
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.precision import WIDEST
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.view import reshape

__all__ = ["bilinear", "linear"]


def affine(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    try:
        return matmul(x, weight, bias, False, False, 1.0, 1.0)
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
    if weight.ndim == 1:
        column = None if bias is None else reshape(bias, (*bias._shape, 1))
        out = affine(x, reshape(weight, (*weight._shape, 1)), column)
        return reshape(out, out._shape[:-1])
    out = affine(reshape(x, (1, *x._shape)), weight, bias)
    return reshape(out, out._shape[:-2] + out._shape[-1:])


@api
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, name: str | None = None) -> Tensor:
    """`x @ weight + bias`, in one kernel.

    Args:
        x: A `[..., in_features]` tensor.
        weight: An `[in_features, out_features]` matrix, which is the transpose of PyTorch's.
        bias: An `[out_features]` vector, or None.
        name: Unused.

    Returns:
        A `[..., out_features]` tensor.

    Examples:
        >>> F.linear(dygrad.ones([5, 2]), dygrad.ones([2, 3])).shape
        [5, 3]
    """
    return affine(x, weight, bias)


@api(precision=WIDEST)
def bilinear(
    x1: Tensor, x2: Tensor, weight: Tensor, bias: Tensor | None = None, name: str | None = None
) -> Tensor:
    """`out[n, k] = x1[n] @ weight[k] @ x2[n] + bias[0, k]`."""
    x1, x2 = require_tensor(x1, "bilinear", "x1"), require_tensor(x2, "bilinear", "x2")
    shape = require_tensor(weight, "bilinear", "weight")._shape
    if len(shape) != 3 or x1._shape[1:] != shape[1:2] or x2._shape != (x1._shape[0], shape[2]):
        raise InvalidArgumentError(
            f"bilinear: x1, x2 and weight must be [batch, in1], [batch, in2] and [out, in1, in2], but are "
            f"{x1.shape}, {x2.shape} and {weight.shape}."
        )
    if bias is not None and require_tensor(bias, "bilinear", "bias")._shape not in ((1, shape[0]), shape[:1]):
        raise InvalidArgumentError(f"bilinear: bias must be [1, {shape[0]}], but is {bias.shape}.")
    (outputs, in1, in2), batch = shape, x1._shape[0]
    partial = matmul(x2, reshape(weight, (outputs * in1, in2)), None, False, True, 1.0, 0.0)
    column = None if bias is None else reshape(bias, (outputs, 1))
    out = affine(reshape(partial, (batch, outputs, in1)), reshape(x1, (batch, in1, 1)), column)
    return reshape(out, (batch, outputs))
