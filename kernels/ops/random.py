"""Random numbers. An op is a pure function of its `seed` and `stream`; the draw_* functions supply those.

random_words is the one primitive: the 32-bit words of Philox4x32-10. The composites below define how words
become values, and the fused kernels follow them, so that a seed means the same on every device.
"""

import math
from functools import lru_cache

from dygrad.kernels.core.device import Device
from dygrad.kernels.core.dtype import FLOATS, DType, bfloat16, float16, float32, float64, int64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.generator import default_generator
from dygrad.kernels.core.layout import parse_shape
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.ops._axes import Shape, Spec
from dygrad.kernels.ops.copy import cast, concat
from dygrad.kernels.ops.math import cos, log, maximum, minimum, sin, sqrt
from dygrad.kernels.ops.view import reshape, subscript

Key = tuple[int, int]

WORD = 1 << 32

random_words = general(
    "random_words",
    "",
    "shape: Shape, seed: Seed, stream, device: Device",
    (int64,),
    infer=lambda shape, *_: (parse_shape(shape, "random_words"), int64),
)


def _word_columns(count: int, width: int, key: Key, device: Device) -> list[Tensor]:
    """`width` consecutive words for each of `count` values, the least significant first."""
    words = random_words((count, width), *key, device)
    return [subscript(words, (slice(None), column)) for column in range(width)]


def _words_per_float(dtype: DType) -> int:
    return 2 if dtype is float64 else 1


