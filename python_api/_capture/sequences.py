"""Sequences of tensors. One is a Python list while its length is fixed, and else a Stack."""

from __future__ import annotations

import math
from typing import Any

from dygrad._capture.known import Known, as_tensor, is_fixed, numbers_of
from dygrad.kernels.core.device import current_device
from dygrad.kernels.core.dtype import DType
from dygrad.kernels.core.errors import InvalidArgumentError, OutOfRangeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.copy import concat, full
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.view import broadcast, reshape, subscript


class Stack:
    """Tensors of one shape, along the first axis of `tensor`."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self.dtype = tensor, tensor.dtype


def empty_stack(dtype: DType, rank: int) -> Tensor:
    """Its sizes of 1 broadcast to those of the first item."""
    return full((0, *(1,) * (rank - 1)), 0, dtype, current_device())


def stacked(xs: list[Any] | Stack) -> Tensor:
    if isinstance(xs, Stack):
        return xs.tensor
    if not xs:
        raise InvalidArgumentError("the sequence must not be empty.")
    return concat(*[subscript(as_tensor(x), (None,)) for x in xs], 0)


def length_of(xs: list[Any] | Stack) -> int:
    return xs.tensor.shape[0] if isinstance(xs, Stack) else len(xs)


def _check_position(position: int, least: int, most: int) -> None:
    if not least <= position <= most:
        raise OutOfRangeError(f"the position {position} lies outside the sequence.")


def item_of(xs: list[Any] | Stack, position: Tensor | Known) -> Any:
    if isinstance(xs, Stack) or not (isinstance(position, Known) and position.is_constant):
        return take(stacked(xs), reshape(as_tensor(position), ()), 0)
    (place,) = position.items()
    _check_position(place, -len(xs), len(xs) - 1)
    return xs[place]


def spliced(xs: list[Any] | Stack, start: int, stop: int, *items: Any) -> list[Any] | Stack:
    """With `items` in the place of `xs[start:stop]`."""
    length = length_of(xs)
    _check_position(start, -length, length)
    if isinstance(xs, list) and is_fixed(start) and is_fixed(stop):
        return [*xs[:start], *items, *xs[stop:]]
    new = [subscript(as_tensor(x), (None,)) for x in items]
    whole = stacked(xs) if xs or not new else empty_stack(new[0].dtype, new[0].ndim)
    for x in new:
        if math.prod(whole.shape) != length * math.prod(x.shape):
            raise InvalidArgumentError("the tensors of a sequence whose length varies must have one shape.")
        whole = broadcast(whole, (length, *x.shape[1:]))
    return Stack(concat(subscript(whole, (slice(start),)), *new, subscript(whole, (slice(stop, None),)), 0))


def written(xs: list[Any] | Stack, position: Tensor | Known, x: Any) -> list[Any] | Stack:
    """A position at the end appends."""
    (place,) = numbers_of(position)
    _check_position(place, 0, length_of(xs))
    return spliced(xs, place, place + 1, x)
