"""Fourier transforms. ONNX keeps the real and the imaginary part along the last axis."""

from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import fft
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops.complex import as_complex, as_real
from dygrad.kernels.ops.copy import concat
from dygrad.kernels.ops.index import take
from dygrad.onnx._ops.common import at, axis_of, counting, require
from dygrad.onnx._ops.shapes import pad
from dygrad.onnx._ops.table import Number, maps


def _conjugate(parts: Tensor) -> Tensor:
    return parts * (1 - 2 * counting(2, 0, parts.dtype))


@maps("DFT")
def transform(
    x: Tensor,
    length: Number = None,
    axis: Number = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
    version: int,
) -> Tensor:
    axis = axis_of(axis if axis is not None else -2 if version >= 20 else 1, x.ndim)
    require(
        axis < x.ndim - 1 and x.shape[-1] in (1, 2), "the last axis must hold the 1 or 2 parts of a number"
    )
    to_real, size = inverse and onesided, x.shape[axis]
    if length is None:
        length = 2 * (size - 1) if to_real else size
    parts = pad(widen(x), [0, (length // 2 + 1 if to_real else length) - size], None, [axis])
    scale, last = 1 / length if inverse else 1.0, x.ndim - 1
    require(not onesided or x.shape[-1] == 1 + bool(inverse), "a one-sided spectrum is that of a real signal")
    if to_real:
        out = at(fft.irfft(as_complex(parts), (axis,), length, scale), last, None)
    elif x.shape[-1] == 2:
        out = as_real(fft.fft(as_complex(parts), (axis,), bool(inverse), scale))
    else:
        out = as_real(fft.rfft(at(parts, last, 0), (axis,), scale))
        if not onesided:
            out = concat(out, _conjugate(at(out, axis, slice((length - 1) // 2, 0, -1))), axis)
            out = _conjugate(out) if inverse else out
    return in_dtype(out, x.dtype)


@maps("STFT")
def short_time_transform(
    signal: Tensor, step: Number, window: Tensor | None = None, length: Number = None, *, onesided: int = 1
) -> Tensor:
    signal = at(signal, 2, None) if signal.ndim == 2 else signal
    require(signal.ndim == 3 and step > 0, "the signal must have 3 axes, and frame_step must be positive")
    if length is None:
        length = signal.shape[1] if window is None else window.shape[0]
    frames = take(signal, counting((signal.shape[1] - length) // step + 1, 1) * step + counting(length), 1)
    if window is not None:
        frames = frames * at(window, 1, None)
    return transform(frames, None, 2, onesided=onesided, version=20)
