"""Training only. The gradient of a convolution's weight by cuDNN."""

from typing import Any

from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.cudnn.convolution import DTYPES, Geometry, convolve, geometry
from dygrad.kernels.cuda.cudnn.routes import Library, Sampler, route


def _kind(out: Tensor, x: Tensor, g: Tensor, _: object, *settings: Any) -> tuple[Any, ...] | None:
    small = geometry(x, out, g, *settings).small()
    return small and (small,)


def _example(sample: Sampler, small: Geometry) -> tuple[Any, ...]:
    return sample(*small.image), sample(*small.result), small.weight, *small[3:]


def _run(out: Tensor, x: Tensor, g: Tensor, _: object, *settings: Any) -> bool:
    return convolve("conv_wgrad", out, x, g, geometry(x, out, g, *settings))


# The front only lets x and g come as they lie. The gradient is contiguous, like its weight.
route("conv_weight_grad", Library(DTYPES, _kind, _example, _run), lambda launch, *args: launch(*args))
