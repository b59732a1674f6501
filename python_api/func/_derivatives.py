"""Gradients, and products with the Jacobian from either side."""

from __future__ import annotations

from typing import Any

from dygrad._binding.api import api
from dygrad.eager.transforms import tangent_factors, tangent_layers, tangent_rules  # noqa: F401
from dygrad.eager.transforms.reverse import Pullback
from dygrad.eager.transforms.tangents import Tangents
from dygrad.func._arguments import (
    Argnums,
    Function,
    chosen_by,
    float_leaves,
    for_argnums,
    leaves_like,
    named_after,
    rebuilt,
    split_aux,
)
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.nesting import replace_leaves
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.values import described
from dygrad.kernels.ops.copy import cast, zeros_like


def pulled_back(
    op: str, func: Function, primals: tuple[Any, ...], has_aux: bool
) -> tuple[Any, Pullback, Any]:
    with Pullback(float_leaves(primals, op, "the arguments to differentiate")) as pullback:
        output, aux = split_aux(func(*rebuilt(primals, pullback.inputs)), has_aux, op)
    pullback.record(float_leaves(output, op, "the function's output"))
    return replace_leaves(output, pullback.released), pullback, replace_leaves(aux, pullback.released)


def pushed_forward(
    op: str,
    func: Function,
    primals: tuple[Any, ...],
    tangents: list[Tensor],
    has_aux: bool,
    strict: bool = False,
) -> tuple[Any, list[Tensor], Any]:
    with Tangents() as level:
        # A write to an argument changes its tangent too, which must not reach the caller's.
        duals = [
            level.wrap(x._shape, x, cast(t, x.dtype))
            for x, t in zip(float_leaves(primals, op, "the primals"), tangents)
        ]
        output, aux = split_aux(func(*rebuilt(primals, duals)), has_aux, op)
        parts = [level.unwrap(y) for y in float_leaves(output, op, "the function's output")]
        aux = replace_leaves(aux, lambda x: level.unwrap(x)[0])
    if strict and any(t is None for _, t in parts):
        raise InvalidArgumentError(f"{op}: with strict=True, every output must depend on the primals.")
    return rebuilt(output, [y for y, _ in parts]), [zeros_like(y) if t is None else t for y, t in parts], aux


def _grad_and_value(
    op: str, func: Function, argnums: Argnums, has_aux: bool, args: Any, keywords: Any
) -> Any:
    function, primals = chosen_by(argnums, func, args, keywords, op)
    value, pullback, aux = pulled_back(op, function, primals, has_aux)
    if not isinstance(value, Tensor) or value.ndim or value.dtype.is_complex:
        found = f"{value.dtype.name} {value.shape}" if isinstance(value, Tensor) else described(value)
        raise InvalidArgumentError(
            f"{op}: the function must return a real 0-d tensor, but it returned {found}. Reduce it with "
            "sum(), pass has_aux=True for further results, or use vjp or jacrev."
        )
    return for_argnums(rebuilt(primals, pullback([None])), argnums), value, aux


@api(aliases=False)
def grad(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """Turn a function with a scalar result into one that computes its gradient.

    The arguments need no `stop_gradient=False`, and no tensor's `grad` changes.

    Args:
        func: The function to transform.
        argnums: The position of the argument to differentiate by, or a tuple of them.
        has_aux: Whether `func` returns `(result, aux)`. The new function then returns `(gradient, aux)`.

    Returns:
        A function of the same arguments. Its result is shaped and nested like those at `argnums`.

    Examples:
        >>> dygrad.func.grad(lambda x: (x * x).sum())(dygrad.to_tensor([1.0, 3.0])).tolist()
        [2.0, 6.0]
    """

    def gradient_of(*args: Any, **keywords: Any) -> Any:
        gradient, _, aux = _grad_and_value("grad", func, argnums, has_aux, args, keywords)
        return (gradient, aux) if has_aux else gradient

    return named_after(func, gradient_of, "grad")


@api(aliases=False)
def grad_and_value(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """As `grad`, but the new function returns (gradient, what `func` returned)."""

    def both(*args: Any, **keywords: Any) -> Any:
        gradient, value, aux = _grad_and_value("grad_and_value", func, argnums, has_aux, args, keywords)
        return gradient, (value, aux) if has_aux else value

    return named_after(func, both, "grad_and_value")


@api(aliases=False)
def vjp(func: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Call a function, and get its vector-Jacobian product by reverse mode.

    Args:
        func: The function to call.
        *primals: Its arguments, which are float tensors or nests of them.
        has_aux: Whether `func` returns `(output, aux)`. Then `aux` is a third result.

    Returns:
        The output, and a function from cotangents of the output to a tuple of the primals' gradients.

    Examples:
        >>> y, pullback = dygrad.func.vjp(dygrad.square, dygrad.to_tensor([1.0, 3.0]))
        >>> pullback(dygrad.ones([2]))[0].tolist()
        [2.0, 6.0]
    """
    output, pullback, aux = pulled_back("vjp", func, primals, has_aux)

    def vjp_fn(cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None) -> Any:
        given = leaves_like(output, cotangents, "vjp", "the cotangents", "the output")
        return rebuilt(primals, pullback(given, retain_graph, create_graph))

    return (output, vjp_fn, aux) if has_aux else (output, vjp_fn)


@api(aliases=False)
def jvp(
    func: Function,
    primals: tuple[Any, ...],
    tangents: tuple[Any, ...],
    *,
    strict: bool = False,
    has_aux: bool = False,
) -> tuple[Any, ...]:
    """Call a function, and get its derivative in one direction by forward mode.

    Args:
        func: The function to call.
        primals: A tuple of its arguments.
        tangents: The direction, shaped and nested like `primals`.
        strict: Whether an output that does not depend on the primals is an error. Otherwise its tangent is
            zero.
        has_aux: Whether `func` returns `(output, aux)`. Then `aux` is a third result.

    Returns:
        The output, and its tangent.

    Examples:
        >>> y, tangent = dygrad.func.jvp(dygrad.square, (dygrad.to_tensor(3.0),), (dygrad.to_tensor(1.0),))
        >>> y.item(), tangent.item()
        (9.0, 6.0)
    """
    if not isinstance(primals, tuple):
        raise InvalidTypeError(f"jvp: primals must be a tuple of arguments, but it is {described(primals)}.")
    float_leaves(primals, "jvp", "the primals")
    given = leaves_like(primals, tangents, "jvp", "the tangents", "the primals")
    output, found, aux = pushed_forward("jvp", func, primals, given, has_aux, strict)
    return (output, rebuilt(output, found), aux) if has_aux else (output, rebuilt(output, found))
