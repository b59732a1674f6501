"""Elementwise ops, reductions and products."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import dygrad
from dygrad._binding.operands import in_dtype
from dygrad._capture.known import Known, arithmetic, as_tensor, moving
from dygrad._capture.table import Number, Numbers, Unconverted
from dygrad._paddle_programs.ops.table import SIZE_RULES, maps, same, scalar
from dygrad.kernels.core.dtype import DType, bool_, int64
from dygrad.kernels.core.tensor import Tensor

same(
    dygrad,
    """abs acos acosh asin asinh atan atanh ceil cos cosh digamma erf erfinv exp expm1 floor isfinite isinf
    isnan lgamma log log10 log1p log2 reciprocal round rsqrt sign sin sinh sqrt square stanh tan trunc
    bitwise_not logical_not conj real imag angle as_real as_complex complex atan2 heaviside copysign
    bitwise_and bitwise_or bitwise_xor logical_and logical_or logical_xor add_n where lerp masked_fill
    addmm baddbmm bmm cross dot kron mv inverse trace mean_all:mean""",
)
_BINARY: dict[str, Callable[..., Tensor]] = {
    name: getattr(dygrad, name.removeprefix("elementwise_"))
    for name in """add subtract multiply divide floor_divide remainder elementwise_pow maximum minimum
    fmax fmin equal not_equal less_than less_equal greater_than greater_equal""".split()  # noqa: SIM905
}
_BINARY["elementwise_div"] = lambda x, y: dygrad.divide(
    x, y, rounding_mode="trunc" if x.dtype.is_integer else None
)
SIZE_RULES.update(
    add=arithmetic(operator.add),
    subtract=arithmetic(operator.sub),
    multiply=arithmetic(operator.mul),
    floor_divide=arithmetic(operator.floordiv),
    remainder=arithmetic(operator.mod),
    cast=moving(slice(1)),
)


def _binary(function: Callable[..., Tensor], x: Tensor, y: Tensor, *, axis: int = -1) -> Tensor:
    """The operand with fewer axes lines up with the other from `axis` on."""
    if axis != -1:
        rank = max(x.ndim, y.ndim)
        x, y = (
            z[(..., *[None] * (rank - axis - z.ndim))] if 0 < z.ndim < rank - axis < 64 else z for z in (x, y)
        )
    return function(x, y)


def _reduction(
    function: Callable[..., Tensor],
    x: Tensor,
    axis: Numbers | None = None,
    *,
    keepdim: bool = False,
    reduce_all: bool = False,
    dtype: DType | None = None,
) -> Tensor:
    axes = None if reduce_all or axis == [] else axis
    result = function(x if dtype is None else in_dtype(x, dtype), axis=axes, keepdim=keepdim)
    return result if dtype is None else in_dtype(result, dtype)


def _position(
    function: Callable[..., Tensor],
    x: Tensor,
    axis: Number,
    *,
    keepdims: bool = False,
    flatten: bool = False,
    dtype: DType | None = None,
) -> Tensor:
    return function(x, None if flatten else axis, keepdims, dtype or int64)


for _name, _function in _BINARY.items():
    maps(_name)(partial(_binary, _function))
for _name in ("sum", "mean", "max", "min", "prod", "amax", "amin", "all", "any", "logsumexp"):
    maps(_name)(partial(_reduction, getattr(dygrad, _name)))
for _name in ("argmax", "argmin"):
    maps(_name)(partial(_position, getattr(dygrad, _name)))


@maps("scale")
def scaled(x: Unconverted, scale: Unconverted = 1, *, bias: float = 0, bias_after_scale: bool = True) -> Any:
    factor = scalar(scale)
    if isinstance(factor, Tensor):
        factor = in_dtype(factor, x.dtype).reshape([])
    elif x.dtype.is_integer:
        factor = int(factor) if type(factor) is float else factor
    bias = int(bias) if x.dtype.is_integer else bias

    def apply(y: Any) -> Any:
        y = y + bias if bias and not bias_after_scale else y
        y = y if type(factor) in (int, float) and factor == 1 else y * factor
        return y + bias if bias and bias_after_scale else y

    if type(x) is Known and x.dtype.is_integer and type(factor) is int and not x.is_constant:
        return Known(x.shape, x.dtype, [*map(apply, x.items())])
    return apply(as_tensor(x))


@maps("increment")
def increment(x: Unconverted, *, value: float = 1) -> Any:
    return scaled(x, bias=value)


@maps("cast")
def cast(x: Tensor, *, dtype: DType) -> Tensor:
    return in_dtype(x, dtype)


@maps("pow")
def power(x: Tensor, y: Unconverted) -> Tensor:
    return in_dtype(dygrad.pow(x, scalar(y)), x.dtype)


@maps("clip")
def clip(x: Tensor, min: Unconverted, max: Unconverted) -> Tensor:
    return in_dtype(dygrad.clip(x, scalar(min), scalar(max)), x.dtype)


@maps("logit")
def logit(x: Tensor, *, eps: float = 0) -> Tensor:
    return dygrad.logit(x, eps or None)


def _scan(
    function: Callable[..., Tensor], x: Tensor, axis: int, exclusive: bool, reverse: bool, first: int
) -> Tensor:
    x = x.flip([axis]) if reverse else x
    if exclusive:
        start = dygrad.full_like(dygrad.slice(x, [axis], [0], [1]), first)
        x = dygrad.slice(dygrad.concat([start, x], axis), [axis], [0], [-1])
    result = in_dtype(function(x, axis), int64 if x.dtype is bool_ else x.dtype)
    return result.flip([axis]) if reverse else result


@maps("cumsum")
def cumsum(
    x: Tensor, axis: Number = -1, *, flatten: bool = False, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    return _scan(dygrad.cumsum, x.flatten() if flatten else x, 0 if flatten else axis, exclusive, reverse, 0)


@maps("cumprod")
def cumprod(x: Tensor, *, dim: int, exclusive: bool = False, reverse: bool = False) -> Tensor:
    return _scan(dygrad.cumprod, x, dim, exclusive, reverse, 1)


@maps("p_norm")
def p_norm(
    x: Tensor,
    *,
    porder: float = 2,
    axis: int = -1,
    keepdim: bool = False,
    asvector: bool = False,
    epsilon: float = 0,
) -> Tensor:
    """Only Paddle's gradient reads `epsilon`."""
    return dygrad.linalg.vector_norm(x, porder, None if asvector else axis, keepdim)


