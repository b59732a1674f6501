"""Where a sparse tensor's entries are. Both layouts keep coordinates, so each op is written once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

from dygrad.kernels.core.dtype import DType, bool_, int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.ops.copy import cast, concat, full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import flat_nonzero, index_put, take
from dygrad.kernels.ops.scan import cumsum
from dygrad.kernels.ops.sort import argsort, insertion_points
from dygrad.kernels.ops.view import broadcast, reshape


def ravel(coordinates: Sequence[Tensor], sizes: Shape) -> Tensor:
    position = coordinates[0]
    for coordinate, size in zip(coordinates[1:], sizes[1:], strict=True):
        position = position * size + coordinate
    return position


def unravel(positions: Tensor, sizes: Shape) -> list[Tensor]:
    coordinates = []
    for size in sizes[:0:-1]:
        quotient = positions // max(size, 1)
        coordinates.append(positions - quotient * size)
        positions = quotient
    return [positions, *reversed(coordinates)]


def places_in(ascending: Tensor, wanted: Tensor) -> Tensor:
    """For each wanted number, how many of the ascending ones are less."""
    return insertion_points(ascending[None], wanted[None], False)[0]


class Pattern:
    """One int64 vector of coordinates for each sparse axis. It is never changed, so tensors share it.

    With `is_csr` the entries are in the order of their rows. With `is_coalesced` they are in row-major
    order, and none is repeated.
    """

    def __init__(
        self,
        coordinates: Sequence[Tensor],
        shape: Shape,
        index_dtype: DType = int64,
        is_csr: bool = False,
        is_coalesced: bool = False,
    ) -> None:
        if is_csr and not 2 <= len(coordinates) == len(shape) <= 3:
            raise InvalidArgumentError(f"a CSR tensor has 2 or 3 axes, but the shape is {list(shape)}.")
        self.coordinates, self.shape, self.index_dtype = tuple(coordinates), shape, index_dtype
        self.is_csr, self.is_coalesced = is_csr, is_coalesced
        self.depth, self.count = len(coordinates), coordinates[0]._shape[0]
        self.sizes, self.dense_shape = shape[: self.depth], shape[self.depth :]

    @cached_property
    def positions(self) -> Tensor:
        """Row-major, over the sparse axes."""
        return ravel(self.coordinates, self.sizes)

    @cached_property
    def rows(self) -> Tensor:
        """Counted through all the matrices of a batch."""
        return ravel(self.coordinates[:-1], self.sizes[:-1])

    @cached_property
    def columns(self) -> Tensor:
        """Counted through all the matrices of a batch."""
        return ravel((*self.coordinates[:-2], self.coordinates[-1]), self.sizes[:-2] + self.sizes[-1:])

    @cached_property
    def merged(self) -> tuple[Pattern, Tensor]:
        """The coalesced pattern, and which of its entries each of these falls on."""
        positions, device = self.positions, self.positions._device
        if not reduction.sum(positions[1:] <= positions[:-1], None, False):
            coordinates, slots = self.coordinates, arange(self.count, int64, device)
        elif (cells := math.prod(self.sizes)) <= 4 * self.count:  # Marking the cells is cheaper than a sort.
            marks = broadcast(full((), True, bool_, device), positions._shape)
            is_taken = index_put(full((cells,), False, bool_, device), positions, marks, 0)
            coordinates = tuple(unravel(flat_nonzero(is_taken), self.sizes))
            slots = take(cumsum(cast(is_taken, int64), 0) - 1, positions, 0)
        else:
            order = argsort(positions, True)
            positions = take(positions, order, 0)
            is_first = concat(full((1,), True, bool_, device), positions[1:] != positions[:-1], 0)
            firsts = take(order, flat_nonzero(is_first), 0)
            coordinates = tuple(take(coordinate, firsts, 0) for coordinate in self.coordinates)
            slots = index_put(order, order, cumsum(cast(is_first, int64), 0) - 1, 0)
        return Pattern(coordinates, self.shape, self.index_dtype, self.is_csr, True), slots

    @property
    def has_repeats(self) -> bool:
        return not self.is_coalesced and self.merged[0].count < self.count

    def indices(self) -> Tensor:
        return cast(concat(*(coordinate[None] for coordinate in self.coordinates), 0), self.index_dtype)

    def crows(self) -> Tensor:
        """For each matrix, where each row's entries start among that matrix's, and then their number."""
        batch, height, device = math.prod(self.shape[:-2]), self.shape[-2], self.rows._device
        rows = arange(batch, int64, device)[:, None] * height + arange(height + 1, int64, device)
        starts = reshape(places_in(self.rows, reshape(rows, (rows._numel,))), rows._shape)
        return cast(reshape(starts - starts[:, :1], (rows._numel,)), self.index_dtype)
