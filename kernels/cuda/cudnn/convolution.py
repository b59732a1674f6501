"""Convolution and its transpose by cuDNN, which calls the transpose the gradient of the image."""

import math
from functools import partial
from typing import Any, NamedTuple

from dygrad.kernels.core import flags
from dygrad.kernels.core.dtype import DType, float32
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.cudnn.layouts import fits, image_strides, laid_out
from dygrad.kernels.cuda.cudnn.routes import HALVES, Launch, Library, Sampler, execute, own_kernel, route
from dygrad.kernels.cuda.elementwise.elementwise import copy
from dygrad.kernels.cuda.libraries.cudnn import Graph, frontend
from dygrad.kernels.cuda.runtime.backend import backend_of, scratch
from dygrad.kernels.cuda.runtime.layouts import SHORT_LIMIT
from dygrad.kernels.dispatch.fusion.scheduler import restrided
from dygrad.kernels.ops._axes import Shape

DTYPES = (*HALVES, float32)


class Geometry(NamedTuple):
    """Of the convolution that makes `result` from `image`, whichever of the three is computed."""

    image: Shape
    weight: Shape
    result: Shape
    stride: Shape
    padding: Shape
    dilation: Shape
    groups: int

    def afters(self) -> Shape | None:
        """Padding after each axis that gives the result's size. cuDNN takes none that is negative."""
        rank, found = len(self.stride), []
        sizes = self.image[2:], self.weight[2:], self.result[2:], self.stride, self.dilation
        for size, taps, count, step, apart, before in zip(*sizes, self.padding[:rank]):
            least = (count - 1) * step + (taps - 1) * apart + 1 - size - before
            # Equal padding on both sides has the most engines.
            found.append(before if least <= before < least + step else max(least, 0))
            if before < 0 or found[-1] >= least + step:
                return None
        return tuple(found)

    def small(self) -> "Geometry | None":
        """With the same window and settings, and channels that are as well aligned."""
        sizes = *self.image, *self.weight, *self.result
        if not 0 < min(sizes) <= max(sizes) < SHORT_LIMIT or self.afters() is None:
            return None
        batch, groups = min(self.image[0], 2), min(self.groups, 8)
        inputs, outputs = (min(n, 16 + n % 8) for n in (self.weight[1], self.weight[0] // self.groups))
        image, result = [batch, groups * inputs], [batch, groups * outputs]
        for size, count, step in zip(self.image[2:], self.result[2:], self.stride):
            cut = max(min(count - 5, (size - 1) // step), 0)
            image.append(size - cut * step)
            result.append(count - cut)
        weight = (groups * outputs, inputs, *self.weight[2:])
        return self._replace(image=tuple(image), weight=weight, result=tuple(result), groups=groups)


def geometry(image: Tensor, weight: Tensor, result: Tensor, *settings: Any) -> Geometry:
    stride, padding, dilation = (tuple(map(int, setting)) for setting in settings[:3])
    return Geometry(image._shape, weight._shape, result._shape, stride, padding, dilation, int(settings[3]))


def uses_tensor_cores(dtype: DType) -> bool:
    """They need channels last. The other engines are at home with channels second."""
    return dtype in HALVES or (dtype is float32 and flags.get("FLAGS_cudnn_allow_tf32"))


def _wire(graph: Any, first: Any, second: Any, method: str, *settings: Shape) -> list[Any]:
    names = "pre_padding", "post_padding", "stride", "dilation"
    return [getattr(graph, method)(first, second, **dict(zip(names, map(list, settings))))]


_GRAPH = Graph(_wire)


def convolve(method: str, out: Tensor, first: Tensor, second: Tensor, found: Geometry) -> bool:
    last, rank = uses_tensor_cores(out.dtype), len(found.stride)
    target = out if fits(out, image_strides(out._shape, last)) else scratch(out, out.dtype, *out._shape)
    operands = [restrided(target, out._shape, image_strides(out._shape, last))]
    operands += [laid_out(x, image_strides(x._shape, last)) for x in (first, second)]
    settings: Any = found.padding[:rank], found.afters(), found.stride, found.dilation
    described = operands
    if rank == 1:  # cuDNN has 2 or 3 axes.
        shapes = [(*x._shape[:2], 1, x._shape[2]) for x in operands]
        described = [restrided(x, shape, image_strides(shape, last)) for x, shape in zip(operands, shapes)]
        settings = [(neutral, *setting) for neutral, setting in zip((0, 0, 1, 1), settings)]
    if not execute(_GRAPH, described[:1], described[1:], method, *settings):
        return False
    if target is not out:
        copy(out, operands[0])
    return True


def _geometry(
    transposed: bool, out: Tensor, x: Tensor, weight: Tensor, _: object, *settings: Any
) -> Geometry:
    return geometry(out, weight, x, *settings) if transposed else geometry(x, weight, out, *settings)


def _example(transposed: bool, sample: Sampler, small: Geometry, has_bias: bool) -> tuple[Any, ...]:
    x, out = (small.result, small.image) if transposed else (small.image, small.result)
    return sample(*x), sample(*small.weight), sample(out[1]) if has_bias else None, *small[3:]


def _kind(transposed: bool, *args: Any) -> tuple[Any, ...] | None:
    small = _geometry(transposed, *args).small()
    return small and (small, args[3] is not None)


def _run(transposed: bool, *args: Any) -> bool:
    out, x, weight, bias = args[:4]
    if not convolve(
        "conv_dgrad" if transposed else "conv_fprop", out, x, weight, _geometry(transposed, *args)
    ):
        return False
    if bias is not None:
        ones = (1,) * (out.ndim - 2)
        own_kernel("add", out.dtype)(out, out, restrided(bias, bias._shape + ones, bias._strides + ones))
    return True


def _front(launch: Launch, out: Tensor, *args: Any) -> None:
    shape = out._shape
    if math.prod(shape) and uses_tensor_cores(out.dtype) and frontend() is not None:
        result = restrided(out, shape, image_strides(shape, True))
        launch(result, *args)
        backend_of(out).hand_over(out, result)
    else:
        launch(out, *args)


for _op, _transposed in (("conv", False), ("conv_transpose", True)):
    _parts: Any = [partial(part, _transposed) for part in (_kind, _example, _run)]
    route(_op, Library(DTYPES, *_parts), _front)
