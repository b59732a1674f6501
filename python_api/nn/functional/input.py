"""From ids to vectors."""

from dygrad._binding.api import api
from dygrad._binding.arguments import real_number
from dygrad.kernels.core.dtype import float32, int64, promote
from dygrad.kernels.core.errors import InvalidArgumentError, OutOfRangeError
from dygrad.kernels.core.layout import parse_int, parse_shape
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops import index, reduction
from dygrad.kernels.ops.checks import all_examples, reads_are_slow
from dygrad.kernels.ops.copy import cast, full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.view import reshape

__all__ = ["embedding", "one_hot"]

# How far rounding can leave a row above max_norm after it was scaled down.
_SLACK = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2.0**-21, "float64": 2.0**-50}


def _limit_norms(weight: Tensor, ids: Tensor, max_norm: object, norm_type: object) -> None:
    limit = real_number(max_norm, "embedding", "max_norm")
    order = real_number(norm_type, "embedding", "norm_type")
    if not (limit > 0 and order > 0):
        raise InvalidArgumentError(
            f"embedding: max_norm and norm_type must be positive, but they are {limit} and {order}."
        )
    table = weight.detach()
    rows = cast(index.embedding(table, ids, index.NO_PADDING, False), promote(weight.dtype, float32))
    if not rows._numel:
        return
    rows = reshape(rows, (ids._numel, -1))
    norms = reduction.max(abs(rows), 1, True)
    if order != float("inf"):
        norms = norms * reduction.sum((abs(rows) / norms) ** order, 1, True) ** (1 / order)
    is_long = norms > limit * (1 + _SLACK[weight.dtype.name])
    if reads_are_slow(table):  # A negative id must not count from the end here.
        rows, ids = where(is_long, rows * (limit / norms), rows), reshape(cast(ids, int64), (-1,))
        index.index_put.inplace(table, where(ids < 0, table._shape[0], ids), cast(rows, weight.dtype), 0)
    # Writing nothing when all rows are short enough keeps earlier uses of the table valid for backward.
    elif (long := index.flat_nonzero(is_long))._numel:
        shortened = index.take(rows * (limit / norms), long, 0)
        index.index_put.inplace(
            table, index.take(reshape(ids, (-1,)), long, 0), cast(shortened, weight.dtype), 0
        )


def _with_gradient_by_frequency(rows: Tensor, ids: Tensor, height: int) -> Tensor:
    """The same values, with each row's gradient divided by how often its id occurs."""
    counts = index.index_add.inplace(
        full((height,), 0, int64, ids._device), ids, full(ids._shape, 1, int64, ids._device), 0
    )
    constant = rows.detach()
    zero = rows - constant
    shares = zero / cast(reshape(index.take(counts, ids, 0), (*ids._shape, 1)), promote(rows.dtype, float32))
    return constant + cast(where(zero == 0, shares, 0), rows.dtype)


@api
def embedding(
    x: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    sparse: bool = False,
    scale_grad_by_freq: bool = False,
    name: str | None = None,
) -> Tensor:
    """The rows of `weight` that the ids in x name. A negative id is out of range.

    The id `padding_idx`, which may count from the end, gives zeros and gets no gradient. With `sparse`, the
    gradient holds only the rows that were read. With `max_norm`, longer rows are first scaled down in
    `weight`.
    """
    padding = index.NO_PADDING
    if padding_idx is not None:
        height = (require_tensor(weight, "embedding", "weight")._shape or (0,))[0]
        padding = parse_int(padding_idx, "embedding", "padding_idx")
        if not -height <= padding < height:
            raise InvalidArgumentError(
                f"embedding: padding_idx must be in [{-height}, {height}), but it is {padding}."
            )
        padding %= height
    if max_norm is not None and max_norm is not False:  # Paddle 2 had `sparse` in this place
        _limit_norms(require_tensor(weight, "embedding", "weight"), x, max_norm, norm_type)
    rows: Tensor = index.embedding(weight, x, padding, bool(sparse))
    if scale_grad_by_freq and not rows.stop_gradient:
        return _with_gradient_by_frequency(rows, x, weight._shape[0])
    return rows


@api
def one_hot(x: Tensor, num_classes: int = -1, name: str | None = None) -> Tensor:
    """Turn class numbers into vectors with a single 1. Unlike PyTorch's, they are float32.

    Args:
        x: Integers in `[0, num_classes)`.
        num_classes: The length of the vectors. -1 means one more than the largest number in `x`.
        name: Unused.

    Returns:
        A tensor of shape `x.shape + [num_classes]`.

    Examples:
        >>> F.one_hot(dygrad.to_tensor([2, 0]), 3).tolist()
        [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
    """
    ids = reshape(cast(index.require_index(x, "one_hot", "x"), int64), (x._numel,))
    classes = parse_int(num_classes, "one_hot", "num_classes")
    if classes < -1 or (classes == -1 and not x._numel):
        raise InvalidArgumentError(
            f"one_hot: num_classes must be a size, or -1 if x has ids, but it is {classes}."
        )
    if classes == -1:
        classes = max(int(reduction.max(ids, None, False)), 0) + 1
    size = parse_shape((x._numel * classes,), "one_hot", "the result")
    rows = arange(x._numel, int64, x._device)
    try:
        # Negative ids would wrap, so move those out of range.
        positions = index.ravel_index(rows, where(ids < 0, classes, ids), (x._numel, classes))
    except OutOfRangeError:
        ids = all_examples(ids)
        least, greatest = int(reduction.min(ids, None, False)), int(reduction.max(ids, None, False))
        raise OutOfRangeError(
            f"one_hot: the ids in x must be in [0, {classes}), but they run from {least} to {greatest}."
        ) from None
    ones = full((x._numel,), 1, float32, x._device)
    return reshape(
        index.index_put.inplace(full(size, 0, float32, x._device), positions, ones, 0), (*x._shape, classes)
    )
