"""Sums and maxima over bins of pixels, which RoI pooling and deformable convolution are made of.

`x` is [pixels, channels]. Each of M regions is a grid of A by B bins, and each bin has J by K taps. `rows` is
[A, J, M] and `columns` [B, K, M]. A tap reads the pixel `rows[a, j, m] + columns[b, k, m]`, and is left out
if either is negative. Results are [M, A, B, channels].
"""

from dygrad.kernels.core.dtype import FLOATS, int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.dispatch.precision import UNTOUCHED
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops._axes import Shape, Spec
from dygrad.kernels.ops.copy import concat, full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.view import reshape, transpose

TAPS = "rows, row_weights, columns, column_weights"


def bins_shape(op: str, shape: Shape, rows: Tensor, columns: Tensor) -> Shape:
    fit = rows.ndim == columns.ndim == 3 and rows._shape[2] == columns._shape[2]
    if len(shape) != 2 or not fit or rows.dtype is not int64 or columns.dtype is not int64:
        raise InvalidArgumentError(
            f"{op}: x must be [pixels, channels], and rows and columns int64 [bins, taps, regions], but they "
            f"are {list(shape)}, {rows.dtype.name} {rows.shape} and {columns.dtype.name} {columns.shape}."
        )
    return rows._shape[2], rows._shape[0], columns._shape[0], shape[1]


def sums_shape(op: str, shape: Shape, values: Tensor, *taps: Tensor) -> Shape:
    for places, weights in (taps[:2], taps[2:]):
        if weights._shape != places._shape or weights.dtype is not values.dtype:
            raise InvalidArgumentError(
                f"{op}: the weights must be {values.dtype.name} {places.shape}, but they are "
                f"{weights.dtype.name} {weights.shape}."
            )
    return bins_shape(op, shape, *taps[::2])


def crossed(rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
    """Views that broadcast to [M, A, B, J, K]."""
    return transpose(rows, (2, 0, 1))[:, :, None, :, None], transpose(columns, (2, 0, 1))[:, None, :, None]


def tap_pixels(rows: Tensor, columns: Tensor) -> Tensor:
    """The pixel of each tap, [M, A, B, J, K]. It is -1 for a tap that is left out."""
    rows, columns = crossed(rows, columns)
    return where((rows < 0) | (columns < 0), -1, rows + columns)


def tap_values(x: Tensor, pixels: Tensor, absent: float) -> Tensor:
    return take(concat(x, full((1, x._shape[1]), absent, x.dtype, x._device), 0), pixels, 0)


def tap_weights(row_weights: Tensor, column_weights: Tensor) -> Tensor:
    down, across = crossed(row_weights, column_weights)
    return (down * across)[..., None]


def _bin_sums(x: Tensor, *taps: Tensor) -> Tensor:
    pixels = tap_pixels(*taps[::2])
    weights = where(pixels[..., None] < 0, 0, tap_weights(*taps[1::2]))
    return reduction.sum(tap_values(x, pixels, 0) * weights, (3, 4), False)


# A tap's weight is the product of its row's and its column's.
bin_sums = general(
    "bin_sums",
    f"x, {TAPS}",
    "",
    FLOATS,
    infer=lambda x, *taps: (sums_shape("bin_sums", x._shape, x, *taps), x.dtype),
    composite=_bin_sums,
    precision=UNTOUCHED,
)


def _infer_argmax(x: Tensor, rows: Tensor, columns: Tensor) -> Spec:
    return bins_shape("bin_argmax", x._shape, rows, columns), int64


def _bin_argmax(x: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    (regions, height, width, channels), _ = _infer_argmax(x, rows, columns)
    bins, device = regions * height * width, x._device
    pixels = reshape(tap_pixels(rows, columns), (bins, rows._shape[1] * columns._shape[1]))
    pixels = concat(full((bins, 1), -1, int64, device), pixels, 1)
    values = tap_values(x.detach(), pixels, float("-inf"))
    is_best = (values == reduction.max(values, 1, True)) | (values != values)
    first = reduction.argmax(where(is_best & (pixels[..., None] >= 0), 1, 0), 1, False)
    starts = arange(bins, int64, device)[:, None] * pixels._shape[1]
    return reshape(
        take(reshape(pixels, (pixels._numel,)), first + starts, 0), (regions, height, width, channels)
    )


# The pixel of the first largest tap, or -1 in a bin with no taps. NaN counts as the largest value.
bin_argmax = general(
    "bin_argmax",
    "x, rows, columns",
    "",
    FLOATS,
    infer=_infer_argmax,
    composite=_bin_argmax,
    precision=UNTOUCHED,
)
