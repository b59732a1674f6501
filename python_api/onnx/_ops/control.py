"""Branches, loops and lists of tensors. None is left in the program: the path is followed while tracing."""

from typing import Any

from dygrad._capture.known import Known, as_tensor, is_fixed, numbers_of
from dygrad.kernels.core.dtype import DType, bool_, int64
from dygrad.kernels.core.errors import UnimplementedError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.copy import concat
from dygrad.onnx._ops.common import at, axis_of, require, stacked
from dygrad.onnx._ops.shapes import pieces
from dygrad.onnx._ops.table import Body, Metadata, Number, Static, Unconverted, maps


def _fixed(count: int) -> int:
    if not is_fixed(count):
        raise UnimplementedError("it is unrolled, so its length must not be dynamic. Fix that with --shape.")
    return int(count)


def _stacked(values: list[Any], axis: int) -> Tensor:
    if not values:
        raise UnimplementedError("it runs no step, so the shape of what it collects is not known.")
    return stacked([*map(as_tensor, values)], axis_of(axis, len(values[0].shape) + 1))


@maps("If")
def branch(condition: Number, *, then_branch: Body, else_branch: Body) -> tuple[Any, ...]:
    return tuple(then_branch() if condition else else_branch())


@maps("Loop")
def loop(
    count: Number = None, condition: Number = None, *initial: Unconverted, body: Body, outputs: int
) -> tuple[Any, ...]:
    require(count is not None or condition is not None, "it must have a trip count or a condition")
    rounds: list[list[Any]] = []
    states, goes_on = list(initial), condition is None or bool(condition)
    while goes_on and (count is None or len(rounds) < _fixed(count)):
        again, *results = body(Known([], int64, [len(rounds)]), Known([], bool_, [True]), *states)
        states = results[: len(states)]
        rounds.append(results[len(states) :])
        goes_on = condition is None or bool(numbers_of(again)[0])
    return *states, *[_stacked([each[i] for each in rounds], 0) for i in range(outputs - len(states))]


@maps("Scan")
def scan(
    *operands: Tensor,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: list[int] | None = None,
    scan_input_directions: list[int] | None = None,
    scan_output_axes: list[int] | None = None,
    scan_output_directions: list[int] | None = None,
    outputs: int,
) -> tuple[Any, ...]:
    require(0 < num_scan_inputs <= len(operands), "num_scan_inputs must count some of the inputs")
    states, scanned = list(operands[:-num_scan_inputs]), operands[-num_scan_inputs:]
    zeros = [0] * num_scan_inputs
    axes = [axis_of(axis, x.ndim) for x, axis in zip(scanned, scan_input_axes or zeros, strict=True)]
    lengths = {_fixed(x.shape[axis]) for x, axis in zip(scanned, axes)}
    require(len(lengths) == 1, "the scanned inputs must have one length")
    rounds = []
    for i in range(lengths.pop()):
        sources = zip(scanned, axes, scan_input_directions or zeros, strict=True)
        results = body(*states, *[at(x, axis, -1 - i if backwards else i) for x, axis, backwards in sources])
        states = results[: len(states)]
        rounds.append(results[len(states) :])
    zeros = [0] * (outputs - len(states))
    layouts = enumerate(zip(scan_output_axes or zeros, scan_output_directions or zeros, strict=True))
    return *states, *[
        _stacked([each[i] for each in rounds[:: -1 if back else 1]], axis) for i, (axis, back) in layouts
    ]


@maps("SequenceEmpty")
def empty_list(*, dtype: DType | None = None) -> list[Tensor]:
    return []


@maps("SequenceConstruct")
def new_list(*xs: Tensor) -> list[Tensor]:
    return list(xs)


@maps("SequenceLength")
def length_of(xs: Metadata) -> Known:
    return Known([], int64, [len(xs)])


@maps("SequenceAt")
def item_of(xs: list[Tensor], position: Number) -> Tensor:
    return xs[axis_of(_fixed(position), len(xs))]


@maps("SequenceInsert")
def inserted(xs: list[Tensor], x: Tensor, position: Number = None) -> list[Tensor]:
    place = len(xs) if position is None else _fixed(position)
    require(abs(place) <= len(xs), f"position must lie within the {len(xs)} tensors")
    return [*xs[:place], x, *xs[place:]]


@maps("SequenceErase")
def erased(xs: list[Tensor], position: Number = None) -> list[Tensor]:
    place = axis_of(-1 if position is None else _fixed(position), len(xs))
    return xs[:place] + xs[place + 1 :]


@maps("SplitToSequence")
def split_to_list(x: Tensor, split: Static = None, *, axis: int = 0, keepdims: int = 1) -> list[Tensor]:
    axis = axis_of(axis, x.ndim)
    if split is None:
        return [at(x, axis, slice(i, i + 1) if keepdims else i) for i in range(_fixed(x.shape[axis]))]
    if split.shape:
        return pieces(x, numbers_of(split), axis)
    (step,) = numbers_of(split)
    require(step > 0, "split must be positive")
    found: list[Tensor] = []
    while len(found) * step < x.shape[axis]:
        found.append(at(x, axis, slice(len(found) * step, (len(found) + 1) * step)))
    return found


@maps("ConcatFromSequence")
def joined(xs: list[Tensor], *, axis: int, new_axis: int = 0) -> Tensor:
    require(xs, "the sequence must not be empty")
    return _stacked(xs, axis) if new_axis else concat(*xs, axis_of(axis, xs[0].ndim))
