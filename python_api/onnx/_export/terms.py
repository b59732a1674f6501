"""ONNX nodes as an expression graph of terms. Equal terms are one object, and unused ones are not written."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import defs

from dygrad.kernels.core.dtype import DType, as_dtype, bool_, float32, int32, int64
from dygrad.onnx._schemas import CODES, find_schema, formal_input, type_string

_PREDICATES = ("Equal", "Less", "LessOrEqual", "IsNaN", "IsInf")
_POSITIONS = ("Shape", "ArgMax", "ArgMin", "NonZero")


class UnexportableError(Exception):
    """Its text says what ONNX, or this opset of it, lacks."""


class Term:
    """An output of a node. "Input" and "Constant" stand for the graph's inputs and initializers."""

    def __init__(
        self, op: str, inputs: tuple[Term | None, ...], attributes: dict[str, Any], dtype: DType
    ) -> None:
        self.op, self.inputs, self.attributes, self.dtype = op, inputs, attributes, dtype
        self.siblings: tuple[Term, ...] = (self,)  # all outputs of its node
        self.name = ""

    def __add__(self, other: Term | float) -> Term:
        return apply("Add", self, other)

    def __sub__(self, other: Term | float) -> Term:
        return apply("Sub", self, other)

    def __mul__(self, other: Term | float) -> Term:
        return apply("Mul", self, other)

    def __truediv__(self, other: Term | float) -> Term:
        return apply("Div", self, other)

    def __lt__(self, other: Term | float) -> Term:
        return apply("Less", self, other)

    def __gt__(self, other: Term | float) -> Term:
        return apply("Less", other, self)

    def __and__(self, other: Term) -> Term:
        return node("And", self, other)

    def __or__(self, other: Term) -> Term:
        return node("Or", self, other)

    def __invert__(self) -> Term:
        return self.inputs[0] if self.op == "Not" and self.inputs[0] else node("Not", self)


