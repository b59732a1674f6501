"""Numbers as bytes: a byte `q` stands for `(q - zero) * scale`. Products of bytes are exact in int32."""

from dygrad.kernels.core.dtype import (
    FLOATS,
    DType,
    bfloat16,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    uint8,
)
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import elementwise, general
from dygrad.kernels.dispatch.precision import UNTOUCHED
from dygrad.kernels.ops import convolution, math as ops, reduction
from dygrad.kernels.ops._axes import Shape, Spec, broadcasts_to, widen
from dygrad.kernels.ops.copy import cast, concat, full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.view import reshape

BYTES = (uint8, int8)


def _check(op: str, name: str, x: Tensor | None, dtypes: tuple[DType, ...], *shapes: Shape) -> None:
    if x is not None and x.dtype not in dtypes:
        wanted = " or ".join([dtype.name for dtype in dtypes])
        raise InvalidTypeError(f"{op}: {name} must be {wanted}, but it is {x.dtype.name}.")
    if x is not None and shapes and not any(x._shape == shape for shape in shapes):
        wanted = " or ".join([str(list(shape)) for shape in shapes])
        raise InvalidArgumentError(f"{op}: {name} must have the shape {wanted}, but it is {list(x._shape)}.")


def centred(x: Tensor, zero: Tensor | None, dtype: DType) -> Tensor:
    return cast(x, dtype) if zero is None else cast(x, dtype) - cast(zero, dtype)


def saturated(steps: Tensor, zero: Tensor) -> Tensor:
    """The nearest integers of zero's dtype to `steps + zero`. A NaN becomes the lowest."""
    count = 256**zero.dtype.itemsize
    low = 0 if zero.dtype is uint8 else -count // 2
    whole = ops.round(widen(steps))
    return cast(ops.minimum(ops.fmax(whole + cast(zero, whole.dtype), low), low + count - 1), zero.dtype)


def _infer_quantize(x: Tensor, scale: Tensor, zero: Tensor) -> Spec:
    _check("quantize", "scale", scale, (float32,), ())
    _check("quantize", "zero", zero, BYTES, ())
    return x._shape, zero.dtype


def _infer_dequantize(x: Tensor, scale: Tensor, zero: Tensor | None) -> Spec:
    _check("dequantize", "scale", scale, (float32,))
    _check("dequantize", "zero", zero, (x.dtype,))
    for name, setting in ("scale", scale), ("zero", zero):
        if setting is not None and not broadcasts_to(setting._shape, x._shape):
            raise InvalidArgumentError(
                f"dequantize: {name} must broadcast to x, {list(x._shape)}, but it is {list(setting._shape)}."
            )
    return x._shape, float32


