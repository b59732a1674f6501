"""Whole Jacobians and Hessians, computed a row at a time when they are indexed."""

from collections.abc import Sequence
from math import prod
from typing import Any

from dygrad._binding.api import api
from dygrad.autograd._backward import Tensors, as_tensors, grad
from dygrad.autograd._grad_mode import enable_grad
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.stand_in import StandIn
from dygrad.kernels.core.state import is_grad_enabled
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops.copy import concat, full, zeros_like
from dygrad.kernels.ops.view import reshape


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
        self._rows: dict[tuple[int, bool], Tensor] = {}

    @property
    def shape(self) -> list[int]:
        return [*self._batch, *[self._row_count] * self._has_rows, *[self._row_length] * self._has_columns]

    def _row(self, row: int) -> Tensor:
        key = row, is_grad_enabled()
        if key not in self._rows:
            seed = full((*self._batch, self._row_count), 0, self._ys.dtype, self._ys._device)
            seed[..., row] = 1
            found = _gradient(self._ys, self._xs, reshape(seed, self._ys._shape), is_grad_enabled())
            self._rows[key] = reshape(found, (*self._batch, 1, self._row_length))
        return self._rows[key]

    def _matrix(self, rows: Sequence[int]) -> Tensor:
        shape = (*self._batch, *[len(rows)] * self._has_rows, *[self._row_length] * self._has_columns)
        if not rows:
            return full(shape, 0, self._xs.dtype, self._xs._device)
        return reshape(concat(*[self._row(row) for row in rows], len(self._batch)), shape)

    def __getitem__(self, key: Any) -> Tensor:
        items = list(key) if isinstance(key, tuple) else [key]
        rows, axis = range(self._row_count), len(self._batch)
        if self._has_rows and len(items) > axis and all(type(item) in (int, slice) for item in items):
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


def _gradient(ys: Tensor, xs: Tensor, seed: Tensor | None, create_graph: bool) -> Tensor:
    if xs.stop_gradient:
        raise InvalidArgumentError(
            "jacobian: xs must have stop_gradient=False before ys is computed from it."
        )
    (found,) = grad(ys, xs, seed, retain_graph=True, create_graph=create_graph, allow_unused=True)
    return zeros_like(xs) if found is None else require_tensor(found, "jacobian", "the gradient")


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


@api
def hessian(ys: Tensor, xs: Tensors, batch_axis: int | None = None) -> Any:
    """The Hessian of `ys` by `xs`. With batch_axis=0, `ys` has one number for each sample."""
    is_batched = _is_batched(batch_axis, "hessian")
    ys = require_tensor(ys, "hessian", "ys")
    if prod(ys._shape[int(is_batched) :]) != 1:
        each = " for each sample" if is_batched else ""
        raise InvalidArgumentError(f"hessian: ys must be one number{each}, but its shape is {ys.shape}.")
    with enable_grad():
        slopes = [_gradient(ys, x, None, True) for x in as_tensors(xs, "hessian", "xs")]
    return _table(Hessian, slopes[0] if isinstance(xs, Tensor) else slopes, xs, is_batched)
