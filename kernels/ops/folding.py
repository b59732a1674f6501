"""Images as their windows, [batch, channel, *window, *counts], and back. _windows.py has the geometry."""

from functools import lru_cache

from dygrad.kernels.core.dtype import ALL
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.dispatch.precision import UNTOUCHED
from dygrad.kernels.ops import _windows as windows
from dygrad.kernels.ops._axes import Shape, Spec
from dygrad.kernels.ops.copy import clone


@lru_cache(maxsize=256)
def _windows_shape(op: str, shape: Shape, window: Shape, *settings: Shape) -> Shape:
    windows.check_settings(op, shape, window, *settings)
    if len(shape) != 4 or min(settings[1]) < 0:
        raise InvalidArgumentError(f"{op}: images must have 4 axes, and padding must not be negative.")
    return *shape[:2], *window, *windows.window_counts(op, shape[2:], window, *settings)


def _infer_fold(x: Tensor, size: Shape, *settings: Shape) -> Spec:
    shape = (*x._shape[:2], *size)
    if x._shape != _windows_shape("fold", shape, x._shape[2:4], *settings):
        raise InvalidArgumentError(f"fold: x must hold the windows of {list(size)}, but it is {x.shape}.")
    return shape, x.dtype


def _unfold(x: Tensor, window: Shape, *settings: Shape) -> Tensor:
    counts = windows.window_counts("unfold", x._shape[2:], window, *settings)
    return clone(windows.gather_windows(x, counts, window, *settings))


unfold = general(
    "unfold",
    "x",
    "window, stride, padding, dilation",
    ALL,
    infer=lambda x, *settings: (_windows_shape("unfold", x._shape, *settings), x.dtype),
    composite=_unfold,
    precision=UNTOUCHED,
    linear=True,
)
fold = general(
    "fold",
    "x",
    "size, stride, padding, dilation",
    ALL,
    infer=_infer_fold,
    composite=windows.scatter_windows,
    precision=UNTOUCHED,
    linear=True,
)
