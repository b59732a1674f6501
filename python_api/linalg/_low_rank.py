"""The leading singular vectors, by the randomised method of Halko, Martinsson and Tropp."""

from dygrad._binding.api import api
from dygrad._binding.numbers import integer
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops import linalg as ops, reduction
from dygrad.kernels.ops._matrices import adjoint
from dygrad.kernels.ops.complex import real_dtype
from dygrad.kernels.ops.copy import contiguous
from dygrad.kernels.ops.random import draw_normal
from dygrad.kernels.ops.view import broadcast
from dygrad.linalg._operands import matrices, narrowed, without_autocast

__all__ = ["pca_lowrank", "svd_lowrank"]


@api(method=True, owns_errors=True)
@without_autocast
def svd_lowrank(
    x: Tensor, q: int | None = None, niter: int = 2, M: Tensor | None = None, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """U, S and V of rank q, at most 6 by default, with x - M near U @ diag(S) @ V^H.

    Each of `niter` rounds of subspace iteration makes them more exact.
    """
    x, dtype = matrices("svd_lowrank", x)
    if M is not None:
        x = x - broadcast(require_tensor(M, "svd_lowrank", "M"), x._shape)
    rank = min(x._shape[-2:])
    q = min(6, rank) if q is None else integer(q, "svd_lowrank", "q", 0)
    if q > rank > 0:
        raise InvalidArgumentError(f"svd_lowrank: q must be at most {rank}, as x is {x.shape}, but is {q}.")
    if integer(niter, "svd_lowrank", "niter", 0) > 1000:
        raise InvalidArgumentError(f"svd_lowrank: niter must be at most 1000, but is {niter}. Use svd.")
    noise = draw_normal((x._shape[-1], min(q, rank)), 0.0, 1.0, real_dtype(x.dtype), x._device)
    basis = ops.qr(x @ noise, False)[0]
    for _ in range(niter):
        basis = ops.qr(x @ ops.qr(adjoint(x) @ basis, False)[0], False)[0]
    u, s, vh = ops.svd(adjoint(basis) @ x, False)
    return narrowed(basis @ u, dtype), narrowed(s, dtype), narrowed(contiguous(adjoint(vh)), dtype)


@api(method=True, owns_errors=True)
def pca_lowrank(
    x: Tensor, q: int | None = None, center: bool = True, niter: int = 2, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """`svd_lowrank` of samples in rows, less their mean if `center`. V holds the principal directions."""
    wide = matrices("pca_lowrank", x)[0]
    return svd_lowrank(x, q, niter, reduction.mean(wide, -2, True) if center else None)
