"""softmax and its logarithms, along one axis. An entry of -inf is masked."""

import math
from functools import partial

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.core.layout import parse_axis
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.dispatch.precision import FLOAT32_AT_O1
from dygrad.kernels.ops._axes import Spec, infer_along, reduced_shape
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import exp, log
from dygrad.kernels.ops.reduction import max, sum
from dygrad.kernels.ops.view import reshape


def _without_axis(x: Tensor, axis: int, keepdim: bool) -> Spec:
    return reduced_shape(x._shape, (parse_axis(axis, x.ndim, "logsumexp"),), keepdim), x.dtype


def _largest(x: Tensor, axis: int) -> Tensor:
    """The shift that keeps exp in range. An empty axis has no maximum, and any shift will do."""
    return (max if x._numel else sum)(x, axis, True)


def _softmax(x: Tensor, axis: int) -> Tensor:
    terms = exp(x - _largest(x, axis))
    return terms / sum(terms, axis, True)


def _log_softmax(x: Tensor, axis: int) -> Tensor:
    shifted = x - _largest(x, axis)
    return shifted - log(sum(exp(shifted), axis, True))


def _logsumexp(x: Tensor, axis: int, keepdim: bool) -> Tensor:
    largest = _largest(x, axis)
    shift = where(abs(largest) == math.inf, 0.0, largest)
    return reshape(shift + log(sum(exp(x - shift), axis, True)), _without_axis(x, axis, keepdim)[0])


softmax = general(
    "softmax",
    "x",
    "axis: Axis",
    FLOATS,
    infer=partial(infer_along, "softmax"),
    composite=_softmax,
    precision=FLOAT32_AT_O1,
)
log_softmax = general(
    "log_softmax",
    "x",
    "axis: Axis",
    FLOATS,
    infer=partial(infer_along, "log_softmax"),
    composite=_log_softmax,
    precision=FLOAT32_AT_O1,
)
logsumexp = general(
    "logsumexp",
    "x",
    "axis: Axis, keepdim",
    FLOATS,
    infer=_without_axis,
    composite=_logsumexp,
    precision=FLOAT32_AT_O1,
)
