"""Functions of the stored values, and arithmetic on two sparse tensors."""

import math
import operator
from collections.abc import Callable
from numbers import Number

from dygrad import tensor as dense
from dygrad._binding.api import api
from dygrad._binding.operands import number
from dygrad.kernels.core.dtype import DTypeLike, int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.copy import concat
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.view import reshape
from dygrad.sparse._pattern import Pattern, unravel
from dygrad.sparse._tensor import SparseTensor, require_sparse, summed_at
from dygrad.tensor._algorithms.positions import index_dtype as parse_index_dtype

__all__ = [
    "abs",
    "add",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "cast",
    "deg2rad",
    "divide",
    "expm1",
    "isnan",
    "log1p",
    "multiply",
    "neg",
    "pow",
    "rad2deg",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "subtract",
    "tan",
    "tanh",
]

Unary = Callable[[Tensor], Tensor]


def _mapped(op: str, function: Unary, x: Tensor) -> Tensor:
    source = require_sparse(x, op)._distinct()
    return source._with(function(source._stored))


def _unary(op: str) -> Callable[..., Tensor]:
    on_values = getattr(dense, op)

    def function(x: Tensor, name: str | None = None) -> Tensor:
        return _mapped(op, on_values, x)

    function.__name__ = function.__qualname__ = op
    function.__doc__ = f"`dygrad.{op}` of each stored value."
    return api(owns_errors=True)(function)


abs = _unary("abs")
asin = _unary("asin")
asinh = _unary("asinh")
atan = _unary("atan")
atanh = _unary("atanh")
deg2rad = _unary("deg2rad")
expm1 = _unary("expm1")
isnan = _unary("isnan")
log1p = _unary("log1p")
neg = _unary("neg")
rad2deg = _unary("rad2deg")
sin = _unary("sin")
sinh = _unary("sinh")
sqrt = _unary("sqrt")
square = _unary("square")
tan = _unary("tan")
tanh = _unary("tanh")


@api(owns_errors=True)
def pow(x: Tensor, factor: float, name: str | None = None) -> Tensor:
    """Each stored value to the power `factor`. The other elements stay zero, whatever the power."""
    return _mapped("pow", lambda values: values ** number(factor, "pow", "factor"), x)


@api(owns_errors=True)
def cast(
    x: Tensor,
    index_dtype: DTypeLike | None = None,
    value_dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """A copy with indices of int32 or int64, and values of any dtype. None keeps a dtype."""
    source = require_sparse(x, "cast")
    wanted = None if index_dtype is None else parse_index_dtype(index_dtype, "cast")
    source = source._in_layout(source._pattern.is_csr, wanted)
    return source if value_dtype is None else source.astype(value_dtype)


def _pair(op: str, x: Tensor, y: Tensor) -> tuple[SparseTensor, SparseTensor]:
    left, right = require_sparse(x, op), require_sparse(y, op, "y")
    if left.shape != right.shape:
        raise InvalidArgumentError(f"{op}: x and y must have one shape, not {left.shape} and {right.shape}.")
    return left._deepened(right._pattern.depth), right._deepened(left._pattern.depth)


def _on_union(op: str, combine: Callable[[Tensor, Tensor], Tensor], x: Tensor, y: Tensor) -> Tensor:
    left, right = _pair(op, x, y)
    own = left._pattern
    if own is right._pattern:
        left, right = left._coalesced(), right._coalesced()
        return left._with(combine(left._stored, right._stored))
    joined = [concat(*pair, 0) for pair in zip(own.coordinates, right._pattern.coordinates, strict=True)]
    union, slots = Pattern(joined, own.shape, own.index_dtype, own.is_csr).merged
    first = summed_at(left._stored, slots[: own.count], union.count)
    return SparseTensor(union, combine(first, summed_at(right._stored, slots[own.count :], union.count)))


def _is_scalar(value: object) -> bool:
    return isinstance(value, Number) or getattr(value, "ndim", None) == 0


@api(owns_errors=True)
def add(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The sum of two sparse tensors of one shape. It has x's layout, and an entry wherever either has."""
    return _on_union("add", operator.add, x, y)


@api(owns_errors=True)
def subtract(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The difference, with the entries that `add` gives."""
    return _on_union("subtract", operator.sub, x, y)


@api(owns_errors=True)
def multiply(x: Tensor, y: Tensor | float, name: str | None = None) -> Tensor:
    """The product with a number, or with a sparse tensor, which has the entries that `add` gives."""
    if isinstance(y, SparseTensor) or not _is_scalar(y):
        return _on_union("multiply", operator.mul, x, require_sparse(y, "multiply", "y"))
    return _mapped("multiply", lambda values: values * y, x)


@api(owns_errors=True)
def divide(x: Tensor, y: Tensor | float, name: str | None = None) -> Tensor:
    """The quotient by a number or a sparse tensor. The latter stores every element, since 0 / 0 is NaN."""
    if _is_scalar(y):
        return _mapped("divide", lambda values: values / y, x)
    left, right = _pair("divide", x, require_sparse(y, "divide", "y"))
    own, quotient = left._pattern, left.to_dense() / right.to_dense()
    count = math.prod(own.sizes)
    everywhere = unravel(arange(count, int64, quotient._device), own.sizes)
    pattern = Pattern(everywhere, own.shape, own.index_dtype, own.is_csr, True)
    return SparseTensor(pattern, reshape(quotient, (count, *own.dense_shape)))


for _name, _function in {
    "add": add,
    "sub": subtract,
    "mul": multiply,
    "rmul": multiply,
    "truediv": divide,
}.items():
    setattr(SparseTensor, f"__{_name}__", _function)
for _name, _unary_function in {"neg": neg, "abs": abs, "pow": pow}.items():
    setattr(SparseTensor, f"__{_name}__", _unary_function)
for _name in ("radd", "rsub", "rtruediv", "rpow"):
    setattr(SparseTensor, f"__{_name}__", SparseTensor._refuse)
