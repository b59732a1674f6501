"""The sparse tensor: a pattern, and an ordinary tensor of values, which carries the gradients."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from dygrad._binding.api import api
from dygrad._binding.operands import in_dtype
from dygrad.framework.printing import format_values
from dygrad.kernels.core.dtype import DType, int64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Shape as Size, Tensor, require_tensor
from dygrad.kernels.ops._axes import Shape, widen
from dygrad.kernels.ops.copy import clone, full, on_device
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import index_add, index_put, take
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.view import reshape
from dygrad.sparse._pattern import Pattern, places_in, unravel

if TYPE_CHECKING:
    _Base = Tensor
else:
    _Base = object

_NOT_DENSE = "a sparse tensor cannot be used here. Use the functions of dygrad.sparse, or to_dense() first."
# Tensor's members that mean the same for the values, and those that need nothing but other public members.
_OF_VALUES = """
clear_grad clear_gradient device dtype element_size get_device grad_fn is_complex is_cpu is_cuda
is_floating_point is_integer is_leaf itemsize layout name persistable place requires_grad retain_grad
retain_grads stop_gradient
"""
_SHARED = """
bfloat16 bool byte char cpu cuda dim double float half int is_selected_rows long ndimension
requires_grad_ short
"""


class _NotDenseError(InvalidTypeError, AttributeError):
    pass


def summed_at(values: Tensor, slots: Tensor, count: int) -> Tensor:
    """`count` rows, each the sum of the values for it."""
    wide = widen(values)
    zeros = full((count, *values._shape[1:]), 0, wide.dtype, values._device)
    return in_dtype(index_add.inplace(zeros, slots, wide, 0), values.dtype)


@api
class SparseTensor(_Base):
    """A COO or CSR tensor.

    To `isinstance` it is a Tensor, as in Paddle. It does not inherit from Tensor, so compiled code never
    takes it for dense memory, and Python code finds none of a dense tensor's members.
    """

    __slots__ = ("__weakref__", "_pattern", "_stored")
    __array_priority__ = 100

    def __init__(self, pattern: Pattern, stored: Tensor) -> None:
        self._pattern, self._stored = pattern, stored

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return Tensor

    def _as_dense(self) -> NoReturn:
        raise InvalidTypeError(_NOT_DENSE)

    def _refuse(self, *args: object, **keywords: object) -> NoReturn:
        self._as_dense()

    def __getattr__(self, name: str) -> NoReturn:
        if name in dir(Tensor):
            raise _NotDenseError(_NOT_DENSE)
        raise AttributeError(f"a sparse tensor has no attribute {name!r}")

    def _with(self, values: Tensor, pattern: Pattern | None = None) -> SparseTensor:
        """Values that are this tensor's own are copied, so that the two have separate gradients and flags."""
        return SparseTensor(pattern or self._pattern, clone(values) if values is self._stored else values)

    def _moved(
        self, values: Tensor, coordinates: Sequence[Tensor], shape: Shape, in_order: bool
    ) -> SparseTensor:
        """This layout with other entries. `in_order` if they kept their order and stayed apart."""
        own = self._pattern
        pattern = Pattern(coordinates, shape, own.index_dtype, own.is_csr, in_order and own.is_coalesced)
        moved = self._with(values, pattern)
        return moved._coalesced() if own.is_csr else moved

    def _coalesced(self) -> SparseTensor:
        if self._pattern.is_coalesced:
            return self
        pattern, slots = self._pattern.merged
        return SparseTensor(pattern, summed_at(self._stored, slots, pattern.count))

    def _distinct(self) -> SparseTensor:
        """With no entry repeated, and in the same order if none was."""
        return self._coalesced() if self._pattern.has_repeats else self

    def _deepened(self, depth: int) -> SparseTensor:
        """With at least `depth` sparse axes."""
        own = self._pattern
        if depth <= own.depth:
            return self
        block = math.prod(own.shape[own.depth : depth])
        positions = own.positions[:, None] * block + arange(block, int64, self._stored._device)
        coordinates = unravel(reshape(positions, (own.count * block,)), own.shape[:depth])
        values = reshape(self._stored, (own.count * block, *own.shape[depth:]))
        return self._moved(values, coordinates, own.shape, True)

    def _sampled(self, other: Tensor) -> Tensor:
        """The values that a dense or sparse tensor of this shape has at these entries."""
        own = self._pattern
        if other.shape != self.shape:
            raise InvalidArgumentError(f"the shapes must be the same, not {other.shape} and {self.shape}.")
        if isinstance(other, SparseTensor) and other._pattern.depth == own.depth and other._pattern.count:
            if other._pattern is own and not own.has_repeats:
                return other._stored
            other = other._coalesced()
            known = other._pattern.positions
            found = places_in(known[:-1], own.positions)
            is_there = reshape(
                take(known, found, 0) == own.positions, (own.count,) + (1,) * len(own.dense_shape)
            )
            return where(is_there, take(other._stored, found, 0), 0)
        dense = other.to_dense() if isinstance(other, SparseTensor) else other
        return take(reshape(dense, (math.prod(own.sizes), *own.dense_shape)), own.positions, 0)

    def _gradient_from(self, of_values: Tensor) -> SparseTensor:
        """Each repeat of an entry got that place's whole gradient, which must count once."""
        of_values = require_tensor(of_values, "grad", "the gradient")
        if not self._pattern.has_repeats:
            return SparseTensor(self._pattern, of_values)
        pattern, slots = self._pattern.merged
        ones = full(slots._shape + (1,) * len(pattern.dense_shape), 1, int64, slots._device)
        repeats = summed_at(ones, slots, pattern.count)
        return SparseTensor(pattern, summed_at(of_values, slots, pattern.count) / repeats)

    def _in_layout(self, is_csr: bool, index_dtype: DType | None = None) -> SparseTensor:
        own = self._pattern
        pattern = Pattern(
            own.coordinates, own.shape, index_dtype or own.index_dtype, is_csr, own.is_coalesced
        )
        return self._with(self._stored, pattern)

    def _layout_for(self, member: str, is_csr: bool) -> Pattern:
        if self._pattern.is_csr != is_csr:
            raise InvalidTypeError(f"{member}: the tensor must be in {'CSR' if is_csr else 'COO'} layout.")
        return self._pattern

    @property
    def shape(self) -> Any:
        return Size(self._pattern.shape)

    @property
    def ndim(self) -> int:
        return len(self._pattern.shape)

    @property
    def size(self) -> Any:
        return math.prod(self._pattern.shape)

    @property
    def grad(self) -> Tensor | Any:
        """The accumulated gradient at this tensor's entries, or None."""
        found = self._stored.grad
        return None if found is None else self._gradient_from(found)

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        self._stored.grad = None if value is None else self._sampled(value)

    def backward(self, grad_tensor: Tensor | None = None, *args: Any, **keywords: Any) -> None:
        """As for a dense tensor. The seed may be dense or sparse, and is read at this tensor's entries."""
        self._stored.backward(None if grad_tensor is None else self._sampled(grad_tensor), *args, **keywords)

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> Any:
        """Call `hook` with the sparse gradient when that is complete. It may return a replacement."""

        def on_values(gradient: Tensor) -> Tensor | None:
            replacement = hook(twin._gradient_from(gradient))
            return None if replacement is None else twin._sampled(replacement)

        twin = self.detach()  # The graph holds the hook, which must not hold the graph.
        return self._stored.register_hook(on_values)

    def is_dense(self) -> bool:
        return False

    def is_sparse(self) -> bool:
        return True

    def is_sparse_coo(self) -> bool:
        return not self._pattern.is_csr

    def is_sparse_csr(self) -> bool:
        return self._pattern.is_csr

    def is_coalesced(self) -> bool:
        """Whether the entries are known to be in row-major order, with none repeated."""
        return self._pattern.is_coalesced

    def sparse_dim(self) -> int:
        """The number of axes that have indices. A CSR tensor's batch axis does not count."""
        return 2 if self._pattern.is_csr else self._pattern.depth

    def dense_dim(self) -> int:
        """The number of axes of each value."""
        return len(self._pattern.dense_shape)

    def nnz(self) -> int:
        """The number of entries."""
        return self._pattern.count

    def values(self) -> Tensor:
        """The values, one for each entry. They are not a copy, and gradients flow through them."""
        return self._stored

    def indices(self) -> Tensor:
        """A copy of a COO tensor's coordinates, as [sparse_dim, nnz]."""
        return self._layout_for("indices", False).indices()

    def crows(self) -> Tensor:
        """Where each row of a CSR tensor starts among its matrix's entries, and where the last ends."""
        return self._layout_for("crows", True).crows()

    def cols(self) -> Tensor:
        """A copy of the column of each entry of a CSR tensor."""
        return self._layout_for("cols", True).coordinates[-1].cast(self._pattern.index_dtype)

    def coalesce(self, name: str | None = None) -> Tensor:
        """The entries in row-major order, with repeated ones summed."""
        merged = self._coalesced()
        return self._with(merged._stored, merged._pattern)

    def to_dense(self) -> Tensor:
        """The dense tensor. Repeated entries add up."""
        own, values = self._pattern, self._stored
        if not own.is_coalesced:
            return reshape(summed_at(values, own.positions, math.prod(own.sizes)), own.shape)
        zeros = full((math.prod(own.sizes), *own.dense_shape), 0, values.dtype, values._device)
        return reshape(index_put.inplace(zeros, own.positions, values, 0), own.shape)

    def to_sparse_coo(self, sparse_dim: int | None = None) -> Tensor:
        """The same entries in COO layout. They keep their number of sparse axes."""
        return self._in_layout(False) if self._pattern.is_csr else self

    def to_sparse_csr(self) -> Tensor:
        """The tensor in CSR layout."""
        return self if self._pattern.is_csr else self._deepened(self.ndim)._coalesced()._in_layout(True)

    def numpy(self, unused: bool = False) -> np.ndarray[Any, Any]:
        """The dense array."""
        return self.detach().to_dense().numpy()

    def detach(self) -> SparseTensor:
        return self._with(self._stored.detach())

    def clone(self) -> Tensor:
        return self._with(self._stored)

    def to(self, *args: Any, **keywords: Any) -> Tensor:
        """As for a dense tensor."""
        values, own = self._stored.to(*args, **keywords), self._pattern
        if values._device is not self._stored._device:
            coordinates = [on_device(coordinate, values._device) for coordinate in own.coordinates]
            own = Pattern(coordinates, own.shape, own.index_dtype, own.is_csr, own.is_coalesced)
            return SparseTensor(own, values)
        return self if values is self._stored else self._with(values)

    def astype(self, dtype: Any) -> Tensor:
        source = self._distinct()
        return source._with(source._stored.astype(dtype))

    cast = astype

    def is_same_shape(self, y: Tensor) -> bool:
        return Tensor.is_same_shape(self, y)

    def __len__(self) -> int:
        return self._pattern.shape[0]

    def __hash__(self) -> int:
        return id(self) >> 4

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        own = self._pattern
        return _unpickle, (self._stored, own.indices(), own.shape, own.is_csr, own.is_coalesced)

    def __repr__(self) -> str:
        names = ("crows", "cols", "values") if self._pattern.is_csr else ("indices", "values")
        heads = [f"       {name}=" for name in names]
        parts = [
            head + format_values(getattr(self, name)(), head) for name, head in zip(names, heads, strict=True)
        ]
        return (
            f"Tensor(shape={self.shape}, dtype={self.dtype.name}, place={self.place}, "
            f"stop_gradient={self.stop_gradient},\n" + ",\n".join(parts) + ")"
        )


