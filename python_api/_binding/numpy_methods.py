"""How NumPy's operators and functions treat a tensor."""

from typing import Any

import numpy as np

from dygrad._binding.api import TensorMethods
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.stand_in import StandIn
from dygrad.kernels.core.state import is_grad_enabled
from dygrad.kernels.core.tensor import Tensor

# `array * tensor` reaches the tensor as the ufunc `multiply`, and is handed on to these methods.
_REFLECTED = {
    np.add: "__radd__", np.subtract: "__rsub__", np.multiply: "__rmul__", np.divide: "__rtruediv__",
    np.floor_divide: "__rfloordiv__", np.remainder: "__rmod__", np.power: "__rpow__",
    np.matmul: "__rmatmul__", np.bitwise_and: "__rand__", np.bitwise_or: "__ror__",
    np.bitwise_xor: "__rxor__", np.left_shift: "__rlshift__", np.right_shift: "__rrshift__",
}  # fmt: skip
_COMPARISONS = {
    np.equal: "__eq__", np.not_equal: "__ne__", np.less: "__gt__", np.less_equal: "__ge__",
    np.greater: "__lt__", np.greater_equal: "__le__",
}  # fmt: skip
_REDUCTIONS = {"sum", "prod", "mean", "max", "min", "amax", "amin", "any", "all", "var", "std"}
# NumPy would use the tensor's attribute of the same name, which means something else.
_ON_ARRAYS = {"nonzero", "argwhere", "real", "imag"}


def _values(value: object) -> Any:
    return np.asarray(value) if isinstance(value, (Tensor, StandIn)) else value


def _reduced(name: str, a: Any, axis: Any = None, *more: Any, keepdims: Any = False, **rest: Any) -> Any:
    """The reduction as a tensor, which keeps the gradient, or None if only NumPy takes these arguments."""
    ddof = rest.pop("ddof", 0)
    if more or rest or axis == () or not isinstance(a, Tensor):
        return None
    if name in ("var", "std"):
        return getattr(a, name)(axis, keepdim=keepdims, correction=ddof)
    return getattr(a, name)(axis, keepdim=keepdims)


class _NumPy(TensorMethods):
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        first = inputs[0]
        if not options and method == "__call__" and isinstance(first, (np.ndarray, np.generic)):
            if ufunc in _REFLECTED:
                return getattr(self, _REFLECTED[ufunc])(first)
            if ufunc in _COMPARISONS:  # NumPy has made a 0-d array of a scalar.
                return getattr(self, _COMPARISONS[ufunc])(np.asarray(first)[()] if first.ndim == 0 else first)
        targets = (first,) if method == "at" else options.get("out", ())
        if any(isinstance(target, (Tensor, StandIn)) for target in targets):
            raise InvalidTypeError(f"numpy.{ufunc.__name__}: NumPy cannot write into a tensor.")
        if targets and targets[0] is first and is_grad_enabled() and not self.stop_gradient:
            raise InvalidArgumentError(
                f"numpy.{ufunc.__name__}: an array that is updated in place, as in `array += tensor`, cannot "
                "hold the tensor's gradient. Use tensor.detach(), or `array = array + tensor` to keep it."
            )
        return getattr(ufunc, method)(*map(_values, inputs), **{k: _values(v) for k, v in options.items()})

    def __array_function__(self, function: Any, types: object, args: Any, options: dict[str, Any]) -> Any:
        name = function.__name__
        if name in _REDUCTIONS and (result := _reduced(name, *args, **options)) is not None:
            return result
        if name in _REDUCTIONS or name in _ON_ARRAYS:
            args = (*map(_values, args),)
            options = {key: value if key == "out" else _values(value) for key, value in options.items()}
        return np.empty(0).__array_function__(function, (np.ndarray,), args, options)


StandIn.__array_ufunc__ = Tensor.__array_ufunc__  # type: ignore[attr-defined]
