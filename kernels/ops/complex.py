"""Complex numbers: the way to and from pairs of reals, and their arithmetic.

The real ops take complex operands through the forms in _complex_forms.py.
"""

import math
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from dygrad.kernels.core.dtype import COMPLEXES, DType, complex64, complex128, float32, float64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import broadcast_shapes
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general, reduction
from dygrad.kernels.dispatch.library import library_op
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.dispatch.precision import FLOAT32
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops._batches import fill_in_pieces
from dygrad.kernels.ops.copy import cast, clone, concat, zeros_like
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import hypot
from dygrad.kernels.ops.reduction import sum
from dygrad.kernels.ops.view import bitcast, broadcast, reshape, subscript

Array = np.ndarray[Any, Any]  # or that of the module `xp`, which a device supplies

FUNCTIONS = (
    *("exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh"),
    *("arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"),
)


def real_dtype(dtype: DType) -> DType:
    return float32 if dtype is complex64 else float64 if dtype is complex128 else dtype


def complex_dtype(dtype: DType) -> DType:
    return complex128 if dtype is float64 or dtype is complex128 else complex64


def _infer_as_complex(x: Tensor) -> Spec:
    if x._shape[-1:] != (2,):
        raise InvalidArgumentError(f"as_complex: the last axis of x must have size 2, but x is {x.shape}.")
    return x._shape[:-1], complex_dtype(x.dtype)


as_real = general(
    "as_real",
    "x",
    "",
    COMPLEXES,
    infer=lambda x: ((*x._shape, 2), real_dtype(x.dtype)),
    composite=lambda x: bitcast(clone(subscript(x, (..., None))), real_dtype(x.dtype)),
    linear=True,
)
as_complex = general(
    "as_complex",
    "x",
    "",
    (float32, float64),
    infer=_infer_as_complex,
    composite=lambda x: reshape(bitcast(clone(x), complex_dtype(x.dtype)), x._shape[:-1]),
    precision=FLOAT32,
    linear=True,
)


def _infer_real(x: Tensor) -> Spec:
    return x._shape, real_dtype(x.dtype)


complex_imag = general(
    "complex_imag",
    "x",
    "",
    COMPLEXES,
    infer=_infer_real,
    composite=lambda x: subscript(as_real(x), (..., 1)),
    linear=True,
)


def parts(x: Tensor) -> tuple[Tensor, Tensor]:
    """The real and imaginary parts of a complex tensor."""
    return real_part(x), complex_imag(x)


def _infer_from_parts(real: Tensor, imag: Tensor) -> Spec:
    shape, dtype = _infer_pair("from_parts", real, imag)
    return shape, complex_dtype(dtype)


def _from_parts(real: Tensor, imag: Tensor) -> Tensor:
    shape = broadcast_shapes("from_parts", real._shape, imag._shape)
    return as_complex(concat(*[subscript(broadcast(x, shape), (..., None)) for x in (real, imag)], -1))


from_parts = general(
    "from_parts",
    "real, imag",
    "",
    (float32, float64),
    infer=_infer_from_parts,
    composite=_from_parts,
    precision=FLOAT32,
    linear=True,
)


def real_part(x: Tensor) -> Tensor:
    return cast(x, real_dtype(x.dtype)) if x.dtype.is_complex else x


def imaginary_part(x: Tensor) -> Tensor:
    return complex_imag(x) if x.dtype.is_complex else zeros_like(x)


def conj(x: Tensor) -> Tensor:
    """The conjugate. A real tensor is returned as it is."""
    return conjugate(x) if x.dtype.is_complex else x


def _conjugate(x: Tensor) -> Tensor:
    real, imag = parts(x)
    return from_parts(real, -imag)


def _multiply(x: Tensor, y: Tensor) -> Tensor:
    (a, b), (c, d) = parts(x), parts(y)
    return from_parts(a * c - b * d, a * d + b * c)


