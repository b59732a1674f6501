"""Batch norm that keeps channels last, with its residual and ReLU. cuDNN computes it for half types."""

import math
from functools import partial
from typing import Any

from dygrad.kernels.core.dtype import float32
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import kernel
from dygrad.kernels.cuda.cudnn import layouts
from dygrad.kernels.cuda.cudnn.routes import HALVES, Launch, Library, Sampler, execute, route
from dygrad.kernels.cuda.elementwise.elementwise import copy
from dygrad.kernels.cuda.libraries.card import address
from dygrad.kernels.cuda.libraries.cudnn import Graph
from dygrad.kernels.cuda.runtime.backend import backend_of, scratch
from dygrad.kernels.cuda.runtime.layouts import dense_strides
from dygrad.kernels.dispatch.fusion.scheduler import restrided
from dygrad.kernels.dispatch.op import OPS

MOST_SHAPES = 128
SMALL = (4, 5, 6, 16)

_RESTATE = [kernel("cudnn/batch_norm.cu", f"restate_variance<{way}>") for way in ("false", "true")]


def restate_variance(out: Tensor, x: Tensor, epsilon: float, from_variance: bool) -> None:
    count = out._numel
    backend_of(out).launch(_RESTATE[from_variance], count, address(out), address(x), count, float(epsilon))


def suits(x: Tensor, axis: int) -> bool:
    """cuDNN's engine takes channels last, in multiples of 8."""
    return x.ndim > 2 and axis % x.ndim == x.ndim - 1 and x._numel > x._shape[-1] and x._shape[-1] % 8 == 0


def as_image(x: Tensor) -> Tensor:
    shape = x._shape[0], x._shape[-1], math.prod(x._shape[1:-1]), 1
    return restrided(layouts.laid_out(x, dense_strides(x._shape)), shape, layouts.image_strides(shape, True))


def per_channel(x: Tensor | None, like: Tensor, if_absent: float = 0.0) -> Tensor:
    count = like._shape[-1]
    if x is None or x.dtype is not float32 or not layouts.fits(x, (1,)):
        given, x = x, scratch(like, float32, count)
        copy(x, if_absent if given is None else given)
    return restrided(x, (1, count, 1, 1), (count, 1, count, count))


def _wire(graph: Any, x: Any, weight: Any, bias: Any, epsilon: Any, residual: Any, relu: bool) -> list[Any]:
    out, mean, inverse, *_ = graph.batchnorm(x, weight, bias, None, None, epsilon, None)
    out = out if residual is None else graph.add(out, residual)
    return [graph.relu(out) if relu else out, mean, inverse]


_GRAPH = Graph(_wire, MOST_SHAPES)


def _kind(relu: bool, *args: Any) -> tuple[Any, ...] | None:
    x, _, _, residual, axis, _ = args[3:]
    # cuDNN adds only before a ReLU.
    return (residual is not None,) if suits(x, axis) and (relu or residual is None) else None


def _example(sample: Sampler, has_residual: bool) -> tuple[Any, ...]:
    weight, bias = (sample(SMALL[-1], dtype=float32) for _ in range(2))
    return sample(*SMALL), weight, bias, sample(*SMALL) if has_residual else None, 3, 0.25


def _run(relu: bool, out: Tensor, mean: Tensor, variance: Tensor, *args: Any) -> bool:
    x, weight, bias, residual, _, epsilon = args
    outputs = as_image(out), per_channel(mean, x), per_channel(variance, x)
    inputs = as_image(x), per_channel(weight, x, 1.0), per_channel(bias, x), float(epsilon)
    if not execute(_GRAPH, outputs, (*inputs, None if residual is None else as_image(residual)), relu):
        return False
    restate_variance(variance, variance, epsilon, False)
    return True


def keep_channels_last(name: str, launch: Launch, *args: Any) -> None:
    """If any image has them there, the kernel gets all with that axis last."""
    op, given = OPS[name], list(args)
    axis_at, outputs = len(op.outputs) + len(op.inputs), len(op.outputs)
    images = [i for i, x in enumerate(args) if isinstance(x, Tensor) and x.ndim > 2]
    rank = args[0].ndim
    if not images or args[axis_at] % rank != 1 or not any(layouts.is_channels_last(args[i]) for i in images):
        launch(*args)
        return
    given[axis_at], shape = rank - 1, layouts.to_last(args[0]._shape)
    for i in images:
        given[i] = layouts.as_dense(args[i], shape) if i < outputs else layouts.with_channels_last(args[i])
    launch(*given)
    for i in images:
        if i < outputs:
            backend_of(args[i]).hand_over(args[i], layouts.with_channels_second(given[i]))


for _op, _relu in (("batch_norm", False), ("batch_norm_relu", True)):
    _library = Library(HALVES, partial(_kind, _relu), _example, partial(_run, _relu))
    route(_op, _library, partial(keep_channels_last, _op))
    route(f"fixed_{_op}", front=partial(keep_channels_last, f"fixed_{_op}"))
