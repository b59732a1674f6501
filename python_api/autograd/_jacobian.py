"""Whole Jacobians and Hessians, whose rows are computed when they are indexed, many in one pass."""

from collections.abc import Sequence
from contextlib import suppress
from math import prod
from typing import Any

import dygrad
from dygrad._binding.api import api
from dygrad.autograd import _engine
from dygrad.autograd._backward import Tensors, as_tensors, grad
from dygrad.autograd._grad_mode import enable_grad
from dygrad.kernels.core.errors import InvalidArgumentError, PreconditionNotMetError
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.stand_in import StandIn
from dygrad.kernels.core.state import is_grad_enabled
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops.copy import concat, full, zeros_like
from dygrad.kernels.ops.view import reshape, unbind

_FEWEST_BATCHED = 8  # For fewer rows, vmap costs more than it saves.
_MOST_ELEMENTS = 1 << 20  # of one batched gradient


class Jacobian(StandIn):
    """The derivatives of `ys` by `xs`: [outputs, inputs], after the batch axis if there is one.

    Each side is flattened, and a side with no axes is left out. Index it to get a tensor; anything else
    that a tensor can do works on the whole matrix.
    """

    def __init__(self, ys: Tensor, xs: Tensor, is_batched: bool = False) -> None:
        if is_batched and not (ys.ndim and xs.ndim and ys._shape[0] == xs._shape[0]):
            raise InvalidArgumentError(
                f"jacobian: with batch_axis=0, ys and xs must have the same first size, but ys is {ys.shape} "
                f"and xs is {xs.shape}."
            )
        self._ys, self._xs = ys, xs
        self._batch = ys._shape[: int(is_batched)]
        self._row_count, self._row_length = (prod(t._shape[len(self._batch) :]) for t in (ys, xs))
        self._has_rows, self._has_columns = ys.ndim > len(self._batch), xs.ndim > len(self._batch)
        self._rows: dict[bool, dict[int, Tensor]] = {False: {}, True: {}}  # by whether they were recorded

    @property
    def shape(self) -> list[int]:
        """The shape of the whole matrix, with any batch axis first."""
        return [*self._batch, *[self._row_count] * self._has_rows, *[self._row_length] * self._has_columns]

    def _seeds(self, rows: Sequence[int]) -> Tensor:
        seeds = full((len(rows), *self._batch, self._row_count), 0, self._ys.dtype, self._ys._device.real)
        for i, row in enumerate(rows):
            seeds[i, ..., row] = 1
        return reshape(seeds, (len(rows), *self._ys._shape))

    def _row_for(self, seed: Tensor) -> Tensor:
        found = _gradient(self._ys, self._xs, seed, is_grad_enabled())
        return reshape(found, (*self._batch, 1, self._row_length))

    def _computed(self, rows: Sequence[int]) -> Sequence[Tensor]:
        seeds = self._seeds(rows)
        if len(rows) >= _FEWEST_BATCHED:
            # A formula that reads the values of its gradient cannot be batched.
            with suppress(PreconditionNotMetError):
                return unbind(dygrad.func.vmap(self._row_for, randomness="same")(seeds), 0)
        return [self._row_for(seed) for seed in unbind(seeds, 0)]

    def _matrix(self, rows: Sequence[int]) -> Tensor:
        shape = (*self._batch, *[len(rows)] * self._has_rows, *[self._row_length] * self._has_columns)
        if not rows:
            return full(shape, 0, self._xs.dtype, self._xs._device)
        known = self._rows[is_grad_enabled()]
        missing = [row for row in rows if row not in known]
        step = _rows_in_a_pass(self._ys, self._xs) if len(missing) >= _FEWEST_BATCHED else 1
        for start in range(0, len(missing), step):
            part = missing[start : start + step]
            known.update(zip(part, self._computed(part)))
        return reshape(concat(*[known[row] for row in rows], len(self._batch)), shape)

    def __getitem__(self, key: Any) -> Tensor:
        items = list(key) if isinstance(key, tuple) else [key]
        rows, axis = range(self._row_count), len(self._batch)
        if self._has_rows and len(items) > axis and all(map(_is_plain, items)):
            if isinstance(items[axis], slice):
                rows, items[axis] = rows[items[axis]], slice(None)
            elif -len(rows) <= items[axis] < len(rows):
                rows, items[axis] = rows[items[axis] :][:1], 0
        return self._matrix(rows)[tuple(items)]

    def _as_dense(self) -> Tensor:
        return self._matrix(range(self._row_count))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape})"


