"""Reading and writing with one index for each element.

The index gives the coordinate on `axis`, and the element's own place gives the others. On those, x and the
index broadcast together. Values that meet at one place do so in row-major order.
"""

from collections.abc import Callable, Sequence
from functools import partial

from dygrad.kernels.core.dtype import ALL, REALS, DType, int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import broadcast_shapes
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.dispatch.general import General
from dygrad.kernels.dispatch.precision import UNTOUCHED
from dygrad.kernels.ops._axes import Shape, Spec, along
from dygrad.kernels.ops.copy import concat
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import check_indexing, check_values, index_add, index_put, ravel_index, take
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import maximum, minimum
from dygrad.kernels.ops.sort import argsort
from dygrad.kernels.ops.view import reshape


def named_shape(op: str, x: Tensor, index: Tensor, axis: int) -> Shape:
    """The shape of the elements that the index names."""
    shape, counts = check_indexing(op, x, index, axis), index._shape
    if len(counts) == len(shape):
        sizes = shape[:axis] + counts[axis : axis + 1] + shape[axis + 1 :]
        if current_tracer() is None and sizes == counts:
            return counts
        try:
            return broadcast_shapes(op, sizes, counts)
        except InvalidArgumentError:
            pass
    raise InvalidArgumentError(
        f"{op}: the index must have the rank of the tensor and broadcast with it on the axes other than "
        f"{axis}, but they are {index.shape} and {x.shape}."
    )


def flat_positions(x: Tensor, index: Tensor, axis: int) -> Tensor:
    """The row-major positions in x of the elements that the index names."""
    coordinates = [
        index if own == axis else reshape(arange(size, int64, x._device), (size,) + (1,) * (x.ndim - own - 1))
        for own, size in enumerate(x._shape)
    ]
    return ravel_index(*coordinates, x._shape)


def flat(x: Tensor) -> Tensor:
    return x if x.ndim == 1 else reshape(x, (x._numel,))


take_along = general(
    "take_along",
    "x, index",
    "axis: Axis",
    ALL,
    infer=lambda x, index, axis: (named_shape("take_along", x, index, axis), x.dtype),
    composite=lambda x, index, axis: take(flat(x), flat_positions(x, index, axis), 0),
    precision=UNTOUCHED,
    linear=True,
)


def _infer_update(op: str, x: Tensor, index: Tensor, values: Tensor, axis: int, *_: bool) -> Spec:
    return check_values(op, x, index, values, axis, named_shape(op, x, index, axis))


def _on_vectors(update: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """A composite from a function of x, the positions and the values, all as vectors."""

    def composite(x: Tensor, index: Tensor, values: Tensor, axis: int, *options: bool) -> Tensor:
        return reshape(
            update(flat(x), flat(flat_positions(x, index, axis)), flat(values), *options), x._shape
        )

    return composite


def _update(
    name: str,
    update: Callable[..., Tensor],
    options: str = "",
    dtypes: Sequence[DType] = ALL,
    linear: bool = False,
) -> General:
    infer, composite = partial(_infer_update, name), _on_vectors(update)
    attrs = f"axis: Axis{options}"
    return general(
        name, "x, index, values", attrs, dtypes, infer=infer, composite=composite, updates=True, linear=linear
    )


def products_in_runs(positions: Tensor, values: Tensor) -> Tensor:
    """Running products that start again wherever the position changes. Each round doubles their reach."""
    reach = 1
    while reach < positions._shape[0]:
        is_same = along(positions, 0, reach) == along(positions, 0, 0, -reach)
        later = along(values, 0, reach)
        later = where(is_same, later * where(is_same, along(values, 0, 0, -reach), True), later)
        values, reach = concat(along(values, 0, 0, reach), later, 0), 2 * reach
    return values


def _multiplied(x: Tensor, positions: Tensor, values: Tensor) -> Tensor:
    """Sorted by position, each run's product is in its last element, which index_put keeps."""
    order = argsort(positions, True)
    positions, values = take(positions, order, 0), take(values, order, 0)
    return index_put(x, positions, take(x, positions, 0) * products_in_runs(positions, values), 0)


def _extremes(x: Tensor, positions: Tensor, values: Tensor, largest: bool, include_self: bool) -> Tensor:
    """The extreme is written last. NaN sorts last, so it wins either way."""
    order = argsort(values if largest else -values if x.dtype.is_floating_point else ~values, True)
    positions, values = take(positions, order, 0), take(values, order, 0)
    if include_self:
        values = (maximum if largest else minimum)(take(x, positions, 0), values)
    return index_put(x, positions, values, 0)


# In place, these check every index before they write.
put_along = _update("put_along", lambda *vectors: index_put(*vectors, 0), linear=True)
add_along = _update("add_along", lambda *vectors: index_add(*vectors, 0), linear=True)
multiply_along = _update("multiply_along", _multiplied)
# A place that an index names becomes the extreme of its values and, with `include_self`, of its old element.
extreme_along = _update("extreme_along", _extremes, ", largest, include_self", dtypes=REALS)
