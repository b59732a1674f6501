"""Gradients between a view and its base, when all that is known is where each lies in their storage."""

from typing import NamedTuple

from dygrad.eager.accumulation.partial import AtStrides, PartialGradient
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.write import assign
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


def elements_of(tensor: Tensor) -> tuple[object, ...]:
    """A key that is equal for tensors that show the same memory in the same way."""
    return tensor._storage, tensor._offset, tensor._shape, tensor._strides, tensor.dtype


def placement(base: Tensor, view: Tensor) -> Placement:
    start, size, region = base._offset, base._numel, None
    if not base.is_contiguous():
        reaches = [stride * (length - 1) for length, stride in zip(base._shape, base._strides, strict=True)]
        start += sum(reach for reach in reaches if reach < 0)
        size = sum(map(abs, reaches)) + 1
        region = Region(base._shape, base._strides, base._offset - start)
    return Placement(base._shape, size, region, Region(view._shape, view._strides, view._offset - start))


def spread(gradient: Tensor, size: int, region: Region) -> Tensor:
    """The adjoint of as_strided, as a flat tensor."""
    return AtStrides(gradient, (size,), region).to_dense()


def view_to_base(gradient: Tensor, where: Placement) -> Tensor | PartialGradient:
    if where.base is None:
        return AtStrides(gradient, where.shape, where.view)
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
