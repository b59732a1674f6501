"""The values in a state dict: tensors, arrays, or the (name, array) pairs of a checkpoint."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from dygrad.kernels.core.device import Device
from dygrad.kernels.core.dtype import DType, as_dtype, bfloat16, int64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.interop import from_numpy
from dygrad.kernels.ops.copy import cast, on_device

# In a saved state dict, the entry that maps each key to its parameter's name.
NAME_TABLE = "StructuredToParameterName@@"


def require_state(state_dict: object, op: str) -> None:
    if not isinstance(state_dict, Mapping):
        raise InvalidTypeError(f"{op}: state_dict must be a dict, but is a {type(state_dict).__name__}.")


def unwrap_saved(value: object, op: str, key: str) -> Any:
    """The tensor or array that `value` holds."""
    if isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], str):
        value = value[1]
    if isinstance(value, Tensor):
        return value
    if not isinstance(value, (np.ndarray, np.generic, int, float)):
        raise InvalidTypeError(
            f"{op}: {key!r} must be a tensor or an array, but is a {type(value).__name__}."
        )
    return np.asarray(value)


def _bits_as_bfloat16(value: Any, target: DType | None) -> Any:
    """Paddle gives bfloat16 to NumPy as uint16, so for a bfloat16 target such an array is bits."""
    is_bits = target is bfloat16 and isinstance(value, np.ndarray) and value.dtype == np.uint16
    return value.view(bfloat16.numpy) if is_bits else value


def check_saved(value: object, shape: tuple[int, ...], dtype: DType, op: str, key: str) -> Any:
    """Unwrap `value`, and check that it can be loaded into a tensor of this shape and dtype."""
    value = unwrap_saved(value, op, key)
    if tuple(value.shape) != shape:
        raise InvalidArgumentError(
            f"{op}: {key!r} must have shape {list(shape)}, but has {list(value.shape)}. Nothing was loaded."
        )
    value = _bits_as_bfloat16(value, dtype)
    try:
        found = int64 if isinstance(value, np.ndarray) and value.dtype.kind == "u" else as_dtype(value.dtype)
    except (TypeError, ValueError):
        found = None
    if (
        found is None
        or found.is_floating_point != dtype.is_floating_point
        or found.is_complex != dtype.is_complex
    ):
        raise InvalidTypeError(
            f"{op}: {key!r} has dtype {value.dtype}, which cannot stand for {dtype.name}. Nothing was loaded."
        )
    return value


def load_saved(value: Any, dtype: DType | None, device: Device, copy: bool = False) -> Tensor:
    """A tensor or array as a tensor with no history. Unless `copy`, it may share a tensor's memory."""
    if isinstance(value, Tensor):
        tensor = value.detach()
    else:
        tensor, copy = from_numpy(_bits_as_bfloat16(value, dtype), None, device), False
    if copy or (dtype is not None and tensor.dtype is not dtype):
        tensor = cast(tensor, dtype or tensor.dtype)
    return on_device(tensor, device)