def _unit(words: list[Tensor]) -> Tensor:
    """Evenly spaced in [0, 1): 24 bits of one word as float32, or 52 bits of two as float64."""
    if len(words) == 1:
        return cast(words[0] // 2**8, float32) * 2.0**-24
    return cast(words[1] * 2**20 + words[0] // 2**12, float64) * 2.0**-52


def _uniform(
    shape: Shape,
    low: float,
    high: float,
    least: float,
    greatest: float,
    dtype: DType,
    seed: int,
    stream: int,
    device: Device,
) -> Tensor:
    unit = _unit(_word_columns(math.prod(shape), _words_per_float(dtype), (seed, stream), device))
    values = (unit * (high / 2 - low / 2) + low / 2) * 2
    return reshape(minimum(maximum(values, least), greatest), shape)


random_uniform = general(
    "random_uniform",
    "",
    "shape: Shape, low, high, least, greatest, dtype: DType, seed: Seed, stream, device: Device",
    FLOATS,
    infer=lambda shape, low, high, least, greatest, dtype, *_: (parse_shape(shape, "uniform"), dtype),
    composite=_uniform,
)


def _normal(
    shape: Shape, mean: float, std: float, dtype: DType, seed: int, stream: int, device: Device
) -> Tensor:
    """Box-Muller: a radius and an angle give two neighbouring values."""
    count, width = math.prod(shape), _words_per_float(dtype)
    words = _word_columns((count + 1) // 2, 2 * width, (seed, stream), device)
    positive = 1 - _unit(words[:2]) if width == 2 else cast(words[0] // 4 * 2 + 1, float32) * 2.0**-31
    radius = reshape(sqrt(-2 * log(positive)), (-1, 1))
    angle = reshape(_unit(words[width:]) * (2 * math.pi), (-1, 1))
    pairs = radius * concat(cos(angle), sin(angle), 1) * std + mean
    return reshape(subscript(reshape(pairs, (-1,)), (slice(count),)), shape)


random_normal = general(
    "random_normal",
    "",
    "shape: Shape, mean, std, dtype: DType, seed: Seed, stream, device: Device",
    FLOATS,
    infer=lambda shape, mean, std, dtype, *_: (parse_shape(shape, "normal"), dtype),
    composite=_normal,
)


def _integers(shape: Shape, least: int, greatest: int, seed: int, stream: int, device: Device) -> Tensor:
    """The span times a fraction of 128 bits, rounded down. No value is favoured by more than 2^-64.

    int64 arithmetic wraps, so it serves for unsigned 64-bit numbers here.
    """

    def high_word(value: Tensor) -> Tensor:
        return value // WORD % WORD

    span_high, span_low = divmod(greatest - least + 1, WORD)
    words = _word_columns(math.prod(shape), 4, (seed, stream), device)
    carry = words[0] * 0
    for word in words:
        carry = high_word(carry) + word * span_high + high_word(carry % WORD + word * span_low)
    return reshape(carry + least, shape)


def _infer_integers(shape: Shape, least: int, greatest: int, *_: object) -> Spec:
    if not -(2**63) <= least <= greatest < 2**63:
        raise InvalidArgumentError(
            f"random_integers: least and greatest must be in order and fit int64, but they are {least} and "
            f"{greatest}."
        )
    return parse_shape(shape, "random_integers"), int64


random_integers = general(
    "random_integers",
    "",
    "shape: Shape, least, greatest, seed: Seed, stream, device: Device",
    (int64,),
    infer=_infer_integers,
    composite=_integers,
)


def _dropout(x: Tensor, threshold: int, scale: float, seed: int, stream: int) -> Tensor:
    kept = random_words(x._shape, seed, stream, x._device) >= threshold
    return x * (cast(kept, x.dtype) * scale)


def _infer_dropout(x: Tensor, threshold: int, *_: object) -> Spec:
    if not 0 <= threshold < WORD:
        raise InvalidArgumentError(f"dropout: threshold must fit in 32 bits, but it is {threshold}.")
    return x._shape, x.dtype


# Multiplies an element by `scale` if its word reaches `threshold`, and by zero if not.
dropout = general(
    "dropout",
    "x",
    "threshold, scale, seed: Seed, stream",
    FLOATS,
    infer=_infer_dropout,
    composite=_dropout,
    linear=True,
)

# The bits of precision, and the exponents of the smallest step and of the first number too large.
_FORMATS = {
    float16: (11, -24, 16),
    bfloat16: (8, -133, 128),
    float32: (24, -149, 128),
    float64: (53, -1074, 1024),
}


def _rounded_down(value: float, dtype: DType) -> float:
    precision, smallest, _ = _FORMATS[dtype]
    step = math.ldexp(1, max(math.frexp(value)[1] - precision, smallest))
    return math.floor(value / step) * step


@lru_cache(maxsize=256)
def _representable_ends(low: float, high: float, dtype: DType) -> tuple[float, float]:
    """The first and the last number of `dtype` in [low, high). Rounding cannot move a value past them."""
    if dtype not in _FORMATS:
        raise InvalidTypeError(f"uniform: values are drawn in a real float dtype, and not in {dtype.name}.")
    precision, _, too_large = _FORMATS[dtype]
    largest = math.ldexp(1 - 2.0**-precision, too_large)
    if not -largest <= low <= high <= largest:
        raise InvalidArgumentError(
            f"uniform: min and max must be in order and finite in {dtype.name}, but they are {low} and "
            f"{high}."
        )
    least = 0.0 - _rounded_down(-low, dtype)
    greatest = _rounded_down(math.nextafter(high, low), dtype)
    # With no such number, the values round as any constant does.
    return (least, greatest) if least <= greatest else (low, high)


def draw_uniform(
    shape: Shape, low: float, high: float, dtype: DType, device: Device, key: Key | None = None
) -> Tensor:
    """Values in [low, high), also after they are rounded to `dtype`."""
    ends = _representable_ends(low, high, dtype)
    return random_uniform(shape, low, high, *ends, dtype, *(key or default_generator._next_key()), device)


def draw_normal(
    shape: Shape, mean: float, std: float, dtype: DType, device: Device, key: Key | None = None
) -> Tensor:
    return random_normal(shape, mean, std, dtype, *(key or default_generator._next_key()), device)


def draw_open_unit(shape: Shape, dtype: DType, device: Device) -> Tensor:
    """Uniform values strictly between 0 and 1, in float32 for the half types."""
    if dtype is float64:
        return draw_uniform(shape, 2.0**-53, 1.0, float64, device)
    return draw_uniform(shape, 2.0**-24, 1.0, float32, device)


def draw_gumbel(shape: Shape, dtype: DType, device: Device) -> Tensor:
    """Standard Gumbel values, in float32 for the half types."""
    return -log(-log(draw_open_unit(shape, dtype, device)))


def draw_integers(shape: Shape, least: int, greatest: int, device: Device, key: Key | None = None) -> Tensor:
    """int64 values from `least` to `greatest`, both included."""
    return random_integers(shape, least, greatest, *(key or default_generator._next_key()), device)


def dropout_settings(p: float, scale: float, key: Key | None = None) -> tuple[int, float, int, int]:
    """The attributes of the op `dropout`."""
    return min(round(p * WORD), WORD - 1), scale if p < 1 else 0.0, *(key or default_generator._next_key())


def draw_dropout(x: Tensor, p: float, scale: float) -> Tensor:
    """x with each element zeroed with probability p, and the others multiplied by `scale`."""
    return dropout(x, *dropout_settings(p, scale))
