"""The softmax of masked attention scores."""

from dygrad._binding.api import api
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops.attention import causally_masked
from dygrad.kernels.ops.softmax import softmax
from dygrad.nn.functional._normalization import require_floating


@api(owns_errors=True)
def softmax_mask_fuse(x: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """The softmax of `x + mask` along the last axis."""
    scores = widen(require_floating(x, "softmax_mask_fuse")) + require_floating(
        mask, "softmax_mask_fuse", "mask"
    )
    return in_dtype(softmax(scores, -1), x.dtype)


@api
def softmax_mask_fuse_upper_triangle(x: Tensor) -> Tensor:
    """The softmax of each row of a batch of matrices, over the entries up to the diagonal."""
    op = "softmax_mask_fuse_upper_triangle"
    if require_floating(x, op).ndim < 2:
        raise InvalidArgumentError(f"{op}: x must have at least 2 axes, but it is {x.shape}.")
    return softmax(causally_masked(x), -1)
