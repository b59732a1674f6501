"""Gradients between a view and its base, when all that is known is where each lies in their storage."""

from math import prod
from typing import NamedTuple

from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.write import assign, overlaps_itself
from dygrad.kernels.ops.copy import full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import index_add
from dygrad.kernels.ops.view import as_strided, reshape


class Region(NamedTuple):
    """The arguments of as_strided."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int


class Placement(NamedTuple):
    """A base and a view of it, in a flat buffer of `size` elements. A contiguous `base` is None."""

    shape: tuple[int, ...]
    size: int
    base: Region | None
    view: Region


def placement(base: Tensor, view: Tensor) -> Placement:
    start, size, region = base._offset, base._numel, None
    if not base.is_contiguous():
        reaches = [stride * (length - 1) for length, stride in zip(base._shape, base._strides, strict=True)]
        start += sum(reach for reach in reaches if reach < 0)
        size = sum(map(abs, reaches)) + 1
        region = Region(base._shape, base._strides, base._offset - start)
    return Placement(base._shape, size, region, Region(view._shape, view._strides, view._offset - start))


def spread(gradient: Tensor, size: int, region: Region) -> Tensor:
    """The adjoint of as_strided: a flat tensor in which each element sums the places that show it."""
    flat = full((size,), 0, gradient.dtype, gradient._device)
    part = as_strided(flat, *region)
    if not overlaps_itself(part):
        assign(part, gradient)
        return flat
    count = (prod(region.shape),)
    positions = reshape(as_strided(arange(size, int64, gradient._device), *region), count)
    return index_add.inplace(flat, positions, reshape(gradient, count), 0)


def view_to_base(gradient: Tensor, where: Placement) -> Tensor:
    return _as_base(spread(gradient, where.size, where.view), where)


def split_at_write(gradient: Tensor, where: Placement) -> tuple[Tensor, Tensor]:
    """A base's gradient after a write to its view: the share of the old base, and of the written value.

    `gradient` is contiguous, and is used up.
    """
    flat = gradient if where.base is None else spread(gradient, where.size, where.base)
    part = as_strided(flat, *where.view)
    written = part.clone()
    assign(part, 0)
    return _as_base(flat, where), written


def _as_base(flat: Tensor, where: Placement) -> Tensor:
    return reshape(flat, where.shape) if where.base is None else as_strided(flat, *where.base)
