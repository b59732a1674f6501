"""A program of either format, with the ops, operands and attributes that PIR has.

A name can be assigned again: that is how both formats write in place. A branch or a loop lists, among its
results, every outer name that it assigns.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from dygrad.kernels.core.dtype import DType, as_dtype
from dygrad.kernels.core.errors import UnimplementedError

MOST_DEPTH = 16  # of blocks
# Paddle's numbers for dtypes, in .pdmodel and .pdiparams files.
_DTYPES = dict(enumerate(["bool", "int16", "int32", "int64", "float16", "float32", "float64"]))
_DTYPES |= dict(enumerate(["uint8", "int8", "bfloat16", "complex64", "complex128"], 20))


class Call(NamedTuple):
    """An empty name stands for an operand that is left out, or a result that nothing reads."""

    op: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


class Body(NamedTuple):
    inputs: list[str]
    calls: list[Call]
    outputs: list[str]


class Variable(NamedTuple):
    """An input or a weight. `name` is what users call it, and -1 is any size."""

    name: str
    dtype: DType
    shape: list[int]
    is_frozen: bool = False


class Listing(NamedTuple):
    main: Body
    inputs: list[Variable]
    weights: dict[str, Variable]  # by their names in the calls
    output_names: list[str]


def dtype_of(code: int | str) -> DType:
    if (name := _DTYPES.get(code) if isinstance(code, int) else code) not in _DTYPES.values():
        raise UnimplementedError(f"dygrad lacks Paddle's dtype {code!r}.")
    return as_dtype(name)


def all_calls(body: Body) -> Iterator[Call]:
    for call in body.calls:
        yield call
        for inner in call.attributes.values():
            if type(inner) is Body:
                yield from all_calls(inner)


def assigned(outer: Collection[str], *bodies: Body) -> list[str]:
    """The names among `outer` that the bodies assign."""
    names = [name for body in bodies for call in body.calls for name in call.outputs]
    return list(dict.fromkeys(name for name in names if name and name in outer))


def branch(condition: str, yes: Body, no: Body, outputs: list[str], written: list[str]) -> Call:
    yes, no = (body._replace(outputs=body.outputs + written) for body in (yes, no))
    return Call("if", [condition], outputs + written, {"yes": yes, "no": no})


def loop(inputs: list[str], body: Body, outputs: list[str], written: list[str]) -> Call:
    """The first of `inputs`, and of the body's outputs, is the condition. The others are the states."""
    body = Body(body.inputs + written, body.calls, body.outputs + written)
    return Call("while", inputs + written, outputs + written, {"body": body})
