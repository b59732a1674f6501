"""Tensor's members for sparse layouts. A sparse tensor has its own, so these serve the dense ones."""

import math

from dygrad._binding.api import api
from dygrad.kernels.core.dtype import bool_, int64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import parse_int
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.copy import cast
from dygrad.kernels.ops.index import flat_nonzero, take
from dygrad.kernels.ops.view import reshape
from dygrad.sparse._pattern import Pattern, unravel
from dygrad.sparse._tensor import SparseTensor, require_sparse


def _nonzero_entries(x: Tensor, depth: int, is_csr: bool) -> SparseTensor:
    sizes, block = x._shape[:depth], x._shape[depth:]
    rows = reshape(x, (math.prod(sizes), *block))
    kept: Tensor = cast(rows.detach(), bool_)
    positions = flat_nonzero(kept.any(tuple(range(1, kept.ndim))) if block else kept)
    pattern = Pattern(unravel(positions, sizes), x._shape, int64, is_csr, True)
    return SparseTensor(pattern, take(rows, positions, 0))


@api(method=True)
def to_sparse_coo(x: Tensor, sparse_dim: int) -> Tensor:
    """A COO tensor with indices for the first `sparse_dim` axes, of the values that are not all zero."""
    depth = parse_int(sparse_dim, "to_sparse_coo", "sparse_dim")
    if not 1 <= depth <= x.ndim:
        raise InvalidArgumentError(
            f"to_sparse_coo: sparse_dim must be from 1 to {x.ndim}, but it is {depth}."
        )
    return _nonzero_entries(x, depth, False)


@api(method=True)
def to_sparse_csr(x: Tensor) -> Tensor:
    """A CSR tensor of the elements that are not zero."""
    return _nonzero_entries(x, x.ndim, True)


@api(method=True)
def to_dense(x: Tensor) -> Tensor:
    """The dense tensor: itself, if it is dense."""
    return x


@api(method=True)
def is_sparse(x: Tensor) -> bool:
    """Whether the tensor is in COO or CSR layout."""
    return False


@api(method=True)
def is_sparse_coo(x: Tensor) -> bool:
    """Whether the tensor is in COO layout."""
    return False


@api(method=True)
def is_sparse_csr(x: Tensor) -> bool:
    """Whether the tensor is in CSR layout."""
    return False


@api(method=True)
def sparse_dim(x: Tensor) -> int:
    """The number of axes that have indices."""
    return 0


@api(method=True)
def dense_dim(x: Tensor) -> int:
    """The number of axes that have no indices."""
    return x.ndim


@api(method=True)
def nnz(x: Tensor) -> int:
    """The number of a sparse tensor's entries."""
    return require_sparse(x, "nnz").nnz()


@api(method=True)
def values(x: Tensor) -> Tensor:
    """A sparse tensor's values, one for each entry."""
    return require_sparse(x, "values").values()


@api(method=True)
def indices(x: Tensor) -> Tensor:
    """A COO tensor's coordinates, as [sparse_dim, nnz]."""
    return require_sparse(x, "indices").indices()


@api(method=True)
def crows(x: Tensor) -> Tensor:
    """Where each row of a CSR tensor starts."""
    return require_sparse(x, "crows").crows()


@api(method=True)
def cols(x: Tensor) -> Tensor:
    """The column of each entry of a CSR tensor."""
    return require_sparse(x, "cols").cols()


@api(method=True)
def is_coalesced(x: Tensor) -> bool:
    """Whether a sparse tensor's entries are known to be in row-major order, with none repeated."""
    return require_sparse(x, "is_coalesced").is_coalesced()


@api(method=True)
def coalesce(x: Tensor, name: str | None = None) -> Tensor:
    """A sparse tensor with its entries in row-major order, and repeated ones summed."""
    return require_sparse(x, "coalesce").coalesce()


@api(method=True)
def is_same_shape(x: Tensor, y: Tensor) -> bool:
    """Whether two tensors, dense or sparse, have the same shape."""
    if not isinstance(x, Tensor) or not isinstance(y, Tensor):
        raise InvalidTypeError("is_same_shape: x and y must be tensors.")
    return bool(x.shape == y.shape)
