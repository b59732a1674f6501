"""Making complex tensors and taking them apart. Each result is a copy."""

from dygrad._binding.api import api
from dygrad._binding.operands import floating, in_dtype
from dygrad.kernels.core.dtype import float32, promote
from dygrad.kernels.core.errors import InvalidTypeError
from dygrad.kernels.core.layout import broadcast_shapes
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops import complex as ops
from dygrad.kernels.ops.copy import cast, clone
from dygrad.kernels.ops.math import atan2, cos, sin

__all__ = [
    "angle", "as_complex", "as_real", "complex", "conj", "imag", "isreal", "polar", "real", "view_as_complex",
    "view_as_real",
]  # fmt: skip


@api(method=True)
def real(x: Tensor, name: str | None = None) -> Tensor:
    """The real part."""
    return cast(x, ops.real_dtype(require_tensor(x, "real", "x").dtype))


@api(method=True)
def imag(x: Tensor, name: str | None = None) -> Tensor:
    """The imaginary part, which is zero for a real tensor."""
    return ops.imaginary_part(require_tensor(x, "imag", "x"))


@api(method=True)
def conj(x: Tensor, name: str | None = None) -> Tensor:
    """The complex conjugate."""
    return ops.conjugate(x) if require_tensor(x, "conj", "x").dtype.is_complex else clone(x)


@api(method=True)
def angle(x: Tensor, name: str | None = None) -> Tensor:
    """The phase of each complex number, from -pi to pi."""
    x = floating(x, "angle")
    return atan2(*reversed(ops.parts(x))) if x.dtype.is_complex else atan2(0.0, x + 0)


@api(method=True)
def isreal(x: Tensor, name: str | None = None) -> Tensor:
    """Whether the imaginary part is zero."""
    return ops.imaginary_part(require_tensor(x, "isreal", "x")) == 0


def _real_pair(op: str, **given: Tensor) -> list[Tensor]:
    """Two real tensors that broadcast together, in the dtype of a complex number's parts."""
    first, second = (floating(x, op, arg) for arg, x in given.items())
    dtype = promote(promote(first.dtype, second.dtype), float32)
    if dtype.is_complex:
        raise InvalidTypeError(f"{op}: {' and '.join(given)} must be real, but one is complex.")
    broadcast_shapes(op, first._shape, second._shape)
    return [in_dtype(x, dtype) for x in (first, second)]


@api(owns_errors=True)
def complex(real: Tensor, imag: Tensor, name: str | None = None) -> Tensor:
    """real + 1j * imag."""
    return ops.from_parts(*_real_pair("complex", real=real, imag=imag))


@api(method=True, owns_errors=True)
def polar(abs: Tensor, angle: Tensor, name: str | None = None) -> Tensor:
    """abs * exp(1j * angle)."""
    size, turn = _real_pair("polar", abs=abs, angle=angle)
    return ops.from_parts(size * cos(turn), size * sin(turn))


@api(method=True, op=ops.as_complex)
def as_complex(x: Tensor, name: str | None = None) -> Tensor:
    """The complex numbers whose parts are the pairs on the last axis."""
    return ops.as_complex(x)


@api(method=True, op=ops.as_real)
def as_real(x: Tensor, name: str | None = None) -> Tensor:
    """The real and imaginary parts, on a new last axis."""
    return ops.as_real(x)


@api(method=True)
def view_as_complex(input: Tensor) -> Tensor:
    """The same as `as_complex`."""
    return ops.as_complex(input)


@api(method=True)
def view_as_real(input: Tensor) -> Tensor:
    """The same as `as_real`."""
    return ops.as_real(input)
