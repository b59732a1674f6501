"""Tensor methods that take values out: NumPy, Python numbers, DLPack, printing and pickling."""

import copy
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dygrad._binding.api import TensorMethods
from dygrad.autograd._engine import keep_wide_gradients
from dygrad.framework.printing import describe
from dygrad.kernels.core.dtype import bfloat16, bool_
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, OutOfRangeError
from dygrad.kernels.core.layout import parse_int
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch import dlpack
from dygrad.kernels.dispatch.interop import from_numpy, to_number, to_numpy
from dygrad.kernels.dispatch.write import rebind
from dygrad.kernels.ops.copy import clone
from dygrad.kernels.ops.logic import equal
from dygrad.kernels.ops.view import unbind

_name_numbers = itertools.count()


class _GeneratedName:
    """Names a tensor when its name is first read."""

    def __get__(self, tensor: Tensor | None, owner: type | None = None) -> Any:
        if tensor is None:
            return self
        return vars(tensor).setdefault("name", f"generated_tensor_{next(_name_numbers)}")


class _Values(TensorMethods):
    name: str = _GeneratedName()  # type: ignore[assignment]
    persistable: bool = False
    layout: str = "NCHW"  # what Paddle says of every tensor, whatever its axes mean

    def numpy(self, unused: bool = False) -> np.ndarray[Any, Any]:
        """Copy the values into a NumPy array.

        Unlike in PyTorch, it always copies, and needs no `detach()` or `cpu()` first.

        Args:
            unused: Has no effect.

        Returns:
            An array of the same shape and dtype.

        Examples:
            >>> dygrad.to_tensor([1.0, 2.0]).numpy()
            array([1., 2.], dtype=float32)
        """
        return to_numpy(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False:
            raise InvalidArgumentError(
                "a tensor is copied to become an array. To share, use numpy.from_dlpack()."
            )
        return to_numpy(self) if dtype is None else to_numpy(self).astype(dtype, copy=False)

    def tolist(self) -> Any:
        """The values as Python numbers.

        Returns:
            Nested lists, or one number for a 0-d tensor.

        Examples:
            >>> dygrad.eye(2).tolist()
            [[1.0, 0.0], [0.0, 1.0]]
        """
        if (tracer := current_tracer()) is not None and tracer.holds_traced(self):
            return np.array(tracer.items_of(self, "tolist"), object).reshape(self._shape).tolist()
        array = to_numpy(self)
        return (array.astype("float32") if self.dtype is bfloat16 else array).tolist()

    def item(self, *args: int) -> Any:
        """Read one element.

        Args:
            *args: A flat position, or an index for each axis. With none, the tensor must have one element.

        Returns:
            A Python number.

        Examples:
            >>> x = dygrad.to_tensor([[1, 2], [3, 4]])
            >>> x.sum().item(), x.item(2), x.item(0, 1)
            (10, 3, 2)
        """
        if not args:
            return to_number(self, "item")
        index = tuple(parse_int(arg, "item", "the index") for arg in args)
        if len(index) == 1 and self.ndim != 1:
            if not -self._numel <= index[0] < self._numel:
                raise OutOfRangeError(f"item: {index[0]} is out of range for {self._numel} elements.")
            index = (
                tuple(map(int, np.unravel_index(index[0] % self._numel, self._shape))) if self.ndim else ()
            )
        return to_number(self[index], "item")

    def __bool__(self) -> bool:
        return bool(to_number(self, "bool"))

    def __int__(self) -> int:
        try:
            return int(to_number(self, "int"))
        except TypeError:
            _refuse_complex(self, "int")
            raise

    def __float__(self) -> float:
        try:
            return float(to_number(self, "float"))
        except TypeError:
            _refuse_complex(self, "float")
            raise

    def __complex__(self) -> complex:
        return complex(to_number(self, "complex"))

    def __index__(self) -> int:
        if not (self.dtype.is_integer or self.dtype is bool_) or self._numel != 1:
            raise InvalidTypeError(
                f"index: only a single integer can be an index, not {self.dtype.name} {self.shape}."
            )
        return int(self)

    def __iter__(self) -> Iterator[Tensor]:
        length = len(self)
        # One node for all rows keeps backward linear in their number.
        return (self[row] for row in range(length)) if self.stop_gradient else iter(unbind(self, 0))

    def __contains__(self, value: object) -> bool:
        return bool(to_numpy(equal(self, value)).any())

    def __repr__(self) -> str:
        if (tracer := current_tracer()) is not None and tracer.holds_traced(self):
            return f"Tensor(shape={self.shape}, dtype={self.dtype.name}, being traced)"
        return describe(self)

    def __format__(self, spec: str) -> str:
        if self.ndim == 0 or (spec and self._numel == 1):
            return format(self.item(), spec)
        if spec:
            raise InvalidTypeError(f"a format applies to one number, but the tensor's shape is {self.shape}.")
        return str(self)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        array = to_numpy(self)
        bits = array.view("uint16") if self.dtype is bfloat16 else array
        return _unpickle, (type(self), bits, self._device.name, self.stop_gradient), vars(self) or None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_keeps_wide_gradient" in state:
            keep_wide_gradients([self])

    def __copy__(self) -> Tensor:
        twin = _like(type(self), self.detach(), self.stop_gradient)
        twin.__setstate__(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        twin = memo[id(self)] = _like(type(self), clone(self.detach()), self.stop_gradient)
        twin.__setstate__(copy.deepcopy(vars(self), memo))
        if "name" in vars(self):
            twin.name = f"{self.name}_deepcopy_{next(_name_numbers)}"
        return twin

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        transfers = getattr(self._device.backend, "transfers", None)
        if transfers is None or self.dtype.name == "bfloat16":
            raise AttributeError("only a tensor on a GPU has __cuda_array_interface__, and none of bfloat16.")
        is_read_only, itemsize = dlpack.share_for_good(self), self.dtype.itemsize
        return {
            "version": 3,
            "shape": self._shape,
            "typestr": self.dtype.numpy.str,
            "data": (self.data_ptr() if self._numel else 0, is_read_only),
            "strides": None if self.is_contiguous() else tuple(step * itemsize for step in self._strides),
            "stream": transfers.dlpack_stream or None,
        }

    __dlpack__: Callable[..., Any] = dlpack.to_dlpack
    __dlpack_device__: Callable[..., tuple[int, int]] = dlpack.dlpack_device


# So that a masked array leaves `array * tensor` to the tensor.
Tensor.__array_priority__ = 100
# Pickles and messages name the class by its public path.


def _refuse_complex(tensor: Tensor, op: str) -> None:
    if tensor.dtype.is_complex:
        raise InvalidTypeError(
            f"{op}: the tensor is {tensor.dtype.name}. Take real() or abs() first."
        ) from None


def _like(kind: type[Tensor], data: Tensor, stop_gradient: bool) -> Tensor:
    tensor = Tensor.__new__(kind)
    rebind(tensor, data)
    tensor.stop_gradient = stop_gradient
    return tensor


def _unpickle(kind: type[Tensor], array: np.ndarray[Any, Any], device: str, stop_gradient: bool) -> Tensor:
    """Stored pickles name this function, so its path and its parameters must stay."""
    dtype = bfloat16 if array.dtype.name == "uint16" else None
    return _like(kind, from_numpy(array, dtype, device), stop_gradient)
