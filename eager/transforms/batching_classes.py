"""Three ways to give an op a batch: as a new first axis, by broadcasting, or merged into one of its axes."""

from collections.abc import Sequence
from typing import Any

from dygrad.eager.transforms.batching import Call, with_rank
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.fft import resized
from dygrad.kernels.ops.view import reshape, transpose

# For each input or result, the axis that the batch merges into. None is an input that all examples share.
Places = Sequence[int | None]


def moved(x: Tensor, source: int, target: int) -> Tensor:
    if source == target:
        return x
    order = [axis for axis in range(x.ndim) if axis != source]
    return transpose(x, [*order[:target], source, *order[target:]])


def merged(x: Tensor, axis: int) -> Tensor:
    """A batch as one example, in which the examples follow each other along `axis`."""
    size, *shape = x._shape
    shape[axis] *= size
    return reshape(moved(x, 0, axis), shape)


def separated(x: Tensor, axis: int, size: int) -> Tensor:
    """Undoes `merged`, up to a reshape."""
    if not (axis and x._numel):
        return x
    shape = x._shape
    return moved(reshape(x, (*shape[:axis], size, shape[axis] // size, *shape[axis + 1 :])), axis, 0)


def _after_batch(kind: str | None, value: Any, size: int) -> Any:
    if kind == "Axis":
        return value + (value >= 0)
    if kind == "Axes":
        return tuple([axis + (axis >= 0) for axis in value])
    return (size, *value) if kind == "Shape" else value


def leading(call: Call, *args: Any, shared: Sequence[int] = ()) -> Any:
    """For an op that treats all places on an extra first axis alike. Inputs at `shared` lack that axis."""
    if shared and any(call.batched[position] for position in shared):
        return NotImplemented
    kinds = call.op.attr_kinds
    count = len(args) - len(kinds)
    inputs = [x if i in shared else call.spread(i, x) for i, x in enumerate(args[:count])]
    if "Axis" in kinds and all(x is None or x.ndim == 1 for x in inputs):  # A 0-d tensor has an axis 0 too.
        inputs = [with_rank(x, 1) for x in inputs]
    return call.op(*inputs, *[_after_batch(kind, x, call.size) for kind, x in zip(kinds, args[count:])])


def broadcasting(call: Call, *args: Any) -> Any:
    """For an op whose inputs broadcast together on their leading axes."""
    count = len(args) - len(call.op.attrs)
    inputs = [call.spread(i, x) for i, x in enumerate(args[:count])]
    rank = max([x.ndim for x in inputs]) - 1
    return call.op(*[with_rank(x, rank) for x in inputs], *args[count:])


def merging(call: Call, *args: Any, inputs: Places, results: Sequence[int] = ()) -> Any:
    """For an op that treats all places on some axis alike. By default that is the first of each result.

    A `Shape` attribute is that of the first result.
    """
    if any(is_batched and axis is None for is_batched, axis in zip(call.batched, inputs)):
        return NotImplemented
    op, size, place = call.op, call.size, results[0] if results else 0
    found = op(
        *[
            x if x is None or axis is None else merged(call.spread(i, x), axis)
            for i, (x, axis) in enumerate(zip(args, inputs))
        ],
        *[
            resized(x, place, size * x[place]) if kind == "Shape" else x
            for kind, x in zip(op.attr_kinds, args[len(inputs) :])
        ],
    )
    if not results:
        return found
    return [separated(x, axis, size) for x, axis in zip(found if type(found) is tuple else (found,), results)]
