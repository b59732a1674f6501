"""The PyTorch spellings of keyword arguments that Paddle accepts, and `out=`."""

from collections.abc import Callable
from typing import Any

from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.write import assign, rebind
from dygrad.kernels.ops.copy import full

# A spelling stands for the first of its names that the function has.
ALIASES = {
    "input": ("x", "arr", "logits", "values"),
    "tensor": ("x",),
    "tensors": ("x", "inputs"),
    "other": ("y",),
    "mat2": ("y",),
    "vec2": ("y",),
    "exponent": ("y",),
    "target": ("label",),
    "dim": ("axis",),
    "dims": ("perm", "axis", "repeat_times"),
    "keepdims": ("keepdim",),
    "size": ("shape", "shape_or_dtype"),
    "dim1": ("axis1",),
    "dim2": ("axis2",),
    "source": ("value",),
    "start_dim": ("start_axis",),
    "end_dim": ("stop_axis",),
    "index": ("indices",),
    "src": ("values",),
    "eps": ("epsilon",),
    "ord": ("p",),
    "A": ("x",),
    "B": ("y",),
    "x1": ("x",),
    "x2": ("y",),
    "elements": ("x",),
    "test_elements": ("test_x",),
    "boundaries": ("sorted_sequence",),
    "end": ("stop",),
    "steps": ("num",),
    "n": ("num_rows",),
    "m": ("num_columns",),
    "from": ("min",),
    "to": ("max",),
    "sizes": ("shape",),
    "dtype": ("shape_or_dtype",),
    "dimension": ("axis",),
    "indices": ("num_or_indices",),
    "sections": ("num_or_indices",),
    "indices_or_sections": ("num_or_indices",),
    "output_size": ("output_sizes",),
    "kernel_size": ("kernel_sizes",),
    "stride": ("strides",),
    "padding": ("paddings",),
    "dilation": ("dilations",),
    "return_indices": ("return_mask",),
    "lambd": ("threshold",),
    "modules": ("sublayers",),
}


def _own_name(spelling: str, own: frozenset[str]) -> str:
    return spelling if spelling in own else next((n for n in ALIASES.get(spelling, ()) if n in own), spelling)


def own_names(spellings: tuple[str, ...], own: frozenset[str]) -> tuple[str, ...] | None:
    """The keywords that the spellings stand for, if renaming is all that the call needs."""
    names = tuple([_own_name(spelling, own) for spelling in spellings])
    return names if own.issuperset(names) and len(set(names)) == len(names) else None


def call_translated(
    function: Callable[..., Any], own: frozenset[str], args: tuple[Any, ...], given: dict[str, Any]
) -> Any:
    """Call `function`, whose keywords are `own`, with the other spellings in `given` resolved."""
    takes_out = (
        "out" in given and "out" not in own and "Tensor" in str(function.__annotations__.get("return"))
    )
    out = given.pop("out") if takes_out else None
    keywords = {}
    for spelling, value in given.items():
        name = _own_name(spelling, own)
        if name in keywords:
            raise InvalidArgumentError(f"{function.__name__}: {name} is given twice, under two spellings.")
        keywords[name] = value
    result = function(*args, **keywords)
    return result if out is None else write_out(function.__name__, result, out)


def write_out(op: str, result: object, out: object) -> Tensor:
    """Put a result into the caller's tensor, which takes the result's shape and dtype."""
    target = require_tensor(out, op, "out")
    if not isinstance(result, Tensor):
        raise InvalidTypeError(f"{op}: out is not supported, because the result is not a single tensor.")
    if (target._shape, target.dtype, target._device.real) != (
        result._shape,
        result.dtype,
        result._device.real,
    ):
        if not target.stop_gradient:
            raise InvalidArgumentError(
                f"{op}: out has stop_gradient=False, so it must already be {result.dtype.name} "
                f"{result.shape}, but it is {target.dtype.name} {target.shape}."
            )
        rebind(target, full(result._shape, 0, result.dtype, result._device))
    assign(target, result)
    return target
