"""Launches layer, RMS, group and batch norm."""

import math
from functools import lru_cache, partial
from typing import NamedTuple

from dygrad.kernels.core.dtype import FLOATS, float32, float64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import by_dtype
from dygrad.kernels.cuda.elementwise.elementwise import dense, mixed
from dygrad.kernels.cuda.libraries.card import address
from dygrad.kernels.cuda.norm.lines import channels_of, lines_of
from dygrad.kernels.cuda.runtime.backend import KIND, backend_of, scratch
from dygrad.kernels.cuda.runtime.layouts import divisor, teams_for, words
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.ops._axes import Shape

FILE = "norm/normalization.cu"

_ROWS = by_dtype(FILE, "normalize_rows<{}>", FLOATS)
_CHANNELS = by_dtype(FILE, "normalize_channels<{}>", FLOATS)
_PART_MOMENTS = by_dtype(FILE, "part_moments<{}>", FLOATS)
_CHANNEL_MOMENTS = by_dtype(FILE, "channel_moments<{}>", (float32, float64))


class Grouping(NamedTuple):
    """A tensor as [instances, groups, channels of a group, inner]."""

    instances: int
    groups: int
    channels: int
    inner: int

    @classmethod
    def of_layer(cls, shape: Shape, axis: int) -> "Grouping":
        return cls(math.prod(shape[:axis]), 1, math.prod(shape[axis:]), 1)

    @classmethod
    def of_groups(cls, shape: Shape, groups: int) -> "Grouping":
        return cls(shape[0], int(groups), shape[1] // int(groups), math.prod(shape[2:]))


@lru_cache(maxsize=4096)
def plan_rows(instances: int, groups: int, channels: int, inner: int) -> tuple[int, bytes]:
    """The number of threads, and the Groups of normalization.cuh."""
    threads, rows, _ = lines_of((instances * groups, channels * inner), 1)
    return threads, rows + words(channels) + divisor(groups) + divisor(inner)


def _normalize_rows(
    out: Tensor,
    inverse_rms: Tensor | None,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    grouping: Grouping,
    epsilon: float,
) -> None:
    """Rows are centered unless `inverse_rms` is asked for."""
    centers = inverse_rms is None
    if centers and not out._numel:
        return
    x, dtype = dense(x), x.dtype
    outputs = address(out), 0 if inverse_rms is None else address(inverse_rms)
    inputs = address(x), mixed(weight, dtype), mixed(bias, dtype)
    backend_of(x).launch(_ROWS[dtype], *plan_rows(*grouping), *outputs, *inputs, float(epsilon), int(centers))


def _layer_norm(
    out: Tensor, x: Tensor, weight: Tensor | None, bias: Tensor | None, axis: int, epsilon: float
) -> None:
    _normalize_rows(out, None, x, weight, bias, Grouping.of_layer(x._shape, axis), epsilon)


def _rms_norm(
    out: Tensor, inverse_rms: Tensor, x: Tensor, weight: Tensor | None, axis: int, epsilon: float
) -> None:
    _normalize_rows(out, inverse_rms, x, weight, None, Grouping.of_layer(x._shape, axis), epsilon)


def _group_norm(
    out: Tensor, x: Tensor, weight: Tensor | None, bias: Tensor | None, groups: int, epsilon: float
) -> None:
    _normalize_rows(out, None, x, weight, bias, Grouping.of_groups(x._shape, groups), epsilon)


def _fixed_batch_norm(
    out: Tensor,
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    axis: int,
    epsilon: float,
    relu: bool,
    rest: Tensor | None = None,
) -> None:
    if not out._numel:
        return
    x, residual = dense(x), None if residual is None else dense(residual)
    threads, channels, _ = channels_of(x._shape, int(axis))
    operands = [mixed(operand, x.dtype) for operand in (mean, rest, variance, weight, bias, residual)]
    backend_of(x).launch(
        _CHANNELS[x.dtype], threads, channels, address(out), address(x), *operands, float(epsilon), int(relu)
    )


def _batch_norm(
    out: Tensor,
    mean: Tensor,
    variance: Tensor,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    axis: int,
    epsilon: float,
    relu: bool,
) -> None:
    launch, x, count, wide = backend_of(x).launch, dense(x), mean._numel, mean.dtype
    threads, channels, parts = channels_of(x._shape, int(axis))
    moments, rest, teams = scratch(x, wide, parts, count, 3), scratch(x, wide, count), teams_for(parts, count)
    launch(_PART_MOMENTS[x.dtype], threads, channels, address(moments), address(x))
    operands = map(address, (mean, rest, variance, moments))
    launch(_CHANNEL_MOMENTS[wide], teams.threads(count), channels, words(*teams), *operands)
    _fixed_batch_norm(out, x, mean, variance, weight, bias, residual, axis, epsilon, relu, rest)


OPS["layer_norm"].register(KIND, FLOATS, _layer_norm)
OPS["rms_norm"].register(KIND, FLOATS, _rms_norm)
OPS["group_norm"].register(KIND, FLOATS, _group_norm)
for _suffix, _relu in (("", False), ("_relu", True)):
    OPS["batch_norm" + _suffix].register(KIND, FLOATS, partial(_batch_norm, relu=_relu))
    OPS["fixed_batch_norm" + _suffix].register(KIND, FLOATS, partial(_fixed_batch_norm, relu=_relu))
