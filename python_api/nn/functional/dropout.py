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
from dygrad.kernels.ops.copy import full
from dygrad.kernels.ops.random import draw_dropout
from dygrad.nn.functional._normalization import require_floating
from dygrad.nn.functional._windows import FORMATS

__all__ = ["dropout", "dropout2d", "dropout3d"]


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
    """While training, multiply each element by zero with probability p.

    With `axis`, the mask varies only along those axes. "upscale_in_train" divides the kept elements by 1 - p,
    and "downscale_in_infer" multiplies by 1 - p outside training instead. Where nothing changes, x itself is
    returned.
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


@api
def dropout2d(
    x: Tensor, p: float = 0.5, training: bool = True, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """Dropout of whole channels, for each image of a batch by itself."""
    return _drop_channels(2, x, p, training, data_format)


@api
def dropout3d(
    x: Tensor, p: float = 0.5, training: bool = True, data_format: str = "NCDHW", name: str | None = None
) -> Tensor:
    """Dropout of whole channels, for each volume of a batch by itself."""
    return _drop_channels(3, x, p, training, data_format)
