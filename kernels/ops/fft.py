"""Discrete Fourier transforms with no normalisation but `scale`. The last of `axes` is the one halved."""

import math
from functools import lru_cache
from operator import index
from types import ModuleType
from typing import Any

import numpy as np

from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.dtype import COMPLEXES, DType, float32, float64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import Function
from dygrad.kernels.dispatch.interop import from_numpy, unfilled
from dygrad.kernels.dispatch.library import KERNELS, library_op, require_real
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.dispatch.precision import FLOAT32
from dygrad.kernels.ops._axes import Shape, Spec
from dygrad.kernels.ops._batches import fill_in_pieces
from dygrad.kernels.ops._unlisted import routine
from dygrad.kernels.ops.complex import Array, complex_dtype, real_dtype

_LONGEST = 1 << 15  # of the lines that the C kernel takes, since it holds a vector of them at once
_LONGEST_ALONE = 1 << 11  # if fewer than `_FEW_LINES` fill its lanes
_FEW_LINES = 4
_SMOOTH = math.factorial(61)  # The kernel has a radix for each of its prime factors.
_along_axis = routine("fft_lines", float32)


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
    return x._shape, complex_dtype(x.dtype)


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
    x = x.astype(xp.result_type(x.dtype, xp.complex64), copy=False)
    return _run(xp.fft.ifftn if inverse else xp.fft.fftn, x, sizes, axes, inverse, scale)


def _rfft(xp: ModuleType, x: Array, axes: Shape, scale: float) -> Array:
    return _run(xp.fft.rfftn, x, tuple(x.shape[axis] for axis in axes), axes, False, scale)


def _irfft(xp: ModuleType, x: Array, axes: Shape, size: int, scale: float) -> Array:
    # In two steps, because cuFFT leaves the result open for several axes whose data is not Hermitian.
    if len(axes) > 1:
        count = math.prod(x.shape[axis] for axis in axes[:-1])
        x, scale = _fft(xp, x, axes[:-1], True, 1 / count), scale * count
    return _run(xp.fft.irfftn, x, (size,), axes[-1:], True, scale)


def _on_threads(function: Function, outputs: list[Array], x: Array, axes: Shape, *others: Any) -> None:
    rank = min(axes)
    fill_in_pieces(
        lambda xp, piece: function(xp, piece, tuple(axis - x.ndim for axis in axes), *others),
        outputs,
        (x,),
        rank,
        16384 // math.prod(x.shape[rank:]) + 1,
    )


@lru_cache(32)
def _roots(size: int, dtype: DType) -> Tensor:
    """exp(-2 pi i k / size), from angles of at most an eighth of a turn, so that the symmetries are exact."""
    quarters = 4 * np.arange(size)
    whole = np.rint(quarters / size).astype(np.int64)
    rest = np.exp(-0.5j * np.pi * ((quarters - whole * size) / size))
    return from_numpy((rest * np.array([1, -1j, -1, 1j])[whole % 4]).astype(dtype.numpy), None, CPU)


@lru_cache(256)
def _suits_kernel(size: int, count: int) -> bool:
    """`count` is the number of points in all lines together."""
    return size <= (_LONGEST_ALONE if count < _FEW_LINES * size else _LONGEST) and pow(_SMOOTH, 15, size) == 0


def _transform(name: str, attrs: str, dtypes: tuple[DType, ...], function: Function, infer: Function) -> Op:
    """On the CPU, the C kernel runs along one axis after another, and NumPy takes what does not suit it."""
    op = library_op(
        name,
        "x",
        attrs,
        dtypes,
        function=function,
        on_host=_on_threads,
        infer=infer,
        precision=FLOAT32,
        linear=True,
    )
    to_real = name == "irfft"

    def kernel(out: Tensor, x: Tensor, axes: Shape, *others: Any) -> None:
        signal, dtype = out if to_real else x, complex_dtype(x.dtype)
        sizes, count = signal._shape, signal._numel
        for axis in axes:
            if not _suits_kernel(sizes[axis], count):
                KERNELS[op](out, x, axes, *others)
                return
        inverse, last = to_real or (name == "fft" and bool(others[0])), axes[-1]
        if not to_real:
            _along_axis(out, x, _roots(sizes[last], dtype), last, inverse, others[-1])
            x = out
        between = unfilled(x._shape, dtype) if to_real and len(axes) > 1 else out
        for axis in axes[:-1]:
            _along_axis(between, x, _roots(sizes[axis], dtype), axis, inverse, 1.0)
            x = between
        if to_real:
            _along_axis(out, x, _roots(sizes[last], dtype), last, inverse, others[-1])

    op.register("cpu", dtypes, kernel)
    return op


fft = _transform("fft", "axes: Axes, inverse, scale", (float32, float64, *COMPLEXES), _fft, _infer_fft)
rfft = _transform("rfft", "axes: Axes, scale", (float32, float64), _rfft, _infer_rfft)
irfft = _transform("irfft", "axes: Axes, size, scale", COMPLEXES, _irfft, _infer_irfft)
