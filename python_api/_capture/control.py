"""Branches and loops whose path may depend on data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from dygrad._capture.known import as_tensor, numbers_of
from dygrad.kernels.ops.copy import concat
from dygrad.kernels.ops.view import subscript

Body = Callable[..., Sequence[Any]]


def branch(condition: Any, then: Body, otherwise: Body) -> list[Any]:
    """The results of one of two functions. `condition` is a tensor or a Known with one element."""
    return list(then() if numbers_of(condition)[0] else otherwise())


def loop(condition: Any, body: Body, state: Sequence[Any]) -> list[Any]:
    """The last state. `body(*state)` gives the next condition, the next state, and tensors to be stacked."""
    rounds = []
    while numbers_of(condition)[0]:
        condition, *results = body(*state)
        state = results[: len(state)]
        rounds.append([subscript(as_tensor(x), (None,)) for x in results[len(state) :]])
    return [*state, *[concat(*pieces, 0) for pieces in zip(*rounds)]]
