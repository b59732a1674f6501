"""Discrete Fourier transforms, with gradients of every order.

`n`, or `s` for several axes, is the length of the signal: the input is cut or padded with zeros to fit.
`norm` says which direction divides by that length: "backward", "forward", or "ortho" for its root in both.
A real signal has a Hermitian spectrum, of which the r and h forms keep half of the last axis transformed.
"""

import math

from dygrad._binding import lazy as _lazy
from dygrad._binding.api import api
from dygrad._binding.arguments import Integers, dtype_or_default, existing_axis, leaf, on_axis
from dygrad._binding.numbers import choice, integer, real
from dygrad._binding.operands import floating, in_dtype
from dygrad.kernels.core.device import as_device
from dygrad.kernels.core.dtype import DTypeLike, float64, int64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import parse_axes, parse_ints
from dygrad.kernels.core.place import PlaceLike
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops import fft as ops
from dygrad.kernels.ops._axes import Shape, along, widen
from dygrad.kernels.ops.complex import complex_dtype, conj
from dygrad.kernels.ops.copy import cast, clone, embed
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.logic import where
from dygrad.tensor.repetition import roll

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "hfft2", "hfftn", "ifft", "ifft2", "ifftn",
    "ifftshift", "ihfft", "ihfft2", "ihfftn", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq",
    "rfftn",
]  # fmt: skip

_Ints = Integers | None


def _axes_and_lengths(op: str, x: Tensor, s: _Ints, axes: _Ints, is_half: bool) -> tuple[Shape, Shape]:
    lengths = None if s is None else parse_ints(s, op, "the length")
    if axes is None:
        axes = tuple(range(-(x.ndim if lengths is None else len(lengths)), 0))
    axes = tuple([existing_axis(x, axis, op) for axis in parse_ints(axes, op, "axes")])
    if not axes or len(set(axes)) < len(axes) or (op.endswith("2") and len(axes) != 2):
        expected = "two" if op.endswith("2") else "one or more"
        raise InvalidArgumentError(
            f"{op}: axes must be {expected} distinct axes of {x.shape}, but they are {list(axes)}."
        )
    if lengths is None:
        *others, last = [x._shape[axis] for axis in axes]
        lengths = (*others, 2 * (last - 1) if is_half else last)
    if len(lengths) != len(axes) or min(lengths) < 1:
        raise InvalidArgumentError(
            f"{op}: each of the axes {list(axes)} needs a positive length, but got {list(lengths)}."
        )
    return axes, lengths


def _fitted(x: Tensor, axes: Shape, sizes: Shape) -> Tensor:
    for axis, size in zip(axes, sizes, strict=True):
        if size < x._shape[axis]:
            x = along(x, axis, 0, size)
        elif size > x._shape[axis]:
            x = embed(x, ops.resized(x._shape, axis, size), on_axis(axis, slice(x._shape[axis])))
    return x


