"""The one loop that eager code and programs run, and a bound on it for data that is only made up."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from dygrad.kernels.core.errors import UnimplementedError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.copy import concat
from dygrad.kernels.ops.view import subscript

_budget: ContextVar[Iterator[int] | None] = ContextVar("budget", default=None)


class TooManyIterationsError(UnimplementedError):
    pass


@contextmanager
def limited_iterations(count: int = 2000) -> Iterator[None]:
    """A block whose loops may run `count` iterations in all."""
    token = _budget.set(iter(range(1, count + 1)))
    try:
        yield
    finally:
        _budget.reset(token)


def count_iteration() -> None:
    if (budget := _budget.get()) is not None and not next(budget, 0):
        raise TooManyIterationsError("a loop does not end soon enough on made-up data.")


def iterate(
    condition: object, body: Callable[..., Sequence[Any]], state: Sequence[Any]
) -> tuple[Sequence[Any], list[Tensor]]:
    """`body(*state)` gives the next condition, the next state, and tensors that are stacked on a new axis.

    Returns the last state and those stacks, of which there are none if the body never ran.
    """
    count, collected = len(state), []
    while condition:
        count_iteration()
        condition, *results = body(*state)
        state = results[:count]
        if len(results) > count:
            collected.append([subscript(x, (None,)) for x in results[count:]])
    return state, [concat(*pieces, 0) for pieces in zip(*collected)]
