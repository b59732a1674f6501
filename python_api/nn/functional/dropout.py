"""Dropout of elements, of whole slices, and of channels."""

from dygrad._binding.api import api
from dygrad._binding.arguments import Integers, probability
from dygrad.kernels.core.dtype import float32, promote
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import parse_axes
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.write import assign
from dygrad.kernels.ops.copy import cast, full
from dygrad.kernels.ops.random import draw_dropout

__all__ = ["dropout", "dropout2d", "dropout3d"]

_MODES = ("upscale_in_train", "downscale_in_infer")


def _dropped(x: Tensor, p: float, scale: float, axes: tuple[int, ...] | None) -> Tensor:
    if not x.dtype.is_floating_point:
        raise InvalidTypeError(f"dropout: x must have a float dtype, but it is {x.dtype.name}.")
    if axes is None:
        return draw_dropout(x, p, scale)
    shape = tuple(size if axis in axes else 1 for axis, size in enumerate(x._shape))
    # A half type would round the scale.
    result = x * draw_dropout(full(shape, 1, promote(x.dtype, float32), x._device), p, scale)
    return result if result.dtype is x.dtype else cast(result, x.dtype)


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
    if mode not in _MODES:
        raise InvalidArgumentError(f"dropout: mode must be one of {_MODES}, but it is {mode!r}.")
    axes = None if axis is None else parse_axes(axis, x.ndim, "dropout")
    upscale = mode == "upscale_in_train"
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


def _drop_channels(
    op: str, x: Tensor, p: float, training: bool, data_format: str, formats: tuple[str, str]
) -> Tensor:
    if data_format not in formats:
        raise InvalidArgumentError(f"{op}: data_format must be one of {formats}, but it is {data_format!r}.")
    if require_tensor(x, op, "x").ndim != len(data_format):
        raise InvalidArgumentError(f"{op}: x must have the axes {data_format}, but it is {x.shape}.")
    return dropout(x, probability(p, op), (0, data_format.index("C")), training)


@api
def dropout2d(
    x: Tensor, p: float = 0.5, training: bool = True, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """Dropout of whole channels, for each image of a batch by itself."""
    return _drop_channels("dropout2d", x, p, training, data_format, ("NCHW", "NHWC"))


@api
def dropout3d(
    x: Tensor, p: float = 0.5, training: bool = True, data_format: str = "NCDHW", name: str | None = None
) -> Tensor:
    """Dropout of whole channels, for each volume of a batch by itself."""
    return _drop_channels("dropout3d", x, p, training, data_format, ("NCDHW", "NDHWC"))
