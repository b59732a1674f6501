"""Branches, loops and sequences. The tracer follows a path that it can know, and any other is a step."""

from collections.abc import Sequence
from typing import Any

from dygrad._capture import control
from dygrad._capture.known import Known, as_tensor, is_fixed, numbers_of
from dygrad._capture.sequences import Stack, item_of, length_of, spliced, stacked
from dygrad.kernels.core.dtype import DType, bool_, int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.copy import concat
from dygrad.kernels.ops.logic import bitwise_and
from dygrad.kernels.ops.view import reshape
from dygrad.onnx._ops.common import at, axis_of, moved, require
from dygrad.onnx._ops.indexing import gather
from dygrad.onnx._ops.shapes import pieces
from dygrad.onnx._ops.table import Body, Metadata, Number, Static, Unconverted, maps

# A short loop is unrolled. Then the passes see across iterations, and its sequences may hold any shapes.
_MOST_UNROLLED = 64

Tensors = list[Tensor] | Stack


@maps("If")
def branch(condition: Unconverted, *, then_branch: Body, else_branch: Body) -> tuple[Any, ...]:
    return tuple(control.branch(condition, then_branch, else_branch))


def _is_constant(x: object) -> bool:
    return type(x) is Known and x.is_constant


def repeated(count: Any, condition: Any, body: Body, state: Sequence[Any]) -> list[Any]:
    """The last state, and the stacks. `body(i, *state)` gives a condition, the state, and items to stack."""
    size, items, done = len(state), list[list[Any]](), 0
    trips = count.items()[0] if _is_constant(count) else _MOST_UNROLLED + 1
    while trips <= _MOST_UNROLLED and (condition is None or _is_constant(condition)):
        if done >= trips or not (condition is None or control.holds(condition)):
            if done:
                return [*state, *[stacked(list(each)) for each in zip(*items)]]
            break
        again, *results = body(Known([], int64, [done]), *state)
        condition, state, done = None if condition is None else again, results[:size], done + 1
        items.append(results[size:])

    def goes_on(i: Tensor, again: Any) -> Any:
        if count is None or condition is None:
            return again if count is None else i < as_tensor(count)
        return bitwise_and(i < as_tensor(count), as_tensor(again))

    def iteration(i: Tensor, *state: Any) -> list[Any]:
        again, *results = body(i, *state)
        return [goes_on(i := i + 1, again), i, *results]

    first = Known([], int64, [done]).tensor()
    results = control.loop(goes_on(first, condition), iteration, [first, *state])[1:]
    stacks = [_joined(each, rest) for each, rest in zip(zip(*items), results[size:])]
    return [*results[:size], *stacks] if done else results


def _joined(first: Sequence[Any], rest: Tensor) -> Tensor:
    """An empty stack does not know all the sizes of its items."""
    return concat(stacked(list(first)), reshape(rest, (rest.shape[0], *first[0].shape)), 0)


@maps("Loop")
def loop(
    count: Unconverted = None, condition: Unconverted = None, *initial: Unconverted, body: Body
) -> tuple[Any, ...]:
    require(count is not None or condition is not None, "it must have a trip count or a condition")
    return tuple(
        repeated(count, condition, lambda i, *state: body(i, Known([], bool_, [True]), *state), initial)
    )


def _reversed_if(x: Tensor, axis: int, is_reversed: int) -> Tensor:
    return at(x, axis, slice(None, None, -1)) if is_reversed else x


@maps("Scan")
def scan(
    *operands: Tensor,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: list[int] | None = None,
    scan_input_directions: list[int] | None = None,
    scan_output_axes: list[int] | None = None,
    scan_output_directions: list[int] | None = None,
) -> tuple[Any, ...]:
    require(0 < num_scan_inputs <= len(operands), "num_scan_inputs must count some of the inputs")
    initial, zeros = operands[:-num_scan_inputs], [0] * num_scan_inputs
    layouts = zip(
        operands[len(initial) :], scan_input_axes or zeros, scan_input_directions or zeros, strict=True
    )
    rows = [_reversed_if(moved(x, axis_of(axis, x.ndim), 0), 0, back) for x, axis, back in layouts]
    length = rows[0].shape[0]
    require(all(x.shape[0] == length for x in rows), "the scanned inputs must have one length")

    def iteration(i: Any, *state: Any) -> list[Any]:
        return [None, *body(*state, *[gather(x, i) for x in rows])]

    results = repeated(Known([], int64, [length]), None, iteration, initial)
    state, stacks = results[: len(initial)], results[len(initial) :]
    zeros = [0] * len(stacks)
    layouts = zip(stacks, scan_output_axes or zeros, scan_output_directions or zeros, strict=True)
    return *state, *[moved(_reversed_if(x, 0, back), 0, axis_of(axis, x.ndim)) for x, axis, back in layouts]


@maps("SequenceEmpty")
def empty_list(*, dtype: DType | None = None) -> list[Tensor]:
    return []


@maps("SequenceConstruct")
def new_list(*xs: Tensor) -> list[Tensor]:
    return list(xs)


@maps("SequenceLength")
def length(xs: Metadata) -> Known:
    return Known([], int64, [length_of(xs)])


@maps("SequenceAt")
def item(xs: Tensors, position: Unconverted) -> Any:
    return item_of(xs, position)


@maps("SequenceInsert")
def inserted(xs: Tensors, x: Tensor, position: Number = None) -> Tensors:
    place = length_of(xs) if position is None else position
    return spliced(xs, place, place, x)


@maps("SequenceErase")
def erased(xs: Tensors, position: Number = None) -> Tensors:
    position = -1 if position is None else position
    require(-length_of(xs) <= position < length_of(xs), "position must lie within the sequence")
    return spliced(xs, place := position % length_of(xs), place + 1)


@maps("SplitToSequence")
def split_to_list(x: Tensor, split: Static = None, *, axis: int = 0, keepdims: int = 1) -> Tensors:
    axis = axis_of(axis, x.ndim)
    if split is None and not is_fixed(x.shape[axis]):
        return Stack(moved(at(x, axis + 1, None) if keepdims else x, axis, 0))
    if split is None:
        return [at(x, axis, slice(i, i + 1) if keepdims else i) for i in range(x.shape[axis])]
    if split.shape:
        return pieces(x, numbers_of(split), axis)
    (step,) = numbers_of(split)
    require(step > 0, "split must be positive")
    found: list[Tensor] = []
    while len(found) * step < x.shape[axis]:
        found.append(at(x, axis, slice(len(found) * step, (len(found) + 1) * step)))
    return found


@maps("ConcatFromSequence")
def joined(xs: Tensors, *, axis: int, new_axis: int = 0) -> Tensor:
    require(xs, "the sequence must not be empty")
    if isinstance(xs, list) and not new_axis:
        return concat(*xs, axis_of(axis, xs[0].ndim))
    whole = stacked(xs)
    axis = axis_of(axis, whole.ndim - (not new_axis))
    whole, shape = moved(whole, 0, axis), whole.shape
    return (
        whole
        if new_axis
        else reshape(whole, (*shape[1 : axis + 1], shape[0] * shape[axis + 1], *shape[axis + 2 :]))
    )
