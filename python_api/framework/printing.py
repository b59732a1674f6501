"""How tensors are printed."""

from typing import Any

import numpy as np

from dygrad._binding.api import api
from dygrad.kernels.core.dtype import bfloat16
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import parse_int
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.interop import to_numpy
from dygrad.kernels.ops.checks import all_examples

__all__ = ["set_printoptions"]

_INDENT = " " * len("Tensor(")
_options: dict[str, Any] = {
    "precision": 8,
    "threshold": 1000,
    "edgeitems": 3,
    "linewidth": 80,
    "sci_mode": False,
}


@api
def set_printoptions(
    precision: int | None = None,
    threshold: int | None = None,
    edgeitems: int | None = None,
    sci_mode: bool | None = None,
    linewidth: int | None = None,
) -> None:
    """Set the digits shown, the size above which only the edges are shown, and the line width."""
    given = {"precision": precision, "threshold": threshold, "edgeitems": edgeitems, "linewidth": linewidth}
    counts = {name: parse_int(n, "set_printoptions", name) for name, n in given.items() if n is not None}
    for name, count in counts.items():
        if count < 0 or (name == "precision" and count > 100):
            raise InvalidArgumentError(f"set_printoptions: {name} cannot be {count}.")
    if sci_mode not in (None, True, False):
        raise InvalidTypeError(f"set_printoptions: sci_mode must be True or False, but it is {sci_mode!r}.")
    _options.update(counts if sci_mode is None else {**counts, "sci_mode": sci_mode})


def format_values(tensor: Tensor, prefix: str) -> str:
    """The values, as they are shown after `prefix`."""
    array = to_numpy(tensor)
    digits = _options["precision"]
    return np.array2string(
        array.astype("float32") if tensor.dtype is bfloat16 else array,
        max_line_width=_options["linewidth"],
        precision=digits,
        suppress_small=True,
        separator=", ",
        prefix=prefix,
        formatter={"float_kind": lambda value: f"{value:.{digits}e}"} if _options["sci_mode"] else None,
        threshold=_options["threshold"],
        edgeitems=_options["edgeitems"],
    )


def describe(tensor: Tensor) -> str:
    """Inside vmap, it shows the values of all examples."""
    values = all_examples(tensor)
    batch = f"batch={values.shape[: values.ndim - tensor.ndim]}, " if values.ndim > tensor.ndim else ""
    return (
        f"Tensor(shape={tensor.shape}, {batch}dtype={tensor.dtype.name}, place={tensor.place}, "
        f"stop_gradient={tensor.stop_gradient},\n{_INDENT}{format_values(values, _INDENT)})"
    )
