"""Branches and loops whose path may depend on data. They run eagerly, and a tracer gets them as one step.

Their values are tensors, Knowns and sequences. A step has only tensors, each of one dtype and rank.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from dygrad._capture.inner_graphs import Inner, record_branch, record_loop, traced
from dygrad._capture.known import as_tensor, is_fixed, numbers_of
from dygrad._capture.sequences import (
    Stack as Stack,
    empty_stack,
    item_of as item_of,
    length_of as length_of,
    stacked as stacked,
    written as written,
)
from dygrad._capture.tracer import Tracer
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.errors import InvalidArgumentError, UnimplementedError
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.graph.loops import iterate
from dygrad.kernels.graph.program import Value
from dygrad.kernels.ops.view import reshape

Body = Callable[..., Sequence[Any]]


def needs_step(condition: Any) -> bool:
    """Whether a program can learn the condition only when it runs."""
    tracer = current_tracer()
    return tracer is not None and tracer.varies_with_data(as_tensor(condition))


def holds(condition: Any) -> bool:
    return bool(numbers_of(_checked(condition))[0])


def _checked(condition: Any) -> Any:
    if math.prod(condition.shape) != 1:
        raise InvalidArgumentError(f"a condition must have one element, but it is {condition.shape}.")
    return condition


def _is_sequence(x: object) -> bool:
    return isinstance(x, (list, Stack))


def _is_empty(x: object) -> bool:
    return isinstance(x, list) and not x


def _packed(x: Any, like: Value | None, is_strict: bool) -> Tensor:
    """As a tensor that can stand where `like` does. Exporters mix up the ranks of single numbers."""
    if _is_empty(x):
        return empty_stack(like.dtype, len(like.shape)) if like else empty_stack(int64, 1)
    tensor: Tensor = stacked(x) if _is_sequence(x) else as_tensor(x)
    is_single = like and all(is_fixed(size) and size == 1 for size in (*tensor.shape, *like.shape))
    if like and is_single and not is_strict and tensor.ndim < len(like.shape):
        return reshape(tensor, like.shape)
    return tensor


def _kind(value: Value) -> str:
    return f"{value.dtype.name} with {len(value.shape)} axes"


def branch(condition: Any, then: Body, otherwise: Body, is_strict: bool = False) -> list[Any]:
    """The results of one of two functions. `condition` is a tensor or a Known with one element."""
    tracer = current_tracer()
    if tracer is None or not needs_step(condition):
        return list(then() if holds(condition) else otherwise())
    returned: dict[Body, Sequence[Any]] = {}

    def side(function: Body, likes: Sequence[Value | None] = ()) -> Inner:
        def packed() -> list[Tensor]:
            results = returned[function] = function()
            return [_packed(x, likes[i] if likes else None, is_strict) for i, x in enumerate(results)]

        return traced(tracer, packed)

    def kinds() -> list[list[str]]:
        return [[*map(_kind, each.graph.outputs)] for each in sides]

    sides = [side(then), side(otherwise)]
    if [*map(_is_sequence, returned[then])] != [*map(_is_sequence, returned[otherwise])]:
        raise InvalidArgumentError("both branches must give as many results, and of the same kinds.")
    for own, function in enumerate((then, otherwise)):
        if kinds()[0] != kinds()[1]:
            sides[own] = side(function, sides[1 - own].graph.outputs)
    for position, (one, other) in enumerate(zip(*kinds())):
        if one != other:
            raise UnimplementedError(
                f"a saved branch gives one dtype and rank, but result {position} is {one}, or else {other}."
            )
    results = record_branch(tracer, as_tensor(_checked(condition)), *sides) if returned[then] else []
    return [Stack(x) if _is_sequence(old) else x for x, old in zip(results, returned[then])]


def loop(condition: Any, body: Body, state: Sequence[Any], is_strict: bool = False) -> list[Any]:
    """The last state. `body(*state)` gives the next condition, the next state, and tensors to be stacked."""
    if (tracer := current_tracer()) is not None:
        return _Loop(tracer, body, state, is_strict).recorded(as_tensor(_checked(condition)))

    def iteration(*state: Any) -> list[Any]:
        again, *results = body(*state)
        return [holds(again), *results[: len(state)], *map(as_tensor, results[len(state) :])]

    last, stacks = iterate(holds(condition), iteration, state)
    return [*last, *stacks]


class _Loop:
    """Traces a body until it is known which of the state it changes, and to what dtype and rank."""

    def __init__(self, tracer: Tracer, body: Body, state: Sequence[Any], is_strict: bool) -> None:
        self._tracer, self._body, self._state, self._is_strict = tracer, body, list(state), is_strict
        self._carried = list(range(len(state)))
        self._likes: dict[int, Value] = {}

    def _iteration(self, *tensors: Tensor) -> list[Tensor]:
        state = list(self._state)
        for i, x in zip(self._carried, tensors):
            if not _is_empty(state[i]) or i in self._likes:
                state[i] = Stack(x) if _is_sequence(state[i]) else x
        again, *results = self._body(*state)
        if [*map(_is_sequence, results[: len(state)])] != [*map(_is_sequence, state)]:
            raise InvalidArgumentError(
                "a loop's body must give as many values as it takes, of the same kinds."
            )
        carried = [
            x if _is_empty(results[i]) and _is_empty(state[i]) else self._packed(results[i], i)
            for i, x in zip(self._carried, tensors)
        ]
        return [as_tensor(_checked(again)), *carried, *map(as_tensor, results[len(state) :])]

    def _packed(self, x: Any, position: int) -> Tensor:
        return _packed(x, self._likes.get(position), self._is_strict)

    def recorded(self, condition: Tensor) -> list[Any]:
        while True:
            first = [self._packed(self._state[i], i) for i in self._carried]
            inner = traced(self._tracer, self._iteration, first)
            ports = [*enumerate(zip(self._carried, inner.graph.inputs, inner.returned[1:]))]
            # Weights that a body only hands on stay constants, which the passes can pack.
            changed = [i for _, (i, old, new) in ports if old is not new]
            unlike = {
                i: (old, new)
                for place, (i, old, new) in ports
                if _kind(old) != _kind(new) and (self._is_strict or inner.reads(place))
            }
            unlike |= {
                i: (old, new)
                for _, (i, old, new) in ports
                if _is_empty(self._state[i]) and i in changed and i not in self._likes
            }
            if changed == self._carried and not unlike:
                break
            for i, (old, new) in unlike.items():
                if i in self._likes:
                    raise UnimplementedError(
                        f"a saved loop keeps each dtype and rank, but value {i} of its state goes from "
                        f"{_kind(old)} to {_kind(new)}."
                    )
                self._likes[i] = max(new, old, key=lambda value: len(value.shape))
            self._carried = changed
        results = (
            record_loop(self._tracer, condition, self._iteration, first, inner) if inner.results[1:] else []
        )
        for i, x in zip(self._carried, results):
            self._state[i] = Stack(x) if _is_sequence(self._state[i]) else x
        return [*self._state, *results[len(self._carried) :]]
