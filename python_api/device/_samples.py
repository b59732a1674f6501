"""The calls on which the conformance suite compares a device with the CPU.

A float64 array takes the dtype under test, and so does the dtype float64. Other arrays keep theirs.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.dtype import REALS, DType, bool_, float64, int64, uint8
from dygrad.kernels.devices.plugin import PRIMITIVES
from dygrad.kernels.dispatch.elementwise import Elementwise
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.dispatch.reduction import Reduction

Array = np.ndarray[Any, Any]
Sample = tuple[Any, ...]

_EDGES = np.array([0.0, -0.0, 1, -1, 2, -3, 0.5, 100, -100, np.inf, -np.inf, np.nan])
_OPERAND_SHAPES: list[list[tuple[int, ...]]] = [
    [(131,), (131,), (131,)],
    [(2, 3, 5), (3, 1), (5,)],
    [(), (3, 2), ()],
    [(), (), ()],
    [(0, 3), (3,), (3,)],
]
_SELECTIONS = [
    ((5, 3), np.array([4, 0, 4, -1, -5]), 0),
    ((2, 5, 3), np.array([[4, 4], [-1, 0]], np.int32), 1),
    ((3, 4), np.array(2), 1),
    ((7,), np.arange(300) % 7, 0),
    ((0, 3), np.array([1]), 1),
    ((4, 3), np.zeros(0, np.int64), 0),
]


class Exact:
    """An array that keeps its dtype, even float64."""

    def __init__(self, array: Array) -> None:
        self.array = array


def _values(*shape: int, seed: int = 0) -> Array:
    return np.asarray(np.random.default_rng([seed, *shape]).uniform(-3, 3, shape))


def in_dtype(array: Array, dtype: DType) -> Array:
    """The values that stand for a float64 array in `dtype`."""
    if dtype is bool_:
        return np.asarray(array > 0)
    if dtype.is_integer:
        array = np.trunc(2 * np.nan_to_num(array, posinf=50, neginf=-50)).clip(-127, 127)
        array = np.abs(array) if dtype is uint8 else array
    return np.asarray(array).astype(dtype.numpy)


def _elementwise(op: Elementwise, dtype: DType) -> Iterator[Sample]:
    def sample(*operands: Array | int) -> Sample:
        pairs = zip(op.operands, operands, strict=False)
        return tuple(np.asarray(x > 0) if name.endswith("bool") else x for name, x in pairs)

    count = len(op.operands)
    for shapes in _OPERAND_SHAPES:
        yield sample(*[_values(*shapes[i % 3], seed=i) for i in range(count)])
    yield sample(*[np.abs(_values(19, seed=i)) / 3.1 for i in range(count)])
    for position, name in enumerate(op.operands):
        if count > 1 and not name.endswith("bool") and dtype is not bool_:
            yield sample(*[2 if i == position else _values(3, 4, seed=i) for i in range(count)])
    if op.name in PRIMITIVES:
        yield sample(_EDGES[:, None], _EDGES, _EDGES[::-1])
        if dtype is int64 and op.name != "pow":
            large = np.array([2**63 - 1, -(2**63), 2**53 + 1, -(2**40) - 3, 7])
            yield sample(large[:, None], large, large)


def _reductions(op: Op) -> Iterator[Sample]:
    for axes, keepdim in [((0,), False), ((1,), True), ((0, 2), False), ((0, 1, 2), False)]:
        yield _values(3, 4, 5), axes, keepdim
    yield _values(), (), False
    yield _values(0, 3), (1,), False
    yield _values(0, 3), (0,), False
    yield np.array([[1, np.nan, 2], [-np.inf, -np.inf, -np.inf], [1, np.inf, 2]]), (1,), False
    if op.name != "prod":
        yield np.full(60_000, 0.7), (0,), False  # A plain running sum drifts.


def _lines() -> Iterator[tuple[Array, int]]:
    yield from [(_values(3, 4, 5), axis) for axis in (0, 1, -1)]
    yield from [(_values(), 0), (_values(0, 3), 1), (_values(300) / 3, 0)]
    yield np.array([[1, np.nan, 2, np.nan], [2, 3, 3, 0], [-np.inf] * 4]), 1


def _copies(dtype: DType) -> Iterator[Sample]:
    yield _values(2, 3, 5), _values(2, 3, 5, seed=1)
    yield _values(2, 3, 5), _values(3, 1)
    yield _values(), _values(seed=1)
    yield from [(_values(3, 4), number) for number in (True, 7, -2.7, 1e300)]
    if dtype is int64:
        yield _values(3), 2**53 + 1
    for source in REALS:
        edges = np.array([*_EDGES, 2.7, -2.7, 300, 6e4, 1 + 2.0**-8, 1 + 3 * 2.0**-11])
        yield _values(len(edges)), Exact(in_dtype(edges, source))


def _products() -> Iterator[Sample]:
    yield _values(5, 7), _values(7, 9), None, False, False, 1.0, 0.0
    yield _values(7, 5), _values(9, 7), _values(9), True, True, 2.0, -3.0
    yield _values(2, 1, 3, 4), _values(3, 5, 4), _values(3, 3, 1), False, True, 1.0, 1.0
    yield _values(300, 2), _values(300, 33), None, True, False, 1.0, 0.0
    yield _values(3, 0), _values(0, 2), _values(3, 2), False, False, 1.0, 1.0
    yield _values(0, 3), _values(3, 2), None, False, False, 1.0, 0.0


def samples(op: Op, dtype: DType) -> Iterator[Sample]:
    """Calls for any primitive, elementwise op or reduction. Those that the CPU refuses are left out later."""
    if isinstance(op, Elementwise):
        yield from _elementwise(op, dtype)
    elif isinstance(op, Reduction):
        yield from _reductions(op)
    elif op.name in ("argmax", "argmin"):
        yield from [(x, axis, axis == 1) for x, axis in _lines()]
    elif op.name in ("cumsum", "cumprod"):
        yield from _lines()
    elif op.name == "copy":
        yield from _copies(dtype)
    elif op.name == "matmul":
        yield from _products()
    elif op.name == "arange":
        yield from [(count, float64, CPU) for count in (0, 1, 100)]
    elif op.name == "random_words":
        yield from [(shape, 2**64 - 5, 2**40 + 7, CPU) for shape in [(), (0,), (3, 7), (1001,)]]
    elif op.name == "take":
        yield from [(_values(*shape), index, axis) for shape, index, axis in _SELECTIONS]
    elif op.name in ("index_add", "index_put"):
        for shape, index, axis in _SELECTIONS:
            updates = _values(*shape[:axis], *index.shape, *shape[axis + 1 :], seed=1)
            yield _values(*shape), index, updates, axis


def bad_indices(op: Op) -> Iterator[Sample]:
    """Calls that must be reported as an IndexError, and must write nothing."""
    for bad in (4, -5, 2**63 - 1) if op.name in ("take", "index_add", "index_put") else ():
        values = [] if op.name == "take" else [_values(2, 3)]
        yield _values(4, 3), np.array([0, bad]), *values, 0
