from dygrad.eager.rule import joint_rule, rule
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import along
from dygrad.kernels.ops._matrices import adjoint, diagonal_numbers
from dygrad.kernels.ops.copy import concat
from dygrad.kernels.ops.elimination import lu, pivot_order, rows_in_order, substitute, triangles
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.sort import argsort


def _lu_grad(grads: tuple[Tensor, None], packed: Tensor, pivots: Tensor) -> Tensor:
    """The columns beyond the leading square are L^-1 times those of x, and the rows those of x times U^-1."""
    g, (rows, columns), rank = grads[0], packed._shape[-2:], pivots._shape[-1]
    square, g_square = packed[..., :rank, :rank], g[..., :rank, :rank]
    numbers = diagonal_numbers(square)

    def through_lower(y: Tensor) -> Tensor:
        return substitute(adjoint(square), y, True, True)

    def through_upper(y: Tensor) -> Tensor:
        return adjoint(substitute(square, adjoint(y), True, False))

    if columns > rank:
        rest = through_lower(along(g, -1, rank))
        g_square = g_square - where(numbers < 0, rest @ adjoint(along(packed, -1, rank)), 0)
    elif rows > rank:
        rest = through_upper(along(g, -2, rank))
        g_square = g_square - where(numbers >= 0, adjoint(along(packed, -2, rank)) @ rest, 0)
    lower, upper = triangles(square)
    result = through_upper(
        through_lower(where(numbers < 0, adjoint(lower) @ g_square, g_square @ adjoint(upper)))
    )
    if rows != columns:
        result = concat(result, rest, -1 if columns > rank else -2)
    return rows_in_order(result, argsort(pivot_order(pivots, rows), False))


def _substitute_grad(
    g: Tensor, needs: tuple[bool, bool], x: Tensor, out: Tensor, upper: bool, unit: bool
) -> tuple[Tensor | None, Tensor]:
    for_y = substitute(adjoint(x), g, not upper, unit)
    is_read = diagonal_numbers(x) * (1 if upper else -1) >= int(unit)
    return where(is_read, -for_y @ adjoint(out), 0) if needs[0] else None, for_y


rule(lu, x=_lu_grad, complex=True)
joint_rule(substitute, _substitute_grad, complex=True)
