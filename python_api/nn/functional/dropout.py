"""Dropout of elements, of whole slices, and of channels."""

from dygrad._binding.api import api
from dygrad._binding.arguments import Integers, probability
from dygrad._binding.numbers import choice
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import float32, promote
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_axes
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.write import assign
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops.copy import full
from dygrad.kernels.ops.random import draw_dropout
from dygrad.nn.functional._normalization import require_floating
from dygrad.nn.functional._windows import FORMATS

__all__ = ["alpha_dropout", "dropout1d", "feature_alpha_dropout", "dropout", "dropout2d", "dropout3d"]

_SELU_FLOOR = -1.7580993408473766  # The limit of SELU at -inf.


def _dropped(x: Tensor, p: float, scale: float, axes: tuple[int, ...] | None) -> Tensor:
    require_floating(x, "dropout")
    if axes is None:
        return draw_dropout(x, p, scale)
    shape = tuple(size if axis in axes else 1 for axis, size in enumerate(x._shape))
    # A half type would round the scale.
    result = x * draw_dropout(full(shape, 1, promote(x.dtype, float32), x._device), p, scale)
    return in_dtype(result, x.dtype)


@api
def dropout(
    x: Tensor,
    p: float | Tensor = 0.5,
    axis: Integers | None = None,
    training: bool = True,
    inplace: bool = False,
    mode: str = "upscale_in_train",
    name: str | None = None,
) -> Tensor:
    """While training, set each element to zero with probability `p`.

    Unlike in PyTorch, the third argument is `axis`, so give `training` by keyword.

    Args:
        x: The input.
        p: The probability of dropping an element.
        axis: The axes along which the mask varies, by default all.
        training: False turns the dropping off.
        inplace: Whether to write the result into the input.
        mode: "upscale_in_train" divides the kept elements by `1 - p`. "downscale_in_infer" multiplies by
            `1 - p` outside training instead.
        name: Unused.

    Returns:
        A tensor shaped like `x`. If nothing changes, it is `x` itself.

    Examples:
        >>> F.dropout(dygrad.ones([100]), 0.5).unique().tolist()
        [0.0, 2.0]
    """
    require_tensor(x, "dropout", "x")
    rate = p if type(p) is float and 0 <= p <= 1 else probability(p, "dropout")
    upscale = mode == "upscale_in_train"
    if not upscale:
        choice(mode, "dropout", "mode", "upscale_in_train", "downscale_in_infer")
    axes = None if axis is None else parse_axes(axis, x.ndim, "dropout")
    if rate == 0 or (upscale and not training):
        return x
    result = (
        _dropped(x, rate, 1 / (1 - rate) if upscale and rate < 1 else 1.0, axes)
        if training
        else x * (1 - rate)
    )
    if not inplace:
        return result
    assign(x, result)
    return x


def _drop_channels(rank: int, x: Tensor, p: float, training: bool, data_format: str) -> Tensor:
    op = f"dropout{rank}d"
    choice(data_format, op, "data_format", *FORMATS[rank])
    if require_tensor(x, op, "x").ndim != len(data_format):
        raise InvalidArgumentError(f"{op}: x must have the axes {data_format}, but it is {x.shape}.")
    return dropout(x, probability(p, op), (0, data_format.index("C")), training)


@api(owns_errors=True)
def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of a signal. Each sample of a batch gets its own mask."""
    if require_tensor(input, "dropout1d", "input").ndim not in (2, 3):
        raise InvalidArgumentError(f"dropout1d: input must have the axes NCL or CL, but it is {input.shape}.")
    return dropout(input, p, tuple(range(input.ndim - 1)), training, inplace)


@api
def dropout2d(
    x: Tensor, p: float = 0.5, training: bool = True, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """Dropout of whole channels of images. Each image of a batch gets its own mask."""
    return _drop_channels(2, x, p, training, data_format)


@api
def dropout3d(
    x: Tensor, p: float = 0.5, training: bool = True, data_format: str = "NCDHW", name: str | None = None
) -> Tensor:
    """Dropout of whole channels of volumes. Each volume of a batch gets its own mask."""
    return _drop_channels(3, x, p, training, data_format)


def _alpha_dropped(op: str, x: Tensor, p: float, training: bool, mask_shape: tuple[int, ...]) -> Tensor:
    rate = probability(p, op)
    if not training or rate == 0:
        return x
    wide = widen(require_floating(x, op))
    scale = ((1 - rate) * (1 + rate * _SELU_FLOOR**2)) ** -0.5 if rate < 1 else 0.0
    kept = draw_dropout(full(mask_shape, 1, wide.dtype, x._device), rate, scale)
    return in_dtype((wide - _SELU_FLOOR) * kept + scale * _SELU_FLOOR * (1 - rate), x.dtype)


@api
def alpha_dropout(x: Tensor, p: float = 0.5, training: bool = True, name: str | None = None) -> Tensor:
    """Dropout for SELU networks, which keeps a mean of 0 and a variance of 1."""
    return _alpha_dropped("alpha_dropout", x, p, training, require_tensor(x, "alpha_dropout", "x")._shape)


@api
def feature_alpha_dropout(
    x: Tensor, p: float = 0.5, training: bool = True, name: str | None = None
) -> Tensor:
    """`alpha_dropout` of whole channels. x is [batch, channels, ...]."""
    op = "feature_alpha_dropout"
    if require_tensor(x, op, "x").ndim < 2:
        raise InvalidArgumentError(f"{op}: x must be [batch, channels, ...], but it is {x.shape}.")
    return _alpha_dropped(op, x, p, training, x._shape[:2] + (1,) * (x.ndim - 2))
