"""Moves between an image's axes, [batch, channels, ...], and their order in memory."""

from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.elementwise.elementwise import copy
from dygrad.kernels.cuda.libraries.card import address
from dygrad.kernels.cuda.runtime.backend import scratch
from dygrad.kernels.cuda.runtime.layouts import dense_strides
from dygrad.kernels.dispatch.fusion.scheduler import restrided
from dygrad.kernels.ops._axes import Shape


def to_last(axes: Shape) -> Shape:
    return (axes[0], *axes[2:], axes[1])


def to_second(axes: Shape) -> Shape:
    return (axes[0], axes[-1], *axes[1:-1])


def image_strides(shape: Shape, channels_last: bool) -> Shape:
    return to_second(dense_strides(to_last(shape))) if channels_last else dense_strides(shape)


def with_channels_last(x: Tensor) -> Tensor:
    return restrided(x, to_last(x._shape), to_last(x._strides))


def with_channels_second(x: Tensor) -> Tensor:
    return restrided(x, to_second(x._shape), to_second(x._strides))


def as_dense(x: Tensor, shape: Shape) -> Tensor:
    """The memory of a dense tensor, in another shape."""
    return restrided(x, shape, dense_strides(shape))


def is_channels_last(x: Tensor) -> bool:
    """And not also contiguous."""
    return x.ndim > 2 and not x.is_contiguous() and with_channels_last(x).is_contiguous()


def fits(x: Tensor, strides: Shape) -> bool:
    """Whether cuDNN can be told that x has those strides."""
    is_same = all(size == 1 or own == wanted for size, own, wanted in zip(x._shape, x._strides, strides))
    return is_same and address(x) % 16 == 0


def laid_out(x: Tensor, strides: Shape) -> Tensor:
    """x or a copy, with exactly those dense strides: cuDNN reads the format from axes of size 1 too."""
    if fits(x, strides):
        return restrided(x, x._shape, strides)
    out = restrided(scratch(x, x.dtype, x._numel), x._shape, strides)
    copy(out, x)
    return out
