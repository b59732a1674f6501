"""Small tensors that follow from sizes and constants, held as numbers.

An exported graph computes its shapes in int64 tensors. As numbers, they leave no step in the program, and a
fixed size stays fixed when it is joined with dynamic ones.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dygrad._capture.recording import untraced
from dygrad.kernels.core.device import current_device
from dygrad.kernels.core.dtype import DType, bool_, int32, int64
from dygrad.kernels.core.errors import UnimplementedError
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.interop import from_numpy
from dygrad.kernels.ops.copy import concat, full
from dygrad.kernels.ops.view import reshape

_MOST_ITEMS = 32

Call = Callable[[list[Any]], list[Any]]
# An op's results on Known arguments, as numbers and with no step in the program; or None, if it cannot tell.
SizeRule = Callable[[Call, list[Any]], "list[Known] | None"]


def is_fixed(number: object) -> bool:
    """False for a number that depends on the inputs' sizes."""
    return type(number) in (int, float, bool, complex)


def items_of(x: Tensor) -> list[Any]:
    items: list[Any] = reshape(x, (-1,)).tolist()
    return items


def _depth() -> int:
    return 0 if (tracer := current_tracer()) is None else int(tracer.recording.depth)


class Known:
    """A tensor whose values are known while converting. Its items and its Tensor are each made on demand."""

    def __init__(
        self, shape: Sequence[int], dtype: DType, items: list[Any] | None, tensor: Tensor | None = None
    ) -> None:
        self.shape, self.dtype, self._items, self._tensor = list(shape), dtype, items, tensor
        self.is_constant = items is not None and all(map(is_fixed, items))
        self._depth = _depth()  # What an inner graph makes on demand must stay in that graph.

    def items(self) -> list[Any]:
        items = items_of(self.tensor()) if self._items is None else self._items
        if self._depth == _depth():
            self._items = items
        return items

    def tensor(self) -> Tensor:
        if self._tensor is not None:
            return self._tensor
        if self.is_constant:
            tensor = from_numpy(np.array(self._items, self.dtype.numpy).reshape(self.shape))
        elif math.prod(self.shape) == 1:
            tensor = full(self.shape, self.items()[0], self.dtype, current_device())
        else:
            pieces = [full((1,), item, self.dtype, current_device()) for item in self.items()]
            tensor = reshape(concat(*pieces, 0), self.shape)
        if self.is_constant or self._depth == _depth():
            self._tensor = tensor
        return tensor


def as_tensor(value: Any) -> Any:
    return value.tensor() if type(value) is Known else value


def numbers_of(value: Tensor | Known) -> list[Any]:
    if isinstance(value, Known):
        return value.items()
    tracer = current_tracer()
    if tracer is None or not tracer.depends_on_data(value):
        return items_of(value)
    if value.dtype is bool_ or value.dtype.is_complex or not _is_small(value):
        raise UnimplementedError(f"a {value.dtype.name} {value.shape} that depends on data cannot be a size.")
    numbers: list[Any] = tracer.numbers_of(value)
    return numbers


def _is_small(x: object) -> bool:
    return isinstance(x, Tensor) and all(map(is_fixed, x.shape)) and math.prod(x.shape) <= _MOST_ITEMS


def stored(x: Tensor) -> Tensor | Known:
    """One of the model's own tensors."""
    return Known(x.shape, x.dtype, items_of(x), x) if _is_small(x) else x


def evaluate(size_rule: SizeRule | None, call: Call, args: list[Any]) -> list[Any]:
    """`call(args)`, where every argument is Known or absent."""
    if all(arg is None or arg.is_constant for arg in args):
        with untraced():
            made = call(args)
            if all(type(y) is Known or _is_small(y) for y in made):
                return [y if type(y) is Known else stored(y) for y in made]
        return call(args)  # A large result is smaller in the file as the step that makes it.
    results = size_rule and size_rule(call, args)
    return results or [Known(y.shape, y.dtype, None, y) if _is_small(y) else y for y in call(args)]


def _pairs(args: list[Any]) -> tuple[tuple[int, ...], list[tuple[Any, Any]]] | None:
    if len(args) != 2 or any(arg is None or arg.dtype not in (int32, int64) for arg in args):
        return None
    x, y = args
    grids = np.broadcast_arrays(*[np.arange(math.prod(arg.shape)).reshape(arg.shape) for arg in args])
    return grids[0].shape, [(x.items()[i], y.items()[j]) for i, j in zip(grids[0].flat, grids[1].flat)]


def arithmetic(function: Callable[[Any, Any], Any]) -> SizeRule:
    """For an elementwise op of two integers."""

    def rule(call: Call, args: list[Any]) -> list[Known] | None:
        if (found := _pairs(args)) is None or args[0].dtype is not args[1].dtype:
            return None
        return [Known(found[0], args[0].dtype, [function(*pair) for pair in found[1]])]

    return rule


def equal_to_negative(call: Call, args: list[Any]) -> list[Known] | None:
    """Exporters look for -1 among the sizes. Comparing with anything else would split the program in two."""
    if (found := _pairs(args)) is None or not (args[1].is_constant and max(args[1].items(), default=-1) < 0):
        return None
    return [Known(found[0], bool_, [bool(first == second) for first, second in found[1]])]


def moving(inputs: slice) -> SizeRule:
    """For an op that only moves the elements of these inputs about, or casts them."""
    return lambda call, args: _moved(call, args, range(len(args))[inputs])


def _moved(call: Call, args: list[Any], places: range) -> list[Known] | None:
    """Runs the op on the items' positions, to find where it puts each item."""
    others = [arg for place, arg in enumerate(args) if place not in places and arg is not None]
    dtype = args[places[0]].dtype
    if dtype not in (int32, int64) or not all(arg.is_constant for arg in others):
        return None
    items: list[Any] = []
    numbered = list(args)
    for place in places:
        start = len(items)
        items += args[place].items()
        numbered[place] = Known(args[place].shape, dtype, list(range(start, len(items))))
    with untraced():
        results = call(numbered)
        if not all(_is_small(y) and y.dtype in (int32, int64) for y in results):
            return None
        return [Known(y.shape, y.dtype, [items[position] for position in items_of(y)]) for y in results]
