"""The safetensors format: one flat dict of tensors."""

from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from dygrad.kernels.core.dtype import bfloat16
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.interop import from_numpy
from dygrad.kernels.core.tensor import Tensor


def write(state: Any, file: BinaryIO) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import save

    advice = "Other data needs Paddle's format: use an extension such as .pdparams."
    if not isinstance(state, Mapping):
        raise InvalidTypeError(
            f"save: safetensors holds a dict, but obj is a {type(state).__name__}. {advice}"
        )
    for key, value in state.items():
        if not isinstance(key, str) or key == "__metadata__" or not isinstance(value, (Tensor, np.ndarray)):
            raise InvalidTypeError(
                f"save: safetensors holds named tensors, but {key!r} is a {type(value).__name__}. {advice}"
            )
    try:
        file.write(save({key: np.asarray(value, order="C") for key, value in state.items()}))
    except SafetensorError as error:
        raise InvalidTypeError(f"save: {error}. {advice}") from None


def read(name: str, return_numpy: bool) -> dict[str, Any]:
    from safetensors import SafetensorError, safe_open

    _ = bfloat16.numpy  # teaches NumPy the name
    state = {}
    try:
        with safe_open(name, framework="numpy") as file:
            for key in file.keys():  # noqa: SIM118 (not a dict)
                array = file.get_tensor(key)
                # Here uint16 means integers, and not the bits of bfloat16.
                dtype = "int32" if array.dtype == np.uint16 else None
                state[key] = array if return_numpy else from_numpy(array, dtype)
    except (SafetensorError, TypeError, ValueError, AttributeError) as error:
        raise InvalidArgumentError(
            f"load: {name!r} is damaged, or holds an unsupported dtype: {error}"
        ) from None
    return state
