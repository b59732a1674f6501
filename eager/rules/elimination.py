from dygrad.eager.rule import joint_rule, rule
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.ops._axes import along
from dygrad.kernels.ops._matrices import adjoint, in_triangle
from dygrad.kernels.ops.copy import concat
from dygrad.kernels.ops.elimination import lu, pivot_order, rows_in_order, substitute, triangles
from dygrad.kernels.ops.linalg import triangular_solve
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.sort import argsort


def _lu_grad(grads: tuple[Tensor, None], packed: Tensor, pivots: Tensor) -> Tensor:
    """The columns beyond the leading square are L^-1 times those of x, and the rows those of x times U^-1."""
    g, (rows, columns), rank = grads[0], packed._shape[-2:], pivots._shape[-1]
    square, g_square = packed[..., :rank, :rank], g[..., :rank, :rank]
    is_lower = in_triangle(square, upper=False, strict=True)

    def through_lower(y: Tensor) -> Tensor:
        return substitute(adjoint(square), y, True, True)

    def through_upper(y: Tensor) -> Tensor:
        return adjoint(substitute(square, adjoint(y), True, False))

    if columns > rank:
        rest = through_lower(along(g, -1, rank))
        g_square = g_square - where(is_lower, rest @ adjoint(along(packed, -1, rank)), 0)
    elif rows > rank:
        rest = through_upper(along(g, -2, rank))
        g_square = g_square - where(~is_lower, adjoint(along(packed, -2, rank)) @ rest, 0)
    lower, upper = triangles(square)
    result = through_upper(
        through_lower(where(is_lower, adjoint(lower) @ g_square, g_square @ adjoint(upper)))
    )
    if rows != columns:
        result = concat(result, rest, -1 if columns > rank else -2)
    return rows_in_order(result, argsort(pivot_order(pivots, rows), False))


def _substitution_rule(op: Op) -> None:
    def gradients(
        g: Tensor, needs: tuple[bool, bool], x: Tensor, out: Tensor, upper: bool, unit: bool
    ) -> tuple[Tensor | None, Tensor]:
        for_y = op(adjoint(x), g, not upper, unit)
        return where(in_triangle(x, upper, unit), -for_y @ adjoint(out), 0) if needs[0] else None, for_y

    joint_rule(op, gradients, complex=True)


rule(lu, x=_lu_grad, complex=True)
_substitution_rule(substitute)
_substitution_rule(triangular_solve)
