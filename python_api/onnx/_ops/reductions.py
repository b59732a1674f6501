"""Reductions, running sums, softmax and products of matrices."""

import math
from collections.abc import Callable

import dygrad
from dygrad._binding.arguments import whole_range
from dygrad._binding.operands import in_dtype
from dygrad._capture.known import is_fixed
from dygrad.kernels.core.dtype import DType, int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.ops import linalg, math as ops, reduction, scan, softmax
from dygrad.kernels.ops._axes import flip, merge_axes, reduced_shape, widen
from dygrad.kernels.ops.copy import concat
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.norm import euclidean_norm
from dygrad.kernels.ops.view import reshape
from dygrad.onnx._ops.common import as_floats, at, axes_of, axis_of, counting, filled, require
from dygrad.onnx._ops.shapes import flatten
from dygrad.onnx._ops.table import Number, Numbers, maps

Axes = tuple[int, ...]
Reduce = Callable[[Tensor, Axes, bool], Tensor]


def _exact(x: Tensor) -> Tensor:
    return widen(x) if x.dtype.is_floating_point else in_dtype(x, int64)


def _limit(dtype: DType, sign: int) -> float:
    return sign * math.inf if dtype.is_floating_point else whole_range(dtype)[sign > 0]


def _extreme(op: Reduce, sign: int) -> Reduce:
    def extreme(x: Tensor, axes: Axes, keepdim: bool) -> Tensor:
        if any(is_fixed(x.shape[axis]) and x.shape[axis] == 0 for axis in axes):
            return filled(reduced_shape(tuple(x.shape), axes, keepdim), _limit(x.dtype, -sign), x.dtype)
        return op(x, axes, keepdim)

    return extreme


def _log_sum_exp(x: Tensor, axes: Axes, keepdim: bool) -> Tensor:
    lines, axis = merge_axes(as_floats(x), axes)
    return reshape(softmax.logsumexp(lines, axis, False), reduced_shape(tuple(x.shape), axes, keepdim))


_REDUCTIONS: dict[str, Reduce] = {
    "ReduceSum": reduction.sum,
    "ReduceMean": lambda x, *how: reduction.mean(x if x.dtype.is_floating_point else as_floats(x), *how),
    "ReduceProd": lambda x, *how: reduction.prod(_exact(x), *how),
    "ReduceMax": _extreme(reduction.max, 1),
    "ReduceMin": _extreme(reduction.min, -1),
    "ReduceL1": lambda x, *how: reduction.sum(ops.abs(x), *how),
    "ReduceL2": lambda x, *how: euclidean_norm(as_floats(x), *how),
    "ReduceSumSquare": lambda x, *how: reduction.sum(ops.square(_exact(x)), *how),
    "ReduceLogSum": lambda x, *how: ops.log(reduction.sum(as_floats(x), *how)),
    "ReduceLogSumExp": _log_sum_exp,
}


def _reduction(op: Reduce) -> Callable[..., Tensor]:
    def reduce(
        x: Tensor, axes: Numbers | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        if not axes and noop_with_empty_axes:  # Each element is still squared, or whatever the op does to it.
            return in_dtype(op(at(x, 0, None), (0,), False), x.dtype)
        chosen = sorted(axes_of(axes or range(x.ndim), x.ndim))
        return in_dtype(op(x, tuple(chosen), bool(keepdims)), x.dtype)

    return reduce


for _op_type, _op in _REDUCTIONS.items():
    maps(_op_type)(_reduction(_op))


def _running(op: Op, neutral: int) -> Callable[..., Tensor]:
    def running(x: Tensor, axis: Number, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
        axis, terms = axis_of(axis, x.ndim), _exact(x)
        terms = flip(terms, axis) if reverse else terms
        if exclusive:
            first = filled((*x.shape[:axis], 1, *x.shape[axis + 1 :]), neutral, terms.dtype)
            terms = at(concat(first, terms, axis), axis, slice(-1))
        totals = op(terms, axis)
        return in_dtype(flip(totals, axis) if reverse else totals, x.dtype)

    return running


maps("CumSum")(_running(scan.cumsum, 0))
maps("CumProd")(_running(scan.cumprod, 1))


def _is_first_largest(x: Tensor, axis: int) -> Tensor:
    return reduction.argmax(x, axis, True) == counting(x.shape[axis], x.ndim - axis - 1)


def _log_softmax(x: Tensor, axis: int) -> Tensor:
    """ONNX asks that a result near 0 keeps its digits, which the fused op rounds away."""
    shifted = widen(x) - reduction.max(x, (axis,), True)
    others = reduction.sum(where(_is_first_largest(x, axis), 0, ops.exp(shifted)), (axis,), True)
    return in_dtype(shifted - ops.log1p(others), x.dtype)


def _along_one_axis(op: Callable[[Tensor, int], Tensor]) -> Callable[..., Tensor]:
    def normalized(x: Tensor, *, axis: int | None = None, version: int) -> Tensor:
        axis = axis_of(axis if axis is not None else -1 if version >= 13 else 1, x.ndim)
        if version >= 13 or axis == x.ndim - 1:
            return op(x, axis)
        return reshape(op(flatten(x, axis=axis), 1), tuple(x.shape))

    return normalized


maps("Softmax")(_along_one_axis(softmax.softmax))
maps("LogSoftmax")(_along_one_axis(_log_softmax))
maps("Hardmax")(_along_one_axis(lambda x, axis: in_dtype(_is_first_largest(x, axis), x.dtype)))


@maps("MatMul")
def product(x: Tensor, y: Tensor) -> Tensor:
    return dygrad.matmul(x, y)


@maps("Gemm")
def general_product(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    require(a.ndim > 0 and b.ndim == 2, "A must have an axis, and B must be a matrix")
    if a.ndim == 1:
        return at(general_product(at(a, 0, None), b, c, alpha=alpha, beta=beta, transB=transB), 0, 0)
    addend = None if beta == 0 else c
    return matmul(a, b, addend, bool(transA), bool(transB), alpha, 0.0 if addend is None else beta)


@maps("Einsum")
def einsum(*xs: Tensor, equation: str) -> Tensor:
    return dygrad.einsum(equation, *xs)


@maps("Det")
def determinant(x: Tensor) -> Tensor:
    return in_dtype(linalg.det(widen(x)), x.dtype)