def _transform(op: str, x: Tensor, s: _Ints, axes: _Ints, norm: str) -> Tensor:
    """Any of the transforms, told apart by the letters before "fft" in its name."""
    x, kind = widen(floating(x, op)), op.partition("fft")[0]
    is_inverse, to_real, from_real = kind.startswith("i"), kind in ("ir", "h"), kind in ("r", "ih")
    choice(norm, op, "norm", "backward", "forward", "ortho")
    axes, lengths = _axes_and_lengths(op, x, s, axes, to_real)
    scale = math.prod(lengths) ** (-0.5 if norm == "ortho" else -float(is_inverse == (norm == "backward")))
    if s is not None:
        x = _fitted(x, axes, (*lengths[:-1], lengths[-1] // 2 + 1) if to_real else lengths)
    if from_real:
        if x.dtype.is_complex:
            raise InvalidTypeError(f"{op}: x must be real, but it is {x.dtype.name}.")
        spectrum = ops.rfft(x, axes, scale)
        return conj(spectrum) if is_inverse else spectrum
    if to_real:
        x = in_dtype(x, complex_dtype(x.dtype))
        return ops.irfft(x if is_inverse else conj(x), axes, lengths[-1], scale)
    return ops.fft(x, axes, is_inverse, scale)


@api
def fft(
    x: Tensor, n: int | None = None, axis: int = -1, norm: str = "backward", name: str | None = None
) -> Tensor:
    """The spectrum, along one axis."""
    return _transform("fft", x, None if n is None else [n], [axis], norm)


@api
def fft2(
    x: Tensor, s: _Ints = None, axes: _Ints = (-2, -1), norm: str = "backward", name: str | None = None
) -> Tensor:
    """`fft` over two axes."""
    return _transform("fft2", x, s, axes, norm)


@api
def fftn(
    x: Tensor, s: _Ints = None, axes: _Ints = None, norm: str = "backward", name: str | None = None
) -> Tensor:
    """`fft` over `axes`: by default the last `len(s)`, or all."""
    return _transform("fftn", x, s, axes, norm)


@api
def ifft(
    x: Tensor, n: int | None = None, axis: int = -1, norm: str = "backward", name: str | None = None
) -> Tensor:
    """The signal with this spectrum, along one axis."""
    return _transform("ifft", x, None if n is None else [n], [axis], norm)


@api
def ifft2(
    x: Tensor, s: _Ints = None, axes: _Ints = (-2, -1), norm: str = "backward", name: str | None = None
) -> Tensor:
    """`ifft` over two axes."""
    return _transform("ifft2", x, s, axes, norm)


@api
def ifftn(
    x: Tensor, s: _Ints = None, axes: _Ints = None, norm: str = "backward", name: str | None = None
) -> Tensor:
    """`ifft` over `axes`: by default the last `len(s)`, or all."""
    return _transform("ifftn", x, s, axes, norm)


@api
def rfft(
    x: Tensor, n: int | None = None, axis: int = -1, norm: str = "backward", name: str | None = None
) -> Tensor:
    """Half the spectrum of a real signal, along one axis."""
    return _transform("rfft", x, None if n is None else [n], [axis], norm)


@api
def rfft2(
    x: Tensor, s: _Ints = None, axes: _Ints = (-2, -1), norm: str = "backward", name: str | None = None
) -> Tensor:
    """`rfft` over two axes."""
    return _transform("rfft2", x, s, axes, norm)


@api
def rfftn(
    x: Tensor, s: _Ints = None, axes: _Ints = None, norm: str = "backward", name: str | None = None
) -> Tensor:
    """`rfft` over `axes`: by default the last `len(s)`, or all."""
    return _transform("rfftn", x, s, axes, norm)


@api
def irfft(
    x: Tensor, n: int | None = None, axis: int = -1, norm: str = "backward", name: str | None = None
) -> Tensor:
    """The real signal with this half spectrum, along one axis."""
    return _transform("irfft", x, None if n is None else [n], [axis], norm)


@api
def irfft2(
    x: Tensor, s: _Ints = None, axes: _Ints = (-2, -1), norm: str = "backward", name: str | None = None
) -> Tensor:
    """`irfft` over two axes."""
    return _transform("irfft2", x, s, axes, norm)


@api
def irfftn(
    x: Tensor, s: _Ints = None, axes: _Ints = None, norm: str = "backward", name: str | None = None
) -> Tensor:
    """`irfft` over `axes`: by default the last `len(s)`, or all."""
    return _transform("irfftn", x, s, axes, norm)


@api
def hfft(
    x: Tensor, n: int | None = None, axis: int = -1, norm: str = "backward", name: str | None = None
) -> Tensor:
    """The real spectrum of half a Hermitian signal, along one axis."""
    return _transform("hfft", x, None if n is None else [n], [axis], norm)


@api
def hfft2(
    x: Tensor, s: _Ints = None, axes: _Ints = (-2, -1), norm: str = "backward", name: str | None = None
) -> Tensor:
    """`hfft` over two axes."""
    return _transform("hfft2", x, s, axes, norm)


@api
def hfftn(
    x: Tensor, s: _Ints = None, axes: _Ints = None, norm: str = "backward", name: str | None = None
) -> Tensor:
    """`hfft` over `axes`: by default the last `len(s)`, or all."""
    return _transform("hfftn", x, s, axes, norm)


@api
def ihfft(
    x: Tensor, n: int | None = None, axis: int = -1, norm: str = "backward", name: str | None = None
) -> Tensor:
    """Half the Hermitian signal with this real spectrum, along one axis."""
    return _transform("ihfft", x, None if n is None else [n], [axis], norm)


@api
def ihfft2(
    x: Tensor, s: _Ints = None, axes: _Ints = (-2, -1), norm: str = "backward", name: str | None = None
) -> Tensor:
    """`ihfft` over two axes."""
    return _transform("ihfft2", x, s, axes, norm)


@api
def ihfftn(
    x: Tensor, s: _Ints = None, axes: _Ints = None, norm: str = "backward", name: str | None = None
) -> Tensor:
    """`ihfft` over `axes`: by default the last `len(s)`, or all."""
    return _transform("ihfftn", x, s, axes, norm)


def _frequencies(op: str, n: int, d: float, dtype: object, device: object, is_half: bool) -> Tensor:
    count, spacing, dtype = integer(n, op, "n", 1), real(d, op, "d"), dtype_or_default(dtype)
    if spacing == 0 or not dtype.is_floating_point:
        raise InvalidArgumentError(
            f"{op}: d must not be 0 and dtype must be floating, not {d} and {dtype.name}."
        )
    cycles = arange(count // 2 + 1 if is_half else count, int64, as_device(device))
    if not is_half:
        cycles = where(2 * cycles < count, cycles, cycles - count)
    return cast(cast(cycles, float64) / (count * spacing), dtype)


@api
def fftfreq(
    n: int,
    d: float = 1.0,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """The frequency of each element of `fft`, for n samples that are d apart."""
    return leaf(_frequencies("fftfreq", n, d, dtype, device, is_half=False), requires_grad)


@api
def rfftfreq(
    n: int,
    d: float = 1.0,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """The frequency of each element of `rfft`, for n samples that are d apart."""
    return leaf(_frequencies("rfftfreq", n, d, dtype, device, is_half=True), requires_grad)


def _shifted(op: str, x: Tensor, axes: _Ints, direction: int) -> Tensor:
    listed = parse_axes(axes, require_tensor(x, op, "x").ndim, op)
    return roll(x, [direction * (x._shape[axis] // 2) for axis in listed], listed) if listed else clone(x)


@api
def fftshift(x: Tensor, axes: _Ints = None, name: str | None = None) -> Tensor:
    """A spectrum with its zero frequency moved to the centre of `axes`, by default all."""
    return _shifted("fftshift", x, axes, 1)


@api
def ifftshift(x: Tensor, axes: _Ints = None, name: str | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted("ifftshift", x, axes, -1)


_lazy.finish_module(__name__)