class Terms:
    """All that one export has made."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.made: dict[Any, Term] = {}
        self.checked: set[Any] = set()


current: ContextVar[Terms] = ContextVar("terms")


def opset() -> int:
    return current.get().opset


def constant(value: ArrayLike, dtype: DType = int64) -> Term:
    with np.errstate(all="ignore"):
        return weight(np.asarray(value).astype(dtype.numpy), "")


def weight(array: np.ndarray, name: str) -> Term:
    """Equal arrays are stored once, however many steps or paths lay a weight out anew."""
    key = array.shape, array.dtype, hashlib.sha256(array.tobytes()).digest()
    term = current.get().made.setdefault(key, Term("Constant", (), {"value": array}, as_dtype(array.dtype)))
    term.name = term.name or name
    return term


def _require_op(op: str, dtypes: Sequence[DType | None], attributes: Sequence[str]) -> None:
    def has(version: int) -> bool:
        schema = find_schema(op, version)
        if schema is None or len(dtypes) > schema.max_input or set(attributes) - schema.attributes.keys():
            return False
        formals = [formal_input(schema, position) for position in range(len(dtypes))]
        return all(dtype is None or type_string(dtype) in each.types for dtype, each in zip(dtypes, formals))

    checked, key = current.get().checked, (op, tuple(dtypes), tuple(attributes))
    if key not in checked and not has(opset()):
        needed = next(filter(has, range(opset(), defs.onnx_opset_version() + 1)), None)
        if needed is None:
            names = ", ".join(dict.fromkeys(dtype.name for dtype in dtypes if dtype is not None))
            raise UnexportableError(f"ONNX's {op} does not take {names}")
        raise UnexportableError(f"it needs opset_version {needed} or later")
    checked.add(key)


def nodes(op: str, dtypes: Sequence[DType], *inputs: Term | None, **given: object) -> tuple[Term, ...]:
    """The outputs, of these dtypes, of a node. An attribute of None is left out."""
    while inputs and inputs[-1] is None:
        inputs = inputs[:-1]
    attributes = {name: tuple(x) if type(x) is list else x for name, x in given.items() if x is not None}
    _require_op(op, [None if each is None else each.dtype for each in inputs], list(attributes))
    made, key = current.get().made, (op, inputs, tuple(attributes.items()), len(dtypes))
    if key not in made or op.startswith("Random"):
        outputs = tuple(Term(op, inputs, attributes, dtype) for dtype in dtypes)
        for term in outputs:
            term.siblings = outputs
        made[key] = outputs[0]
    return made[key].siblings


def node(op: str, *inputs: Term | None, **attributes: object) -> Term:
    like = inputs[op == "Where"]
    assert like is not None
    dtype = bool_ if op in _PREDICATES else int64 if op in _POSITIONS else like.dtype
    return nodes(op, [dtype], *inputs, **attributes)[0]


def cast(x: Term | float, dtype: DType) -> Term:
    if not isinstance(x, Term):
        return constant(x, dtype)
    if x.dtype is dtype:
        return x
    if x.op == "Constant" and x.attributes["value"].size <= 8:
        return constant(x.attributes["value"], dtype)
    return nodes("Cast", [dtype], x, to=CODES[dtype])[0]


def compute_dtype(dtype: DType) -> DType:
    """The dtype to compute in. Runtimes have few kernels for bfloat16, bool and the narrow integers."""
    if dtype.is_floating_point:
        return float32 if dtype.name == "bfloat16" else dtype
    return dtype if dtype is int64 or dtype.is_complex else int32


def apply(op: str, *operands: Term | float, **attributes: object) -> Term:
    """Numbers take the dtype of the terms."""
    dtype = next(each.dtype for each in operands if isinstance(each, Term))
    return node(op, *[cast(each, dtype) for each in operands], **attributes)


def where(condition: Term, x: Term | float, y: Term | float) -> Term:
    dtype = next(each.dtype for each in (x, y) if isinstance(each, Term))
    return cast(
        node("Where", condition, *[cast(cast(each, dtype), compute_dtype(dtype)) for each in (x, y)]), dtype
    )


def equal(x: Term, y: Term | float) -> Term:
    if x.dtype.is_floating_point and opset() < 11:
        is_nan = node("IsNaN", x) | node("IsNaN", cast(y, x.dtype))
        return ~((x < y) | (x > y) | is_nan)
    return apply("Equal", x, y)


def modulo(x: Term, y: Term | float) -> Term:
    """With the sign of y."""
    if not x.dtype.is_floating_point and opset() >= 10:
        return apply("Mod", x, y)
    y = cast(y, x.dtype)
    rest = apply("Mod", x, y, fmod=1) if x.dtype.is_floating_point else x - x / y * y
    return where(((rest < 0) & (y > 0)) | ((rest > 0) & (y < 0)), rest + y, rest)


def floor_divide(x: Term, y: Term | float) -> Term:
    quotient = (x - modulo(x, y)) / y
    if not x.dtype.is_floating_point:
        return quotient
    plain = x / y
    return where(node("IsNaN", quotient), node("Floor", plain), node("Floor", quotient + 0.5))


def vector(numbers: Sequence[Term | int]) -> Term:
    """Of ints, and of int64 terms with no axes."""
    if not any(isinstance(each, Term) for each in numbers):
        return constant(np.array(numbers, np.int64))
    pieces = [unsqueeze(each, [0]) if isinstance(each, Term) else constant([each]) for each in numbers]
    return pieces[0] if len(pieces) == 1 else node("Concat", *pieces, axis=0)


def with_axes(op: str, x: Term, axes: Sequence[int], since: int, **attributes: object) -> Term:
    """The axes were an attribute before the opset `since`."""
    if opset() >= since:
        return node(op, x, vector(axes), **attributes)
    return node(op, x, axes=list(axes), **attributes)


def unsqueeze(x: Term, axes: Sequence[int]) -> Term:
    return with_axes("Unsqueeze", x, axes, 13) if axes else x


def squeeze(x: Term, axes: Sequence[int]) -> Term:
    return with_axes("Squeeze", x, axes, 13) if axes else x


def reduce(op: str, x: Term, axes: Sequence[int], keepdim: bool) -> Term:
    return with_axes(op, x, axes, 13 if op == "ReduceSum" else 18, keepdims=int(keepdim)) if axes else x


def reshape(x: Term, shape: Sequence[Term | int]) -> Term:
    # Without allowzero, a size of 0 stands for that of the input.
    may_be_empty = opset() >= 14 and -1 not in shape and any(type(size) is Term for size in shape)
    return node("Reshape", x, vector(shape), allowzero=1 if may_be_empty or 0 in shape else None)


def transpose(x: Term, perm: Sequence[int]) -> Term:
    if x.op == "Transpose" and x.inputs[0]:
        return transpose(x.inputs[0], [x.attributes["perm"][axis] for axis in perm])
    if list(perm) == sorted(perm):
        return x
    if x.op == "Constant":
        return weight(x.attributes["value"].transpose(perm), x.name)
    return node("Transpose", x, perm=list(perm))


def fail_if(fails: Term, x: Term, message: str) -> Term:
    """x, or an error. ONNX has no assertion, but an index out of range fails, with its node's name."""
    zero = node("Gather", constant([0]), cast(fails, int64))
    zero.name = re.sub(r"\W+", "_", message)
    return node("Reshape", x, node("Shape", x) + zero)


def filled(shape: Sequence[Term | int], value: Term | float, dtype: DType) -> Term:
    if not shape:
        return cast(value, dtype)
    return cast(node("Expand", cast(cast(value, dtype), compute_dtype(dtype)), vector(shape)), dtype)


def counting(count: Term | int) -> Term:
    if type(count) is int and (count <= 1024 or opset() < 11):
        return constant(np.arange(count))
    if opset() < 11:
        return squeeze(node("NonZero", filled([count], 1, float32)), [0])
    return node("Range", constant(0), cast(count, int64), constant(1))


def product(numbers: Sequence[Any]) -> Any:
    """Of ints and terms."""
    fixed = int(np.prod([each for each in numbers if type(each) is int], dtype=np.int64))
    terms = [each for each in numbers if type(each) is not int]
    for term in terms[1:]:
        terms[0] = terms[0] * term
    return fixed if not terms else terms[0] if fixed == 1 else terms[0] * fixed