class Hessian(Jacobian):
    """The second derivatives of a number, or of one for each sample."""


def _is_plain(item: object) -> bool:
    """An int, or a valid slice of ints. The whole matrix takes any other index."""
    if type(item) is not slice:
        return type(item) is int
    return {type(item.start), type(item.stop), type(item.step)} <= {int, type(None)} and item.step != 0


def _gradient(ys: Tensor, xs: Tensor, seed: Tensor | None, create_graph: bool) -> Tensor:
    if xs.stop_gradient:
        raise InvalidArgumentError(
            "jacobian: xs must have stop_gradient=False before ys is computed from it."
        )
    (found,) = grad(ys, xs, seed, retain_graph=True, create_graph=create_graph, allow_unused=True)
    return zeros_like(xs) if found is None else require_tensor(found, "jacobian", "the gradient")


def _rows_in_a_pass(ys: Tensor, xs: Tensor) -> int:
    """One if backward would call a hook or a PyLayer, which may expect to read its gradient."""
    if ys.grad_fn is None or current_tracer() is not None:
        return 1
    end, pending = xs.grad_fn, [ys.grad_fn]
    seen, largest = set(pending), max(xs._numel, ys._numel, 1)
    while pending:
        node = pending.pop()
        following = () if node is end else node.next_functions
        if (following and isinstance(node, _engine.FunctionNode)) or (
            node._hooks and (following or node is end)
        ):
            return 1
        if following:
            largest = max([largest, *map(prod, node._output_shapes())])
            pending += {*following} - seen
            seen.update(following)
    return max(_MOST_ELEMENTS // largest, 1)


def _is_batched(batch_axis: int | None, op: str) -> bool:
    if batch_axis not in (None, 0):
        raise InvalidArgumentError(f"{op}: batch_axis must be None or 0, but it is {batch_axis!r}.")
    return batch_axis is not None


def _table(kind: type[Jacobian], ys: Tensors, xs: Tensors, is_batched: bool) -> Any:
    """One matrix, or tuples of them: first by ys, then by xs."""
    if not isinstance(ys, Tensor):
        return tuple(_table(kind, y, xs, is_batched) for y in as_tensors(ys, "jacobian", "ys"))
    if not isinstance(xs, Tensor):
        return tuple(kind(ys, x, is_batched) for x in as_tensors(xs, "jacobian", "xs"))
    return kind(ys, xs, is_batched)


@api
def jacobian(ys: Tensors, xs: Tensors, batch_axis: int | None = None) -> Any:
    """The Jacobian of `ys` by `xs`. With batch_axis=0, samples must not depend on each other."""
    return _table(Jacobian, ys, xs, _is_batched(batch_axis, "jacobian"))


def slopes_of(ys: Tensor, xs: Tensors, is_batched: bool) -> list[Tensor]:
    if prod(require_tensor(ys, "hessian", "ys")._shape[int(is_batched) :]) != 1:
        each = " for each sample" if is_batched else ""
        raise InvalidArgumentError(f"hessian: ys must be one number{each}, but its shape is {ys.shape}.")
    with enable_grad():
        return [_gradient(ys, x, None, True) for x in as_tensors(xs, "hessian", "xs")]


@api
def hessian(ys: Tensor, xs: Tensors, batch_axis: int | None = None) -> Any:
    """The Hessian of `ys` by `xs`. With batch_axis=0, `ys` has one number for each sample."""
    is_batched = _is_batched(batch_axis, "hessian")
    slopes = slopes_of(ys, xs, is_batched)
    return _table(Hessian, slopes[0] if isinstance(xs, Tensor) else slopes, xs, is_batched)
