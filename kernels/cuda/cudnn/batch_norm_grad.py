"""Training only. The gradient of batch norm by cuDNN."""

from functools import partial
from typing import Any

from dygrad.kernels.core.dtype import float32
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.cudnn import batch_norm as forward
from dygrad.kernels.cuda.cudnn.batch_norm import as_image, per_channel
from dygrad.kernels.cuda.cudnn.routes import HALVES, Library, Sampler, execute, own_kernel, route
from dygrad.kernels.cuda.libraries.cudnn import Graph
from dygrad.kernels.cuda.runtime.backend import scratch
from dygrad.kernels.ops.batch_norm import batch_norm_relu

_GRAPH = Graph(lambda graph, *inputs: graph.batchnorm_backward(*inputs), forward.MOST_SHAPES)


def _kind(*args: Any) -> tuple[Any, ...] | None:
    _, x, _, _, _, rectified, axis, _, fixed = args[4:]
    return (rectified is not None,) if forward.suits(x, axis) and not fixed else None


def _example(sample: Sampler, is_rectified: bool) -> tuple[Any, ...]:
    x, weight = sample(*forward.SMALL), sample(forward.SMALL[-1], dtype=float32)
    out, mean, variance = batch_norm_relu(x, weight, None, None, 3, 0.25)
    return sample(*x._shape), x, mean, variance, weight, out if is_rectified else None, 3, 0.25, False


def _run(x_grad: Tensor, weight_grad: Tensor, bias_grad: Tensor, passed: Tensor, *args: Any) -> bool:
    g, x, mean, variance, weight, rectified, _, epsilon, _ = args
    if rectified is not None:  # cuDNN would fuse this only from a mask of bits, which the op does not save.
        own_kernel("relu_grad", g.dtype)(passed, g, rectified)
        g = passed
    inverse = scratch(x, float32, variance._numel)
    forward.restate_variance(inverse, per_channel(variance, x), epsilon, True)
    outputs = as_image(x_grad), per_channel(weight_grad, x), per_channel(bias_grad, x)
    statistics = per_channel(weight, x, 1.0), per_channel(mean, x), per_channel(inverse, x)
    return execute(_GRAPH, outputs, (as_image(g), as_image(x), *statistics))


route(
    "batch_norm_grad",
    Library(HALVES, _kind, _example, _run),
    partial(forward.keep_channels_last, "batch_norm_grad"),
)
