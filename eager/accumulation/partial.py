"""Gradients that are zero outside a part of their tensor.

The engine adds each into one dense sum, so backward through a loop of `x[t]` costs the rows that were read.
"""

from typing import Any

from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.write import overlaps_itself
from dygrad.kernels.ops.copy import cast, embed, full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import index_add
from dygrad.kernels.ops.math import add
from dygrad.kernels.ops.view import as_strided, reshape, subscript


class PartialGradient:
    """`values` at the place `where`, in a tensor of `shape`. Only rules and the engine see one."""

    __slots__ = ("shape", "values", "where")

    def __init__(self, values: Tensor, shape: tuple[int, ...], where: Any) -> None:
        self.values, self.shape, self.where = values, shape, where

    def add_to(self, total: Tensor) -> Tensor:
        """Add it to a contiguous tensor, in place, and return that."""
        raise NotImplementedError

    def to_dense(self) -> Tensor:
        return self.add_to(full(self.shape, 0, self.values.dtype, self.values._device))


class AtKey(PartialGradient):
    """`where` is a key of integers and slices."""

    __slots__ = ()

    def add_to(self, total: Tensor) -> Tensor:
        add.inplace(subscript(total, self.where), self.values)
        return total

    def to_dense(self) -> Tensor:
        return embed(self.values, self.shape, self.where)


class AtIndices(PartialGradient):
    """`where` is an index tensor and its axis."""

    __slots__ = ()

    def add_to(self, total: Tensor) -> Tensor:
        index, axis = self.where
        values = self.values if self.values.dtype is total.dtype else cast(self.values, total.dtype)
        return index_add.inplace(total, index, values, axis)


class AtStrides(PartialGradient):
    """`where` is the arguments of as_strided. An element sums the places that show it."""

    __slots__ = ()

    def add_to(self, total: Tensor) -> Tensor:
        part = as_strided(total, *self.where)
        if not overlaps_itself(part):
            add.inplace(part, self.values)
            return total
        size, count = total._numel, (part._numel,)
        positions = reshape(as_strided(arange(size, int64, total._device), *self.where), count)
        AtIndices(reshape(self.values, count), (size,), (positions, 0)).add_to(reshape(total, (size,)))
        return total
