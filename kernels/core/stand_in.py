"""Objects that stand for a tensor without being one, such as a sparse gradient or a lazy Jacobian."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from dygrad.kernels.core.tensor import Tensor

if TYPE_CHECKING:
    import numpy.typing as npt

_OPERATORS = (
    "add radd sub rsub mul rmul truediv rtruediv pow matmul rmatmul neg abs eq ne lt le gt ge getitem"
)


class StandIn:
    """Ops, operators and Tensor's methods all use the tensor from `_as_dense`."""

    __slots__ = ()
    __array_priority__ = 100

    def _as_dense(self) -> Tensor:
        raise NotImplementedError

    def __array__(
        self, dtype: "npt.DTypeLike | None" = None, copy: bool | None = None
    ) -> np.ndarray[Any, Any]:
        return np.asarray(self._as_dense(), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(Tensor, name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        if name.endswith("_") or name == "set_value":
            raise AttributeError(f"a {type(self).__name__} cannot be changed in place, so it has no {name}.")
        return getattr(self._as_dense(), name)


def _forward(name: str) -> Callable[..., Any]:
    def method(self: StandIn, *args: object) -> Any:
        dense_args = [arg._as_dense() if isinstance(arg, StandIn) else arg for arg in args]
        return getattr(self._as_dense(), name)(*dense_args)

    return method


for _name in _OPERATORS.split():
    setattr(StandIn, f"__{_name}__", _forward(f"__{_name}__"))