def _dynamic_quantize(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    values = concat(reshape(x, (-1,)), full((1,), 0, x.dtype, x._device), 0)
    low, high = reduction.min(values, None, False), reduction.max(values, None, False)
    scale = where(high == low, 1.0, (high - low) / 255)
    zero = saturated(-low / scale, full((), 0, uint8, x._device))
    return saturated(x / scale, zero), scale, zero


def _check_operands(
    op: str, x: Tensor, weight: Tensor, zeros: tuple[Tensor | None, ...], columns: int
) -> None:
    _check(op, "the second operand", weight, BYTES)
    _check(op, "the first zero point", zeros[0], (x.dtype,), ())
    _check(op, "the second zero point", zeros[1], (weight.dtype,), (), (columns,))


def _infer_matmul(x: Tensor, y: Tensor, *zeros: Tensor | None) -> Spec:
    a, b = x._shape, y._shape
    if not a or len(b) < 2 or a[-1] != b[-2] or (len(b) > 2 and a[:-2] != b[:-2]):
        raise InvalidArgumentError(
            f"integer_matmul: for x of [..., M, K], y must be [K, N] or [..., K, N], but x is {list(a)} and "
            f"y is {list(b)}."
        )
    _check_operands("integer_matmul", x, y, zeros, b[-1])
    return (*a[:-1], b[-1]), int32


def _integer_matmul(x: Tensor, y: Tensor, x_zero: Tensor | None, y_zero: Tensor | None) -> Tensor:
    """float64 holds the sums exactly."""
    operands = centred(x, x_zero, float64), centred(y, y_zero, float64)
    return cast(matmul(*operands, None, False, False, 1.0, 1.0), int32)


def _infer_conv(
    x: Tensor, weight: Tensor, x_zero: Tensor | None, zero: Tensor | None, *settings: object
) -> Spec:
    shape = convolution.convolved_shape("integer_conv", x._shape, weight._shape, *settings)
    _check_operands("integer_conv", x, weight, (x_zero, zero), shape[1])
    return shape, int32


def _integer_conv(
    x: Tensor, weight: Tensor, x_zero: Tensor | None, zero: Tensor | None, *settings: object
) -> Tensor:
    zero = zero if zero is None or not zero.ndim else reshape(zero, (-1, *(1,) * (x.ndim - 1)))
    sums = convolution.conv(centred(x, x_zero, float64), centred(weight, zero, float64), None, *settings)
    return cast(ops.round(sums), int32)  # Winograd's method leaves them a little off.


def weight_shape(op: str, weight: Tensor, scale: Tensor, bits: int, group: int) -> Shape:
    """[K, N], for a weight that is stored in few bits."""
    _check(op, "the quantized weight", weight, (int8,))
    if type(bits) is not int or type(group) is not int:
        raise InvalidTypeError(f"{op}: bits and group must be integers, but they are {bits!r} and {group!r}.")
    if bits not in (4, 8) or not (0 <= group < 2**31 and group % 16 == 0):
        raise InvalidArgumentError(f"{op}: it takes 4 or 8 bits and groups of 16 n, not {bits} and {group}.")
    if weight.ndim != 2 or 0 in weight._shape:
        raise InvalidArgumentError(
            f"{op}: the quantized weight must be a matrix with elements, but it is {list(weight._shape)}."
        )
    inner, columns = weight._shape[1], weight._shape[0] * 8 // bits
    _check(op, "the scale", scale, FLOATS, (-(-inner // group), columns) if group else (columns,))
    return inner, columns


def widened_weight(weight: Tensor, scale: Tensor, bits: int, group: int) -> Tensor:
    """The values that it stands for, as [N, K], in the dtype of the scale."""
    rows, inner = weight._shape
    whole = cast(weight, scale.dtype)
    if bits == 4:
        high = ops.floor(whole / 16)
        low = whole - 16 * high
        whole = reshape(concat(where(low < 8, low, low - 16), high, 1), (2 * rows, inner))
    if not group:
        return whole * scale[:, None]
    return whole * take(scale, arange(inner, int32, scale._device) // group, 0).T


def _infer_weight_only(x: Tensor, weight: Tensor, scale: Tensor, bias: Tensor | None, *settings: int) -> Spec:
    op = "weight_only_linear"
    inner, columns = weight_shape(op, weight, scale, *settings)
    if x._shape[-1:] != (inner,):
        raise InvalidArgumentError(f"{op}: x must be [..., {inner}], as the weight is, not {list(x._shape)}.")
    _check(op, "the scale", scale, (float32,))
    _check(op, "bias", bias, (float32,), (columns,))
    return (*x._shape[:-1], columns), x.dtype


def _weight_only_linear(
    x: Tensor, weight: Tensor, scale: Tensor, bias: Tensor | None, *settings: int
) -> Tensor:
    out = matmul(widen(x), widened_weight(weight, scale, *settings), bias, False, True, 1.0, 1.0)
    return out if out.dtype is x.dtype else cast(out, x.dtype)


# `scale` and `zero` have no axes, and the result has the dtype of `zero`.
quantize = general(
    "quantize",
    "x, scale, zero",
    "",
    (float32,),
    infer=_infer_quantize,
    composite=lambda x, scale, zero: saturated(x / scale, zero),
    precision=UNTOUCHED,
)

dequantize = general(
    "dequantize",
    "x, scale, zero?",
    "",
    (*BYTES, int16, int32),
    infer=_infer_dequantize,
    composite=lambda x, scale, zero: centred(x, zero, float32) * scale,
)

# To uint8, with the scale and the zero point that just cover x and 0.
dynamic_quantize = general(
    "dynamic_quantize",
    "x",
    "",
    (float32,),
    infer=lambda x: [(x._shape, uint8), ((), float32), ((), uint8)],
    composite=_dynamic_quantize,
    outputs="out, scale, zero",
    precision=UNTOUCHED,
)

# The nearest multiple of `step`, of at most `limit` steps. The gradient passes straight through.
fake_quantize = elementwise(
    "fake_quantize",
    "x, step, limit",
    FLOATS,
    body="t = round(x / step); step * (-limit if t < -limit else limit if t > limit else t)",
)

# (x - x_zero) @ (y - y_zero). x_zero has no axes, and y_zero may have one for the columns.
integer_matmul = general(
    "integer_matmul", "x, y, x_zero?, y_zero?", "", BYTES, infer=_infer_matmul, composite=_integer_matmul
)

# Likewise. The padding stands for 0.
integer_conv = general(
    "integer_conv",
    "x, weight, x_zero?, weight_zero?",
    convolution.SETTINGS,
    BYTES,
    infer=_infer_conv,
    composite=_integer_conv,
)

# weight is [N, K] with 8 bits. With 4 it is [N / 2, K], with an even column in the low half of each byte.
# scale is [N] if `group` is 0, and otherwise has such a row for each `group` of the K inputs.
weight_only_linear = general(
    "weight_only_linear",
    "x, weight, scale, bias?",
    "bits, group",
    (float16, bfloat16, float32),
    infer=_infer_weight_only,
    composite=_weight_only_linear,
    precision=UNTOUCHED,
)