@maps("frobenius_norm")
def frobenius_norm(x: Tensor, axis: Numbers, *, keep_dim: bool = False, reduce_all: bool = False) -> Tensor:
    return dygrad.linalg.vector_norm(x, 2, None if reduce_all else axis or None, keep_dim)


@maps("matmul")
def matmul(
    x: Tensor, y: Tensor, *, transpose_x: bool = False, transpose_y: bool = False, alpha: float = 1
) -> Tensor:
    product = dygrad.matmul(x, y, transpose_x, transpose_y)
    return product if alpha == 1 else product * alpha


@maps("mul")
def flat_matmul(x: Tensor, y: Tensor, *, x_num_col_dims: int = 1, y_num_col_dims: Literal[1] = 1) -> Tensor:
    return dygrad.matmul(x.flatten(x_num_col_dims), y)


@maps("einsum")
def einsum(operands: list[Tensor], *, equation: str) -> Tensor:
    return dygrad.einsum(equation, *operands)


@maps("topk")
def topk(
    x: Tensor, k: Number, *, axis: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, ...]:
    return tuple(dygrad.topk(x, k, axis, largest, sorted))


@maps("argsort")
def argsort(
    x: Tensor, *, axis: int = -1, descending: bool = False, stable: bool = False
) -> tuple[Tensor, ...]:
    order = dygrad.argsort(x, axis, descending, stable)
    return dygrad.take_along_axis(x, order, axis, False), order
