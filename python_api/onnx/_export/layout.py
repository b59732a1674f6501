"""Views, copies and indexing."""

from functools import reduce
from itertools import pairwise
from typing import Any

from dygrad.kernels.core.dtype import DType, float32, int64
from dygrad.kernels.graph.program import Value
from dygrad.onnx._export import terms
from dygrad.onnx._export.table import Operand, exports, fixed
from dygrad.onnx._export.terms import (
    Term,
    UnexportableError,
    cast,
    constant,
    counting,
    filled,
    node,
    nodes,
    opset,
    product,
    reshape,
    unsqueeze,
    vector,
    where,
)
from dygrad.onnx._schemas import CODES

_END = 2**63 - 1

exports("cast", "clone", "reroute")(lambda x, *_: x.term)
exports("reshape")(lambda x, shape: reshape(x.term, shape))
exports("transpose")(lambda x, perm: terms.transpose(x.term, [axis % x.rank for axis in perm]))
exports("broadcast")(lambda x, shape: node("Expand", x.wide, vector(shape)))
exports("full")(lambda shape, value, dtype, device: filled(shape, value, dtype))
exports("arange")(lambda count, dtype, device: counting(count))


@exports("bitcast")
def bitcast(x: Operand, dtype: DType) -> Term:
    if dtype.itemsize != x.dtype.itemsize:
        raise UnexportableError("ONNX cannot view a tensor as a dtype of another width")
    return x.term if dtype is x.dtype else nodes("BitCast", [dtype], x.term, to=CODES[dtype])[0]


def spelled_out(key: tuple[Any, ...], rank: int) -> list[Any]:
    """Without the ellipsis, and with an item for every axis."""
    rest = [slice(None)] * (rank - sum(item is not None and item is not ... for item in key))
    items = [part for item in key for part in (rest if item is ... else [item])]
    return items if any(item is ... for item in key) else items + rest


def sliced(x: Term, parts: dict[int, slice]) -> Term:
    rows = []
    for axis, part in parts.items():
        step = 1 if part.step is None else part.step
        if part.start is None or part.stop is None:  # Its sign decides the missing end.
            fixed("step", step)
        if (part.start, part.stop, step) != (None, None, 1):
            start = (0 if step > 0 else -1) if part.start is None else part.start
            stop = (_END if step > 0 else -_END) if part.stop is None else part.stop
            rows.append(
                [n if type(n) is Term else max(-_END, min(n, _END)) for n in (start, stop, axis, step)]
            )
    if not rows:
        return x
    starts, ends, axes, steps = map(list, zip(*rows))
    if opset() < 10 and set(steps) == {1} and not any(type(n) is Term for n in starts + ends):
        return node("Slice", x, starts=starts, ends=ends, axes=axes)
    return node("Slice", x, *map(vector, (starts, ends, axes, steps)))


def _as_in_python(part: slice, size: Term | int) -> slice:
    """Going backwards from before the first element, ONNX takes that element, and Python nothing."""
    if part.step is None or part.start is None or (type(part.step) is not Term and part.step > 0):
        return part
    if type(part.start) is int and (part.start >= -1 or (type(size) is int and part.start + size >= 0)):
        return part
    stop = cast(-_END if part.stop is None else part.stop, int64)
    backwards = where(cast(part.start, int64) + size < 0, 0, stop)
    if type(part.step) is Term:
        return (
            part if part.stop is None else slice(part.start, where(part.step < 0, backwards, stop), part.step)
        )
    return slice(part.start, backwards, part.step)


@exports("subscript")
def subscript(x: Operand, key: tuple[Any, ...]) -> Term:
    items = spelled_out(key, x.rank)
    named = [item for item in items if item is not None]
    if x.term.op == "LastStep":
        return _last_step(x.term, items)
    parts = {
        axis: _as_in_python(item, x.shape[axis]) for axis, item in enumerate(named) if type(item) is slice
    }
    term = sliced(x.term, parts)
    for axis in reversed(range(x.rank)):
        if axis not in parts:
            term = node("Gather", term, cast(named[axis], int64), axis=axis)
    kept = [item for item in items if item is None or type(item) is slice]
    return unsqueeze(term, [axis for axis, item in enumerate(kept) if item is None])


def _last_step(states: Term, items: list[Any]) -> Term:
    if items != [states.attributes["step"], slice(None), slice(None)]:
        raise UnexportableError("ONNX's LSTM gives only the last cell state")
    assert states.inputs[0] is not None
    return states.inputs[0]


def pad(x: Term, amounts: list[Any], value: float) -> Term:
    if opset() < 11 and not any(type(amount) is Term for amount in amounts):
        return node("Pad", x, pads=amounts, value=float(value))
    return node("Pad", x, vector(amounts), constant(value, x.dtype))


def flat_indices(shape: list[Any]) -> Term:
    return reshape(counting(product(shape)), shape)