def _of_values(name: str) -> property:
    return property(lambda x: getattr(x._stored, name), lambda x, value: setattr(x._stored, name, value))


for _name in _OF_VALUES.split():
    setattr(SparseTensor, _name, _of_values(_name))
for _name in _SHARED.split():
    setattr(SparseTensor, _name, getattr(Tensor, _name))
for _name in [
    "array",
    "bool",
    "dlpack",
    "eq",
    "float",
    "ge",
    "getitem",
    "gt",
    "index",
    "int",
    "iter",
    "le",
    "lt",
    "ne",
    "setitem",
]:
    setattr(SparseTensor, f"__{_name}__", SparseTensor._refuse)


def _unpickle(
    values: Tensor, indices: Tensor, shape: Shape, is_csr: bool, is_coalesced: bool
) -> SparseTensor:
    """Stored pickles name this function, so its path and its parameters must stay."""
    return SparseTensor(
        Pattern(list(indices.cast(int64)), shape, indices.dtype, is_csr, is_coalesced), values
    )


def require_sparse(x: object, op: str, arg: str = "x") -> SparseTensor:
    if isinstance(x, SparseTensor):
        return x
    kind = "a dense one. Convert it with to_sparse_coo()" if isinstance(x, Tensor) else type(x).__name__
    raise InvalidTypeError(f"{op}: {arg} must be a sparse tensor, but it is {kind}.")
