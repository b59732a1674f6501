"""The default dtype, and the limits of each."""

from typing import Any

import numpy as np

from dygrad._binding.api import api
from dygrad.kernels.core.dtype import DTypeLike, as_dtype, bfloat16, default_dtype, set_default_dtype
from dygrad.kernels.core.errors import InvalidArgumentError

__all__ = ["finfo", "get_default_dtype", "iinfo", "set_default_dtype"]


@api
def get_default_dtype() -> str:
    """The dtype that Python floats and new parameters get. `set_default_dtype` changes it.

    Returns:
        The dtype's name, as a string.

    Examples:
        >>> dygrad.get_default_dtype()
        'float32'
    """
    return default_dtype().name


@api
class finfo:
    """The limits of a float dtype."""

    def __init__(self, dtype: DTypeLike) -> None:
        dtype = as_dtype(dtype)
        if not (dtype.is_floating_point or dtype.is_complex):
            raise InvalidArgumentError(
                f"finfo: dtype must be a float dtype, but it is {dtype.name}. Use iinfo."
            )
        limits: Any = np.finfo
        if dtype is bfloat16:
            from ml_dtypes import finfo as limits  # type: ignore[no-redef]
        found = limits(dtype.numpy)
        self.min, self.max, self.eps = float(found.min), float(found.max), float(found.eps)
        self.tiny = self.smallest_normal = float(found.tiny)
        self.resolution = 10.0**-found.precision
        self.bits: int = found.bits
        self.dtype = str(found.dtype)

    def __repr__(self) -> str:
        return f"finfo(min={self.min:g}, max={self.max:g}, eps={self.eps:g}, dtype={self.dtype})"


@api
class iinfo:
    """The limits of an integer dtype."""

    def __init__(self, dtype: DTypeLike) -> None:
        dtype = as_dtype(dtype)
        if not dtype.is_integer:
            raise InvalidArgumentError(
                f"iinfo: dtype must be an integer dtype, but it is {dtype.name}. Use finfo."
            )
        found = np.iinfo(dtype.numpy)
        self.min, self.max, self.bits = int(found.min), int(found.max), int(found.bits)
        self.dtype: str = dtype.name

    def __repr__(self) -> str:
        return f"iinfo(min={self.min}, max={self.max}, bits={self.bits}, dtype={self.dtype})"
