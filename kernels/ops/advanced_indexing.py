"""NumPy's advanced indexing: keys that hold tensors, arrays, lists or masks beside the basic items.

The basic items make a view. Its indexed axes are brought together and merged into one, and the index
tensors become positions along that axis. Reading is then one take, and writing one index_put.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dygrad.kernels.core.device import Device
from dygrad.kernels.core.dtype import bool_, int32, int64
from dygrad.kernels.core.errors import DygradError, InvalidArgumentError, OutOfRangeError
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.tracing import Symbol
from dygrad.kernels.core.values import check_nesting
from dygrad.kernels.dispatch.interop import from_data, from_numpy
from dygrad.kernels.dispatch.write import assign
from dygrad.kernels.ops._axes import Shape, broadcasts_to
from dygrad.kernels.ops.checks import is_batched
from dygrad.kernels.ops.copy import cast, full, on_device
from dygrad.kernels.ops.index import flat_nonzero, index_add, index_put, ravel_index, take
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.view import broadcast, reshape, subscript, transpose

_WHOLE = slice(None)


class _Selection(NamedTuple):
    """`view`, with its axes from `axis` up to `stop` merged, indexed there by `positions`."""

    view: Tensor
    axis: int
    stop: int
    positions: Tensor

    def merged(self) -> Tensor:
        if self.stop == self.axis + 1:
            return self.view
        shape, axis, stop = self.view._shape, self.axis, self.stop
        return reshape(self.view, (*shape[:axis], math.prod(shape[axis:stop]), *shape[stop:]))


def _not_an_index(what: str) -> OutOfRangeError:
    return OutOfRangeError(
        "indexing: an index must be an integer, a slice, None, ..., or a tensor, array or list of integers "
        f"or bools, but it is {what}."
    )


def _index_tensor(item: Any, device: Device) -> Tensor:
    if (tracer := current_tracer()) is not None and isinstance(item, list) and tracer.holds_traced(item):
        item = from_data(item, None, device)
    elif type(item) is list and set(map(type, item)) == {int} and min(item) >= -(2**63) and max(item) < 2**63:
        return from_data(item, None, device)
    if not isinstance(item, Tensor):
        check_nesting(item, "indexing", "an index")
        try:
            array = np.asarray(item)
        except ValueError:
            raise _not_an_index("a ragged list") from None
        if array.size == 0 and not isinstance(item, np.ndarray) and array.dtype.kind == "f":
            array = array.astype(np.int64)
        if array.dtype.kind not in "biu":
            raise _not_an_index(f"a {type(item).__name__} that holds {array.dtype.name}")
        if array.dtype.kind == "u":
            # One too large for int64 must stay out of range, and not wrap.
            array = np.minimum(array.astype(np.uint64), np.uint64(2**63 - 1)).astype(np.int64)
        item = from_numpy(np.asarray(array), None, device)
    tensor: Tensor = on_device(item, device)
    if tensor.dtype in (int64, int32, bool_):
        return tensor
    if not tensor.dtype.is_integer:
        raise _not_an_index(f"a {tensor.dtype.name} tensor")
    return cast(tensor, int64)


def _is_integer(item: object) -> bool:
    return type(item) is int or isinstance(item, Symbol)


def _is_whole(item: object) -> bool:
    return type(item) is slice and item.start is item.stop is item.step is None


def _is_traced_data(index: Tensor) -> bool:
    return (tracer := current_tracer()) is not None and tracer.depends_on_data(index)


def _parsed(x: Tensor, key: tuple[Any, ...]) -> list[Any]:
    """The key as ints, slices, None, ... and tensors. A 0-d integer tensor acts as an int."""
    items = []
    for item in key:
        if item is not None and item is not ... and type(item) is not slice and not _is_integer(item):
            item = _index_tensor(item, x._device)
            if item.ndim == 0 and item.dtype is not bool_ and not (is_batched(item) or _is_traced_data(item)):
                item = item.item()
        items.append(item)
    return items


def _axes_used(item: object) -> int:
    if isinstance(item, Tensor) and item.dtype is bool_:
        return item.ndim
    return int(item is not None and item is not ...)


def _select(x: Tensor, items: list[Any]) -> _Selection:
    shape = x._shape
    unnamed = len(shape) - sum(map(_axes_used, items))
    if unnamed < 0:
        raise OutOfRangeError(f"indexing: the key names {len(shape) - unnamed} axes, but x is {x.shape}.")
    if sum(item is ... for item in items) > 1:
        raise OutOfRangeError("indexing: a key may hold only one ellipsis (...).")
    basic: list[Any] = []
    indexed_axes: list[int] = []
    indices, sizes, advanced_places = [], [], []
    x_axis = view_axis = 0
    for place, item in enumerate(items):
        used = made = unnamed if item is ... else _axes_used(item)
        if isinstance(item, Tensor):
            covered = shape[x_axis : x_axis + used]
            if item.dtype is bool_ and item._shape != covered:
                raise OutOfRangeError(
                    f"indexing: the mask at axis {x_axis} must have shape {list(covered)}, as x is "
                    f"{x.shape}, but it is {item.shape}."
                )
            # A mask indexes its axes as one. A 0-d mask indexes a new axis.
            indices.append(flat_nonzero(item) if item.dtype is bool_ else item)
            sizes.append(math.prod(covered))
            basic += [_WHOLE] * used or [None]
            made = max(used, 1)
            indexed_axes += range(view_axis, view_axis + made)
        else:
            basic.append(item)
            made = 1 if item is None else 0 if _is_integer(item) else used
        if isinstance(item, Tensor) or _is_integer(item):
            advanced_places.append(place)
        x_axis += used
        view_axis += made

    view = x if all(map(_is_whole, basic)) else subscript(x, tuple(basic))
    axis = indexed_axes[0]
    # The broadcast axes come first if anything separates the advanced items, among which NumPy counts ints.
    if advanced_places[-1] - advanced_places[0] >= len(advanced_places):
        others = [other for other in range(view.ndim) if other not in indexed_axes]
        view, axis = transpose(view, (*indexed_axes, *others)), 0
    return _Selection(view, axis, axis + len(indexed_axes), _positions(indices, tuple(sizes)))


def _positions(indices: Sequence[Tensor], sizes: Shape) -> Tensor:
    if len(indices) == 1:
        return indices[0]
    try:
        return ravel_index(*indices, sizes)
    except InvalidArgumentError:
        shapes = " and ".join(str(index.shape) for index in indices)
        raise OutOfRangeError(
            f"indexing: the indices must broadcast together, but they are {shapes}."
        ) from None


def _is_plain(key: tuple[Any, ...], x: Tensor) -> bool:
    """Whether the key is the common x[rows] or x[rows, columns], which needs no view."""
    for item in key:
        if not (isinstance(item, Tensor) and item.dtype is int64 and item.ndim and item._device is x._device):
            return False
    return 0 < len(key) <= x.ndim


def _select_plain(x: Tensor, key: tuple[Tensor, ...]) -> _Selection:
    return _Selection(x, 0, len(key), _positions(key, x._shape[: len(key)]))


def _in_place_of_view(copy: Tensor, x: Tensor) -> Tensor:
    """A batched or traced integer can pick only a copy. Any write that would show the difference raises."""
    if (tracer := current_tracer()) is not None:
        tracer.stand_for_view(copy, x)
        return copy
    copy._storage.payload.stand_for_view(x._storage)
    return subscript(copy, (...,))


def _picked(x: Tensor, items: list[Any]) -> Tensor:
    *leading, last = items
    is_index = isinstance(last, Tensor) and last.dtype is not bool_ and len(items) <= x.ndim
    if is_index and all(map(_is_whole, leading)):
        return take(x, last, len(leading))
    selection = _select(x, items)
    return take(selection.merged(), selection.positions, selection.axis)


def get(x: Tensor, key: tuple[Any, ...]) -> Tensor:
    """x[key]. It is a view if every tensor in the key is a 0-d integer, and else a copy."""
    try:
        if _is_plain(key, x):
            if len(key) == 1:
                return take(x, key[0], 0)
            selection = _select_plain(x, key)
            return take(selection.merged(), selection.positions, 0)
        items = _parsed(x, key)
        tensors = [item for item in items if isinstance(item, Tensor)]
        if not tensors:
            return subscript(x, tuple(items))
        is_copy = any(item.ndim or item.dtype is bool_ for item in tensors)
        return _picked(x, items) if is_copy else _in_place_of_view(_picked(x, items), x)
    except DygradError as error:
        error.attribute_to("indexing")
        raise


def fitted(value: Tensor | complex, shape: Shape, x: Tensor) -> Tensor:
    """`value` in x's dtype, on x's device and of this shape."""
    if not isinstance(value, Tensor):
        return broadcast(full((), value, x.dtype, x._device), shape)
    converted = on_device(value, x._device)
    if converted.dtype is not x.dtype:
        converted = cast(converted, x.dtype)
    own = value._shape
    if current_tracer() is None and own == shape:
        return converted
    extra = max(len(own) - len(shape), 0)
    if not broadcasts_to(own, (1,) * extra + shape):
        raise InvalidArgumentError(
            f"indexing: value must broadcast to the selection's shape {list(shape)}, but it is {value.shape}."
        )
    return broadcast(reshape(converted, own[extra:]), shape)


def _fills_mask(x: Tensor, items: list[Any], value: Tensor | complex) -> bool:
    mask = items[0]
    is_mask = len(items) == 1 and isinstance(mask, Tensor) and mask.dtype is bool_
    if not is_mask or mask._shape != x._shape[: mask.ndim if mask._device.level else None]:
        return False
    # Picking rows is quicker than a pass over all of x, but a batch has no one number of them.
    rest = x.ndim - mask.ndim
    return (not isinstance(value, Tensor) or value.ndim <= rest) and (not rest or is_batched(mask))


def _write(x: Tensor, items: list[Any], value: Tensor | complex, accumulate: bool) -> None:
    if not any(isinstance(item, Tensor) for item in items):
        target = subscript(x, tuple(items))
        value = fitted(value, target._shape, x)
        assign(target, target + value if accumulate else value)
        return
    if not accumulate and not x.dtype.is_complex and _fills_mask(x, items, value):
        mask, rest = items[0], x._shape[items[0].ndim :]
        mask = reshape(mask, mask._shape + (1,) * len(rest)) if rest else mask
        assign(x, where(mask, fitted(value, rest, x), x))
        return
    _write_selected(x, _select(x, items), value, accumulate)


def _write_selected(x: Tensor, selection: _Selection, value: Tensor | complex, accumulate: bool) -> None:
    view, axis, stop, positions = selection
    values = fitted(value, view._shape[:axis] + positions._shape + view._shape[stop:], x)
    update, merged = index_add if accumulate else index_put, selection.merged()
    if merged._storage is x._storage:
        update.inplace(merged, positions, values, axis)
    else:
        assign(view, reshape(update.inplace(merged, positions, values, axis), view._shape))


def put(x: Tensor, key: tuple[Any, ...], value: Tensor | complex, accumulate: bool = False) -> None:
    """x[key] = value. With `accumulate` it adds instead, once for each time that the key names a place."""
    try:
        if _is_plain(key, x):
            _write_selected(x, _select_plain(x, key), value, accumulate)
        else:
            _write(x, _parsed(x, key), value, accumulate)
    except DygradError as error:
        error.attribute_to("indexing")
        raise