def _infer_pair(op: str, x: Tensor, y: Tensor) -> Spec:
    if x.dtype is not y.dtype:
        raise InvalidTypeError(f"{op}: x and y must have one dtype, not {x.dtype.name} and {y.dtype.name}.")
    return broadcast_shapes(op, x._shape, y._shape), x.dtype


def _pair_op(name: str, ufunc: str, composite: Callable[..., Tensor] | None = None) -> Op:
    return library_op(
        name,
        "x, y",
        "",
        COMPLEXES,
        function=lambda xp, x, y: getattr(xp, ufunc)(x, y),
        infer=partial(_infer_pair, name),
        composite=composite,
    )


def _composed_pair_op(name: str, composite: Callable[[Tensor, Tensor], Tensor], linear: bool = False) -> Op:
    infer = partial(_infer_pair, name)
    return general(name, "x, y", "", COMPLEXES, infer=infer, composite=composite, linear=linear)


def _infer_direction(x: Tensor, size: Tensor) -> Spec:
    if size.dtype is not real_dtype(x.dtype):
        raise InvalidTypeError(f"complex_direction: size must be {real_dtype(x.dtype).name}.")
    return broadcast_shapes("complex_direction", x._shape, size._shape), x.dtype


def _direction(x: Tensor, size: Tensor) -> Tensor:
    real, imag = parts(x)
    radius = hypot(real, imag)
    radius = where(radius == 0, math.inf, radius)
    return from_parts(size * (real / radius), size * (imag / radius))


def _infer_function(x: Tensor, function: str) -> Spec:
    if function not in FUNCTIONS:
        raise InvalidArgumentError(f"complex_function: there is no function called {function!r}.")
    return x._shape, x.dtype


def _apply(xp: ModuleType, x: Array, function: str) -> Array:
    if function != "log1p":
        return getattr(xp, function)(x)
    # The library's own adds 1 first, and so loses the real part of a small argument.
    near = 0.5 * xp.log1p(x.real * (2 + x.real) + x.imag * x.imag) + 1j * xp.arctan2(x.imag, 1 + x.real)
    return xp.where(abs(x) < 0.5, near, xp.log(1 + x))


def _in_pieces(function: Callable[..., Array], outputs: list[Array], x: Array, name: str) -> None:
    fill_in_pieces(function, outputs, (x, name), x.ndim, 4096)


conjugate = library_op(
    "conjugate",
    "x",
    "",
    COMPLEXES,
    function=lambda xp, x: xp.conj(x),
    infer=lambda x: (x._shape, x.dtype),
    composite=_conjugate,
    linear=True,
)
complex_multiply = _pair_op("complex_multiply", "multiply", _multiply)
complex_divide = _pair_op("complex_divide", "divide")
complex_pow = _pair_op("complex_pow", "power")
complex_function = library_op(
    "complex_function", "x", "function", COMPLEXES, function=_apply, infer=_infer_function, on_host=_in_pieces
)
complex_exp = general(
    "complex_exp",
    "x",
    "",
    COMPLEXES,
    infer=lambda x: (x._shape, x.dtype),
    composite=lambda x: complex_function(x, "exp"),
)
complex_add = _composed_pair_op("complex_add", lambda x, y: as_complex(as_real(x) + as_real(y)), True)
complex_subtract = _composed_pair_op(
    "complex_subtract", lambda x, y: as_complex(as_real(x) - as_real(y)), True
)
complex_sum = reduction(
    "complex_sum",
    COMPLEXES,
    composite=lambda x, axes, keepdim: as_complex(sum(as_real(x), axes, keepdim)) if axes else x,
    linear=True,
)
multiply_conjugate = _composed_pair_op("multiply_conjugate", lambda x, y: complex_multiply(x, conjugate(y)))
complex_abs = general(
    "complex_abs", "x", "", COMPLEXES, infer=_infer_real, composite=lambda x: hypot(*parts(x))
)
# size * x / |x|, and 0 at 0.
complex_direction = general(
    "complex_direction", "x, size", "", COMPLEXES, infer=_infer_direction, composite=_direction
)
