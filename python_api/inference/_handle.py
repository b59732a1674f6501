"""The handles through which arrays go into a predictor and come out."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from typing import Any

import numpy as np

from dygrad._binding.api import api
from dygrad.kernels.core import tensor as core
from dygrad.kernels.core.device import Device
from dygrad.kernels.core.dtype import as_dtype
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, PreconditionNotMetError
from dygrad.kernels.core.layout import parse_shape
from dygrad.kernels.dispatch.interop import to_numpy
from dygrad.kernels.graph.program import Port
from dygrad.kernels.graph.runner import checked_input, describe
from dygrad.kernels.graph.walk import fits


class DataType(Enum):
    """The dtype of a predictor's input or output."""

    BOOL = "bool"
    UINT8 = "uint8"
    INT8 = "int8"
    INT16 = "int16"
    INT32 = "int32"
    INT64 = "int64"
    FLOAT16 = "float16"
    BFLOAT16 = "bfloat16"
    FLOAT32 = "float32"
    FLOAT64 = "float64"
    COMPLEX64 = "complex64"
    COMPLEX128 = "complex128"


@api
def get_num_bytes_of_data_type(dtype: DataType) -> int:
    """The bytes of one element."""
    if not isinstance(dtype, DataType):
        raise InvalidTypeError(f"get_num_bytes_of_data_type: dtype must be a DataType, but is {dtype!r}.")
    return as_dtype(dtype.value).itemsize


@api
class Tensor:
    """One input or output of a predictor, from `get_input_handle` or `get_output_handle`."""

    def __init__(self, port: Port, device: Device, is_input: bool) -> None:
        self._port, self._device, self._is_input = port, device, is_input
        self._value: core.Tensor | None = None
        self._announced: tuple[int, ...] | None = None

    def _require_input(self, op: str) -> None:
        if not self._is_input:
            raise PreconditionNotMetError(f"{op}: {self._port.name!r} is an output, and is set by run().")

    def reshape(self, shape: Sequence[int]) -> None:
        """State the next input's shape. This is optional: as in Paddle, an array brings its own."""
        self._require_input("reshape")
        sizes = parse_shape(shape, "reshape")
        if not fits(sizes, self._port.shape):
            raise InvalidArgumentError(
                f"reshape: the input {self._port.name!r} must be {describe(self._port)}, but shape is "
                f"{list(sizes)}."
            )
        self._announced = sizes
        if self._value is not None and self._value._shape != sizes:
            self._value = None

    def copy_from_cpu(self, data: np.ndarray[Any, Any]) -> None:
        """Set an input to a copy of an array."""
        self._set(data.clone() if isinstance(data, core.Tensor) else data, "copy_from_cpu")

    def share_external_data(self, data: core.Tensor) -> None:
        """Set an input to a tensor, which each run reads in place."""
        self._set(data, "share_external_data")

    def _set(self, data: object, op: str) -> None:
        self._require_input(op)
        self._value = None  # so that no run takes the last input for this one
        self._value = checked_input(data, self._port, self._device, op)

    def copy_to_cpu(self) -> np.ndarray[Any, Any]:
        """A copy of the values."""
        return to_numpy(self._tensor("copy_to_cpu"))

    def _tensor(self, op: str) -> core.Tensor:
        if self._value is None:
            name = self._port.name
            raise PreconditionNotMetError(
                f"{op}: the input {name!r} is not set. Give its handle {describe(self._port)} with "
                "copy_from_cpu()."
                if self._is_input
                else f"{op}: the output {name!r} has no value until run() succeeds."
            )
        return self._value

    def shape(self) -> list[int]:
        """The present shape; before there is one, -1 stands for any size."""
        if self._value is not None:
            return self._value.shape
        return [-1 if size is None else size for size in self._announced or self._port.shape]

    def type(self) -> DataType:
        """The dtype, as a `DataType`."""
        return DataType(self._port.dtype.name)
