"""Jacobians and Hessians: a product with the Jacobian, mapped over the rows of the identity."""

from __future__ import annotations

from itertools import accumulate
from typing import Any

from dygrad._binding.api import api
from dygrad.func._arguments import (
    Argnums,
    Function,
    chosen_by,
    float_leaves,
    for_argnums,
    named_after,
    rebuilt,
)
from dygrad.func._derivatives import pulled_back, pushed_forward
from dygrad.func._vmap import vmap
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.nesting import leaves
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import along
from dygrad.kernels.ops.copy import cast, concat
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.view import reshape, subscript


def _starts(tensors: list[Tensor], op: str) -> list[int]:
    """Where each begins, and where the last ends, when all are laid end to end."""
    if any(x.dtype.is_complex for x in tensors):
        raise InvalidTypeError(
            f"{op}: a complex tensor has no single Jacobian. Use as_real() and as_complex()."
        )
    return [0, *accumulate([x._numel for x in tensors])]


def _unit_vectors(tensors: list[Tensor], starts: list[int], first: int, last: int) -> list[Tensor]:
    """Rows `first` to `last` of the identity, cut into a batch for each tensor."""
    found = []
    for x, start in zip(tensors, starts):
        rows = subscript(arange(last - first, int64, x._device.real), (slice(None), None)) + (first - start)
        found.append(
            reshape(cast(rows == arange(x._numel, int64, x._device.real), x.dtype), (last - first, *x._shape))
        )
    return found


def _nested(outputs: Any, primals: tuple[Any, ...], argnums: Argnums, blocks: list[list[Tensor]]) -> Any:
    return rebuilt(outputs, [for_argnums(rebuilt(primals, row), argnums) for row in blocks])


@api(aliases=False)
def jacrev(
    func: Function, argnums: Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> Function:
    """Turn a function into one that computes its Jacobian by reverse mode, which suits few outputs.

    The Jacobian is nested like the output, with the arguments at `argnums` in each leaf.

    Args:
        func: The function to transform.
        argnums: The position of the argument to differentiate by, or a tuple of them.
        has_aux: Whether `func` returns `(output, aux)`. The new function then returns `(jacobian, aux)`.
        chunk_size: How many rows to compute at a time, to bound the memory.

    Returns:
        A function of the same arguments. Each block of its result has the output's axes, then the argument's.

    Examples:
        >>> dygrad.func.jacrev(dygrad.square)(dygrad.to_tensor([1.0, 3.0])).tolist()
        [[2.0, 0.0], [0.0, 6.0]]
    """
    if chunk_size is not None and (type(chunk_size) is not int or chunk_size < 1):
        raise InvalidArgumentError(f"jacrev: chunk_size must be a positive int or None, not {chunk_size!r}.")

    def jacobian_of(*args: Any, **keywords: Any) -> Any:
        function, primals = chosen_by(argnums, func, args, keywords, "jacrev")
        output, pullback, aux = pulled_back("jacrev", function, primals, has_aux)
        ys, xs = leaves(output), leaves(primals)
        _starts(xs, "jacrev")
        starts = _starts(ys, "jacrev")
        count, step = starts[-1], chunk_size or max(starts[-1], 1)
        rows_of = vmap(lambda cotangents: pullback(cotangents, True))
        chunks = [
            rows_of(_unit_vectors(ys, starts, first, min(first + step, count)))
            for first in range(0, max(count, 1), step)
        ]
        rows = chunks[0] if len(chunks) == 1 else [concat(*parts, 0) for parts in zip(*chunks)]
        blocks = [
            [reshape(along(part, 0, start, end), y._shape + x._shape) for x, part in zip(xs, rows)]
            for y, start, end in zip(ys, starts, starts[1:])
        ]
        jacobian = _nested(output, primals, argnums, blocks)
        return (jacobian, aux) if has_aux else jacobian

    return named_after(func, jacobian_of, "jacrev")


@api(aliases=False)
def jacfwd(
    func: Function, argnums: Argnums = 0, has_aux: bool = False, *, randomness: str = "error"
) -> Function:
    """Turn a function into one that computes its Jacobian by forward mode, which suits few inputs.

    Args:
        func: The function to transform.
        argnums: The position of the argument to differentiate by, or a tuple of them.
        has_aux: Whether `func` returns `(output, aux)`. The new function then returns `(jacobian, aux)`.
        randomness: As for `vmap`.

    Returns:
        A function of the same arguments, with the same result as that from `jacrev`.

    Examples:
        >>> dygrad.func.jacfwd(lambda x: x * dygrad.arange(3.0))(dygrad.to_tensor(5.0)).tolist()
        [0.0, 1.0, 2.0]
    """

    def jacobian_of(*args: Any, **keywords: Any) -> Any:
        function, primals = chosen_by(argnums, func, args, keywords, "jacfwd")
        xs = float_leaves(primals, "jacfwd", "the arguments to differentiate")
        starts, outputs = _starts(xs, "jacfwd"), []

        def column(tangents: list[Tensor]) -> tuple[list[Tensor], Any]:
            output, found, aux = pushed_forward("jacfwd", function, primals, tangents, has_aux)
            outputs.append(output)
            return found, aux

        columns, aux = vmap(column, 0, (-1, None), randomness)(_unit_vectors(xs, starts, 0, starts[-1]))
        _starts(columns, "jacfwd")
        blocks = [
            [
                reshape(along(part, part.ndim - 1, start, end), part._shape[:-1] + x._shape)
                for x, start, end in zip(xs, starts, starts[1:])
            ]
            for part in columns
        ]
        jacobian = _nested(outputs[0], primals, argnums, blocks)
        return (jacobian, aux) if has_aux else jacobian

    return named_after(func, jacobian_of, "jacfwd")


@api(aliases=False)
def hessian(func: Function, argnums: Argnums = 0) -> Function:
    """Turn a function into one that computes its second derivatives, by forward over reverse mode.

    Args:
        func: The function to transform.
        argnums: The position of the argument to differentiate by, or a tuple of them.

    Returns:
        A function of the same arguments. Its result has the output's axes, then the argument's twice.

    Examples:
        >>> dygrad.func.hessian(lambda x: (x**3).sum())(dygrad.to_tensor([1.0, 2.0])).tolist()
        [[6.0, 0.0], [0.0, 12.0]]
    """
    return jacfwd(jacrev(func, argnums), argnums)