@exports("embed")
def embed(x: Operand, shape: tuple[Any, ...], key: tuple[Any, ...]) -> Term:
    items = spelled_out(key, len(shape))
    if all(type(item) is slice and item.step in (None, 1) for item in items):
        starts = [0 if item.start is None else item.start for item in items]
        if all(type(start) is int and start >= 0 for start in starts):
            after = [
                total - start - size
                if type(total) is type(size) is int
                else cast(total, int64) - size - start
                for total, start, size in zip(shape, starts, x.shape)
            ]
            return pad(x.wide, starts + after, 0)
    pattern = tuple(size if type(size) is int else None for size in shape)
    places = subscript(Operand(flat_indices(list(shape)), pattern), key)
    flat = _put(filled([product(shape)], 0, x.dtype), reshape(places, [-1]), reshape(x.term, [-1]), None)
    return reshape(flat, shape)


@exports("as_strided")
def as_strided(x: Operand, shape: tuple[Any, ...], strides: tuple[Any, ...], offset: Term | int) -> Term:
    places = cast(offset, int64)
    for axis, (size, stride) in enumerate(zip(shape, strides)):
        places = places + unsqueeze(counting(size) * stride, range(1, len(shape) - axis))
    return node("Gather", reshape(x.term, [-1]), places)


@exports("concat")
def concat(*args: Any, out: Value) -> Term:
    pieces = [cast(x.term, out.dtype) for x in args[:-1]]
    return node("Concat", *pieces, axis=args[-1] % len(out.shape)) if len(pieces) > 1 else pieces[0]


@exports("unbind")
def unbind(x: Operand, axis: int) -> list[Term]:
    return [node("Gather", x.term, constant(i), axis=axis % x.rank) for i in range(x.shape[axis])]


@exports("split")
def split(x: Operand, sizes: tuple[Any, ...], axis: int) -> list[Term]:
    dtypes = [x.dtype] * len(sizes)
    if opset() >= 13:
        return list(nodes("Split", dtypes, x.term, vector(sizes), axis=axis))
    if not any(type(size) is Term for size in sizes):
        return list(nodes("Split", dtypes, x.term, split=list(sizes), axis=axis))
    ends = [constant(0)]
    for size in sizes:
        ends.append(ends[-1] + size)
    return [sliced(x.term, {axis: slice(start, stop)}) for start, stop in pairwise(ends)]


@exports("take")
def take(x: Operand, index: Operand, axis: int) -> Term:
    return node("Gather", x.term, index.term, axis=axis)


@exports("embedding")
def embedding(weight: Operand, ids: Operand, padding_idx: int, sparse: bool) -> Term:
    rows = node("Gather", weight.term, ids.term)
    return (
        rows if padding_idx < 0 else where(unsqueeze(terms.equal(ids.term, padding_idx), [ids.rank]), 0, rows)
    )


def _put(x: Term, index: Term, values: Term, reduction: str | None) -> Term:
    """Along the first axis, by a vector of indices."""
    return node("ScatterND", x, unsqueeze(cast(index, int64), [1]), values, reduction=reduction)


def _updated(x: Operand, index: Operand, values: Operand, axis: int, reduction: str | None) -> Term:
    order = [axis, *range(axis), *range(axis + 1, x.rank)]
    rows = reshape(values.wide, [*x.shape[:axis], product(index.shape), *x.shape[axis + 1 :]])
    target, rows = (terms.transpose(each, order) for each in (x.wide, rows))
    result = _put(target, reshape(index.term, [-1]), rows, reduction)
    return terms.transpose(result, [order.index(i) for i in range(x.rank)])


exports("index_put")(lambda x, index, values, axis: _updated(x, index, values, axis, None))
exports("index_add")(lambda x, index, values, axis: _updated(x, index, values, axis, "add"))


@exports("ravel_index")
def ravel_index(*args: Any) -> Term:
    """A coordinate outside its axis gives a position outside any tensor, so that its user fails."""
    position, outside = constant(0), []
    for index, size in zip(args[:-1], args[-1]):
        place = cast(index.term, int64)
        place = where(place < 0, place + size, place)
        outside.append((place < 0) | ~(place < size))
        position = position * size + place
    return where(reduce(Term.__or__, outside), _END, position)


@exports("true_positions")
def true_positions(mask: Operand, count: object) -> Term:
    return terms.squeeze(node("NonZero", reshape(mask.term, [-1])), [0])


def _random(op: str, shape: tuple[Any, ...], dtype: DType, key: object, **attributes: float) -> Term:
    if type(key) is int:
        raise UnexportableError("ONNX cannot repeat the numbers of a fixed seed")
    settings = {name: float(fixed(name, value)) for name, value in attributes.items()}
    return node(op, filled(shape, 0, float32 if dtype.itemsize == 2 else dtype), **settings)


@exports("random_uniform")
def random_uniform(
    shape: tuple[Term | int, ...],
    low: float,
    high: float,
    least: float,
    most: float,
    dtype: DType,
    *key: object,
) -> Term:
    return _random("RandomUniformLike", shape, dtype, key[0], low=low, high=high)


@exports("random_normal")
def random_normal(shape: tuple[Term | int, ...], mean: float, std: float, dtype: DType, *key: object) -> Term:
    return _random("RandomNormalLike", shape, dtype, key[0], mean=mean, scale=std)


@exports("dropout")
def dropout(x: Operand, threshold: int, scale: float, *key: object) -> Term:
    dropped = _random("RandomUniformLike", tuple(x.shape), float32, key[0]) < threshold / 2**32
    return x.wide * (cast(~dropped, x.wide.dtype) * scale)
