"""Branches, loops, and arrays of tensors."""

from typing import Any

import dygrad
from dygrad._capture import control
from dygrad._capture.known import Known, as_tensor
from dygrad._capture.table import Body, Unconverted
from dygrad._paddle_programs.ops.table import maps
from dygrad.kernels.core.dtype import DType, int64
from dygrad.kernels.core.tensor import Tensor


@maps("if")
def branch(condition: Unconverted, *, yes: Body, no: Body) -> tuple[Any, ...]:
    return tuple(control.branch(condition, yes, no))


@maps("while")
def loop(condition: Unconverted, *state: Unconverted, body: Body) -> tuple[Any, ...]:
    return tuple(control.loop(condition, body, state))


@maps("create_array")
def empty_array(*, dtype: DType | None = None) -> list[Tensor]:
    return []


@maps("array_write")
def written(array: Unconverted, x: Tensor, position: Unconverted) -> Any:
    return control.written(array, position, x)


@maps("array_read")
def item_of(array: Unconverted, position: Unconverted) -> Any:
    return control.item_of(array, position)


@maps("array_length")
def length_of(array: Unconverted) -> Known:
    return Known([], int64, [control.length_of(array)])


@maps("slice_array_dense")
def item_at(array: Unconverted, starts: Unconverted) -> Any:
    return control.item_of(array, starts)


@maps("array_to_tensor")
def joined(array: Unconverted, *, axis: int, use_stack: bool) -> Tensor:
    whole = as_tensor(control.stacked(array))
    if use_stack:
        return dygrad.moveaxis(whole, 0, axis)
    axis %= whole.ndim - 1
    return dygrad.moveaxis(whole, 0, axis).flatten(axis, axis + 1)
