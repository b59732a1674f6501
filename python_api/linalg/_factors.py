"""Factorisations."""

from typing import Any

from dygrad._binding.api import api
from dygrad._binding.numbers import choice
from dygrad.kernels.core.dtype import DType
from dygrad.kernels.core.state import is_grad_enabled
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import linalg as ops
from dygrad.kernels.ops._matrices import adjoint, singular_values
from dygrad.kernels.ops.copy import contiguous
from dygrad.linalg._operands import matrices, narrowed

__all__ = ["cholesky", "eig", "eigh", "eigvals", "eigvalsh", "qr", "svd", "svdvals"]


@api(method=True)
def cholesky(x: Tensor, upper: bool = False, name: str | None = None) -> Tensor:
    """The lower triangle L with x = L @ L^H, or with `upper` its adjoint. Only that triangle of x is read."""
    x, dtype = matrices("cholesky", x, square=True)
    return narrowed(contiguous(adjoint(ops.cholesky(adjoint(x)))) if upper else ops.cholesky(x), dtype)


@api(method=True)
def qr(x: Tensor, mode: str = "reduced", name: str | None = None) -> Any:
    """Q with orthonormal columns and upper triangular R, with x = Q @ R.

    Mode "complete" makes Q square, and "r" returns R alone. The gradient needs independent leading columns.
    """
    x, dtype = matrices("qr", x)
    q, r = ops.qr(x, choice(mode, "qr", "mode", "reduced", "complete", "r") == "complete")
    return narrowed(r, dtype) if mode == "r" else (narrowed(q, dtype), narrowed(r, dtype))


@api
def svd(x: Tensor, full_matrices: bool = False, name: str | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """U, the descending singular values S, and VH, with x = U @ diag(S) @ VH."""
    x, dtype = matrices("svd", x)
    u, s, vh = ops.svd(x, bool(full_matrices))
    return narrowed(u, dtype), narrowed(s, dtype), narrowed(vh, dtype)


@api
def svdvals(x: Tensor, name: str | None = None) -> Tensor:
    """The singular values, descending."""
    x, dtype = matrices("svdvals", x)
    return narrowed(singular_values(x), dtype)


def _lower(op: str, x: Tensor, triangle: str) -> tuple[Tensor, DType]:
    x, dtype = matrices(op, x, square=True)
    return adjoint(x) if choice(triangle, op, "UPLO", "L", "U") == "U" else x, dtype


@api
def eigh(x: Tensor, UPLO: str = "L", name: str | None = None) -> tuple[Tensor, Tensor]:
    """The ascending eigenvalues and the eigenvectors, as columns, of a Hermitian matrix in one triangle."""
    x, dtype = _lower("eigh", x, UPLO)
    values, vectors = ops.eigh(x)
    return narrowed(values, dtype), narrowed(vectors, dtype)


@api(method=True)
def eigvalsh(x: Tensor, UPLO: str = "L", name: str | None = None) -> Tensor:
    """The eigenvalues that `eigh` gives."""
    x, dtype = _lower("eigvalsh", x, UPLO)
    needs_vectors = not x.stop_gradient and is_grad_enabled()
    return narrowed(ops.eigh(x)[0] if needs_vectors else ops.eigvalsh(x), dtype)


@api(method=True)
def eig(x: Tensor, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The complex eigenvalues, in no set order, and the eigenvectors as columns of length 1."""
    values, vectors = ops.eig(matrices("eig", x, square=True)[0])
    return values, vectors


@api(method=True)
def eigvals(x: Tensor, name: str | None = None) -> Tensor:
    """The eigenvalues that `eig` gives."""
    return ops.eig(matrices("eigvals", x, square=True)[0])[0]
