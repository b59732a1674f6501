"""softmax and its logarithm."""

from dygrad._binding.api import api, inplace
from dygrad.kernels.core.dtype import DTypeLike, as_dtype
from dygrad.kernels.core.layout import parse_int
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.ops import softmax as ops
from dygrad.kernels.ops.copy import cast

__all__ = ["log_softmax", "softmax", "softmax_"]


def _normalize(op: Op, x: Tensor, axis: int, dtype: DTypeLike | None) -> Tensor:
    if dtype is not None and require_tensor(x, op.name, "x").dtype is not as_dtype(dtype):
        x = cast(x, as_dtype(dtype))
    return op(x, parse_int(axis, op.name, "axis"))


@api
def softmax(x: Tensor, axis: int = -1, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """`exp(x) / sum(exp(x))` along an axis, without overflow.

    An entry of -inf gets probability zero. A row of only -inf is NaN, and its gradient is zero if the result
    does not depend on it.

    Args:
        x: The input.
        axis: The axis that sums to 1.
        dtype: A dtype to cast `x` to first.
        name: Unused.

    Returns:
        A tensor shaped like `x`.

    Examples:
        >>> F.softmax(dygrad.to_tensor([3.0, 3.0, -dygrad.inf])).tolist()
        [0.5, 0.5, 0.0]
    """
    return _normalize(ops.softmax, x, axis, dtype)


@api
def log_softmax(x: Tensor, axis: int = -1, dtype: DTypeLike | None = None, name: str | None = None) -> Tensor:
    """`x - logsumexp(x)` along an axis. It stays accurate where `softmax` would round to 0.

    Args:
        x: The input.
        axis: The axis of the classes.
        dtype: A dtype to cast `x` to first.
        name: Unused.

    Returns:
        A tensor shaped like `x`.

    Examples:
        >>> F.log_softmax(dygrad.to_tensor([0.0, -500.0])).tolist()
        [0.0, -500.0]
    """
    return _normalize(ops.log_softmax, x, axis, dtype)


softmax_ = inplace(softmax, method=False)
