"""The description of a model's input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dygrad._binding.api import api
from dygrad._binding.numbers import integer
from dygrad.kernels.core.dtype import as_dtype, default_dtype
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor, require_tensor

__all__ = ["InputSpec"]


@api
class InputSpec:
    """Describes one input of a model, for `jit.save` and `onnx.export`.

    Args:
        shape: The sizes. None or -1 stands for any size.
        dtype: The dtype.
        name: The input's name in the saved model.
        stop_gradient: Kept as an attribute.

    Examples:
        >>> dygrad.static.InputSpec([None, 3], "int64", "ids").shape
        (-1, 3)
    """

    def __init__(
        self,
        shape: Sequence[int | None],
        dtype: Any = "float32",
        name: str | None = None,
        stop_gradient: bool = False,
    ) -> None:
        if not isinstance(shape, (list, tuple)):
            raise InvalidTypeError(f"InputSpec: shape must be a list or a tuple, but is {shape!r}.")
        self.shape = tuple(-1 if size is None else integer(size, "InputSpec", "shape", -1) for size in shape)
        self.dtype = default_dtype() if dtype is None else as_dtype(dtype)
        self.name = name
        self.stop_gradient = stop_gradient

    @classmethod
    def from_tensor(cls, tensor: Tensor, name: str | None = None) -> InputSpec:
        """A spec with a tensor's shape and dtype, and by default its name."""
        require_tensor(tensor, "InputSpec.from_tensor", "tensor")
        return cls(tensor.shape, tensor.dtype, name or tensor.name)

    @classmethod
    def from_numpy(cls, ndarray: Any, name: str | None = None) -> InputSpec:
        """A spec with an array's shape and dtype."""
        return cls(ndarray.shape, ndarray.dtype, name)

    def batch(self, batch_size: int | Sequence[int]) -> InputSpec:
        """Put a batch axis in front, in place."""
        if isinstance(batch_size, (list, tuple)) and len(batch_size) == 1:
            batch_size = batch_size[0]
        self.shape = (integer(batch_size, "InputSpec.batch", "batch_size", -1), *self.shape)
        return self

    def unbatch(self) -> InputSpec:
        """Remove the first axis, in place."""
        if not self.shape:
            raise InvalidArgumentError("InputSpec.unbatch: the shape has no axis to remove.")
        self.shape = self.shape[1:]
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InputSpec) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype, self.stop_gradient))

    def __repr__(self) -> str:
        return (
            f"InputSpec(shape={self.shape}, dtype={self.dtype}, name={self.name}, "
            f"stop_gradient={self.stop_gradient})"
        )
