"""Looks at any Python value safely, though it be huge, deeply nested or contain itself."""

import math
import reprlib
from typing import TYPE_CHECKING, Any

import numpy as np

from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import MAX_RANK
from dygrad.kernels.core.memory import require_room

if TYPE_CHECKING:
    import numpy.typing as npt

_ITEMS_READ = 1000


def described(value: Any) -> str:
    """A short text for an error message."""
    if hasattr(type(value), "shape") and not isinstance(value, np.generic):
        kind = "an array" if isinstance(value, np.ndarray) else f"a {type(value).__name__}"
        return f"{kind} of shape {list(value.shape)}"
    try:
        return reprlib.repr(value)
    except ValueError:  # an integer with more digits than Python prints
        return f"a huge {type(value).__name__}"


def limit_passed(value: Any) -> str | None:
    """What is beyond dygrad's limits in a number, or in the first items of nested lists."""
    level = [value]
    for _ in range(MAX_RANK + 2):
        if any(isinstance(item, int) and not -(2**63) <= item < 2**63 for item in level):
            return "must fit in 64 bits, but it holds a larger integer"
        lists = [item for item in level if isinstance(item, list | tuple)]
        level = [inner for item in lists for inner in item[:_ITEMS_READ]][:_ITEMS_READ]
        if not level:
            return None
    return f"is nested more than {MAX_RANK} deep, or contains itself"


def check_nesting(data: object, op: str, arg: str) -> None:
    """Refuse the lists that NumPy would walk for ever. It takes the shape from the first items, as here."""
    sizes: list[int] = []
    while isinstance(data, list | tuple | range) and data:
        if len(sizes) == MAX_RANK:
            raise InvalidArgumentError(
                f"{op}: a tensor has at most {MAX_RANK} axes, but {arg} is nested deeper, or contains itself."
            )
        sizes.append(len(data))
        data = data[0]
    require_room(math.prod(sizes), 8, op, arg)


def as_array(data: object, op: str, arg: str, dtype: "npt.DTypeLike | None" = None) -> np.ndarray[Any, Any]:
    """`numpy.asarray` for an argument that must hold numbers."""
    check_nesting(data, op, arg)
    try:
        array = np.asarray(data, dtype)
    except (TypeError, ValueError, OverflowError):
        array = None
    if array is None or array.dtype.kind in "OSUMm":
        raise InvalidArgumentError(
            f"{op}: {arg} must be numbers in lists of equal lengths, but it is {described(data)}."
        )
    return array
