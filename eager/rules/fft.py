"""A transform is linear, so its gradient is its adjoint."""

from dygrad.eager.rule import rule
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.fft import fft, irfft, rfft
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.view import reshape


def _has_mirror(spectrum: Tensor, axis: int, size: int) -> Tensor:
    """Which frequencies of half a spectrum also stand for their negatives."""
    count = spectrum._shape[axis]
    frequency = reshape(arange(count, int64, spectrum._device), (count,) + (1,) * (spectrum.ndim - 1 - axis))
    return (frequency > 0) & (2 * frequency < size)


def _rfft_grad(g: Tensor, x_shape: Shape, axes: Shape, scale: float) -> Tensor:
    size = x_shape[axes[-1]]
    return irfft(where(_has_mirror(g, axes[-1], size), 0.5 * g, g), axes, size, scale)


def _irfft_grad(g: Tensor, axes: Shape, size: int, scale: float) -> Tensor:
    spectrum = rfft(g, axes, scale)
    return where(_has_mirror(spectrum, axes[-1], size), 2 * spectrum, spectrum)


rule(fft, x=lambda g, axes, inverse, scale: fft(g, axes, not inverse, scale), complex=True)
rule(rfft, x=_rfft_grad, complex=True)
rule(irfft, x=_irfft_grad, complex=True)
