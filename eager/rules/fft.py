"""A transform is linear, so its gradient is its adjoint."""

from dygrad.eager.rule import rule
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.write import assign
from dygrad.kernels.ops._axes import Shape, along
from dygrad.kernels.ops.copy import clone
from dygrad.kernels.ops.fft import fft, irfft, rfft


def _with_ends_scaled(spectrum: Tensor, axis: int, size: int, factor: float) -> Tensor:
    """In place. All frequencies of half a spectrum but 0 and size / 2 also stand for their negatives."""
    ends = along(spectrum, axis, 0, None, (size + 1) // 2)
    assign(ends, factor * ends)
    return spectrum


def _rfft_grad(g: Tensor, x_shape: Shape, axes: Shape, scale: float) -> Tensor:
    size = x_shape[axes[-1]]
    return irfft(_with_ends_scaled(clone(g), axes[-1], size, 2), axes, size, 0.5 * scale)


def _irfft_grad(g: Tensor, axes: Shape, size: int, scale: float) -> Tensor:
    return _with_ends_scaled(rfft(g, axes, 2 * scale), axes[-1], size, 0.5)


rule(fft, x=lambda g, axes, inverse, scale: fft(g, axes, not inverse, scale), complex=True)
rule(rfft, x=_rfft_grad, complex=True)
rule(irfft, x=_irfft_grad, complex=True)
