"""Nested arguments and results of the transforms."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from dygrad.eager.transforms.tangents import is_inexact
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.nesting import leaves, map_leaves
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.values import described

Function = Callable[..., Any]
Argnums = int | tuple[int, ...]


def named_after(function: Function, transformed: Function, op: str) -> Function:
    """Unlike functools.wraps, this leaves the attributes of a layer alone."""
    if not callable(function):
        raise InvalidTypeError(f"{op}: func must be callable, but it is {described(function)}.")
    for name in ("__name__", "__qualname__", "__doc__"):
        with suppress(AttributeError):
            setattr(transformed, name, getattr(function, name))
    return transformed


def rebuilt(nesting: Any, items: Iterable[Any]) -> Any:
    """The same nesting, with these leaves."""
    remaining = iter(items)
    return map_leaves(lambda _: next(remaining), nesting)


def float_leaves(value: object, op: str, what: str) -> list[Tensor]:
    found = leaves(value)
    for leaf in found:
        if type(leaf) is not Tensor and hasattr(leaf, "_stored"):
            raise InvalidTypeError(f"{op}: {what} cannot hold a sparse tensor. Use its values().")
        if not is_inexact(leaf):
            kind = f"a tensor of {leaf.dtype.name}" if isinstance(leaf, Tensor) else described(leaf)
            raise InvalidTypeError(f"{op}: {what} must hold only floating-point tensors, but one is {kind}.")
    if not found:
        raise InvalidArgumentError(f"{op}: {what} must hold at least one tensor.")
    return found


def leaves_like(model: Any, value: Any, op: str, what: str, like: str) -> list[Tensor]:
    """The tensors of `value`, which must be nested and shaped like `model`, in the model's order."""
    pairs: list[tuple[Any, Any]] = []
    try:
        map_leaves(lambda *pair: pairs.append(pair), model, value)
    except InvalidArgumentError:
        raise InvalidArgumentError(f"{op}: {what} must be nested like {like}.") from None
    for expected, given in pairs:
        if not isinstance(given, Tensor):
            raise InvalidTypeError(f"{op}: {what} must be nested like {like}, but one is {described(given)}.")
        if given._shape != expected._shape or given._device.real is not expected._device.real:
            raise InvalidArgumentError(
                f"{op}: {what} must have the shapes and devices of {like}, but one is {given.shape} on "
                f"{given._device} in place of {expected.shape} on {expected._device}."
            )
        if given.dtype.is_complex and not expected.dtype.is_complex:
            raise InvalidTypeError(
                f"{op}: {what} must be real to match {like}, but one is {given.dtype.name}."
            )
    return [given for _, given in pairs]


def split_aux(result: Any, has_aux: bool, op: str) -> tuple[Any, Any]:
    if not has_aux:
        return result, None
    if not isinstance(result, tuple) or len(result) != 2:
        raise InvalidArgumentError(f"{op}: with has_aux=True, the function must return (output, aux).")
    return result[0], result[1]


def chosen_by(
    argnums: Argnums, function: Function, args: Sequence[Any], keywords: dict[str, Any], op: str
) -> tuple[Function, tuple[Any, ...]]:
    """A function of just the arguments at `argnums`, and those arguments."""
    given = argnums if isinstance(argnums, tuple) else (argnums,)
    if not given or any(type(i) is not int for i in given):
        raise InvalidTypeError(f"{op}: argnums must be an int or a tuple of ints, but it is {argnums!r}.")
    positions = [i % len(args) for i in given if -len(args) <= i < len(args)]
    if len(set(positions)) < len(given):
        raise InvalidArgumentError(
            f"{op}: argnums must name distinct positional arguments, but it is {argnums}, "
            f"and there are {len(args)}."
        )

    def of_chosen(*chosen: Any) -> Any:
        replaced = dict(zip(positions, chosen))
        return function(*[replaced.get(i, arg) for i, arg in enumerate(args)], **keywords)

    return of_chosen, tuple([args[i] for i in positions])


def for_argnums(results: tuple[Any, ...], argnums: Argnums) -> Any:
    return results if isinstance(argnums, tuple) else results[0]
