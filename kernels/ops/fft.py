"""Discrete Fourier transforms with no normalisation but `scale`. The last of `axes` is the one halved."""

import math
from operator import index
from types import ModuleType

from dygrad.kernels.core.dtype import COMPLEXES, float32, float64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import Function
from dygrad.kernels.dispatch.library import library_op, require_real
from dygrad.kernels.dispatch.precision import FLOAT32
from dygrad.kernels.ops._axes import Shape, Spec
from dygrad.kernels.ops.complex import Array, complex_dtype, real_dtype


def resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _last_size(op: str, x: Tensor, axes: Shape, scale: float) -> int:
    require_real(scale, op, "scale")
    if (
        not axes
        or len(set(axes)) < len(axes)
        or not all(0 <= index(a) < x.ndim and x._shape[a] for a in axes)
    ):
        raise InvalidArgumentError(
            f"{op}: axes must be distinct axes of x that are not empty, but they are {list(axes)} and x is "
            f"{x.shape}."
        )
    return x._shape[axes[-1]]


def _infer_fft(x: Tensor, axes: Shape, inverse: bool, scale: float) -> Spec:
    _last_size("fft", x, axes, scale)
    return x._shape, x.dtype


def _infer_rfft(x: Tensor, axes: Shape, scale: float) -> Spec:
    size = _last_size("rfft", x, axes, scale)
    return resized(x._shape, axes[-1], size // 2 + 1), complex_dtype(x.dtype)


def _infer_irfft(x: Tensor, axes: Shape, size: int, scale: float) -> Spec:
    if _last_size("irfft", x, axes, scale) != size // 2 + 1 or size < 1:
        raise InvalidArgumentError(f"irfft: axis {axes[-1]} of {x.shape} is no spectrum of {size} points.")
    return resized(x._shape, axes[-1], size), real_dtype(x.dtype)


def _run(transform: Function, x: Array, sizes: Shape, axes: Shape, inverse: bool, scale: float) -> Array:
    # NumPy computes single precision in double, four times slower, unless it is also asked to normalise.
    normalises = x.real.itemsize == 4
    result = transform(x, sizes, axes, "backward" if inverse == normalises else "forward")
    factor = scale * math.prod(sizes) if normalises else scale
    if factor != 1:
        result *= factor
    return result


def _fft(xp: ModuleType, x: Array, axes: Shape, inverse: bool, scale: float) -> Array:
    sizes = tuple(x.shape[axis] for axis in axes)
    return _run(xp.fft.ifftn if inverse else xp.fft.fftn, x, sizes, axes, inverse, scale)


def _rfft(xp: ModuleType, x: Array, axes: Shape, scale: float) -> Array:
    return _run(xp.fft.rfftn, x, tuple(x.shape[axis] for axis in axes), axes, False, scale)


def _irfft(xp: ModuleType, x: Array, axes: Shape, size: int, scale: float) -> Array:
    # In two steps, because cuFFT leaves the result open for several axes whose data is not Hermitian.
    if len(axes) > 1:
        count = math.prod(x.shape[axis] for axis in axes[:-1])
        x, scale = _fft(xp, x, axes[:-1], True, 1 / count), scale * count
    return _run(xp.fft.irfftn, x, (size,), axes[-1:], True, scale)


fft = library_op(
    "fft", "x", "axes: Axes, inverse, scale", COMPLEXES, function=_fft, infer=_infer_fft, linear=True
)
rfft = library_op(
    "rfft",
    "x",
    "axes: Axes, scale",
    (float32, float64),
    function=_rfft,
    infer=_infer_rfft,
    precision=FLOAT32,
    linear=True,
)
irfft = library_op(
    "irfft", "x", "axes: Axes, size, scale", COMPLEXES, function=_irfft, infer=_infer_irfft, linear=True
)
