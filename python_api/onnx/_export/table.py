"""The table from dygrad's ops to ONNX's. An op that is not in it is traced as its composite.

A function gets the step's arguments, with an Operand for each tensor and a Term for each dynamic number.
It may ask for `out`, the Value of the first result. Its results are cast to the step's dtypes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from dygrad.kernels.core.dtype import DType
from dygrad.kernels.graph.program import Pattern
from dygrad.onnx._export.terms import Term, UnexportableError, cast, compute_dtype, constant, node

Function = TypeVar("Function", bound=Callable[..., Any])


class Operand(NamedTuple):
    term: Term
    pattern: Pattern

    @property
    def dtype(self) -> DType:
        return self.term.dtype

    @property
    def rank(self) -> int:
        return len(self.pattern)

    @property
    def shape(self) -> list[Any]:
        """An int or a Term for each axis."""
        return [size_of(self.term, axis) if size is None else size for axis, size in enumerate(self.pattern)]

    @property
    def wide(self) -> Term:
        return cast(self.term, compute_dtype(self.dtype))


def size_of(x: Term, axis: int) -> Term:
    return node("Gather", node("Shape", x), constant(axis))


def fixed(what: str, numbers: Any) -> Any:
    """Checks a number or numbers that ONNX takes as an attribute."""
    if any(isinstance(each, Term) for each in (numbers if isinstance(numbers, (list, tuple)) else [numbers])):
        raise UnexportableError(f"its {what} must not depend on a dynamic size")
    return numbers


class Entry(NamedTuple):
    function: Callable[..., Any]
    since: int


TABLE: dict[str, Entry] = {}


def exports(*names: str, since: int = 0) -> Callable[[Function], Function]:
    """Before the opset `since`, the op's composite is exported."""

    def enter(function: Function) -> Function:
        TABLE.update(dict.fromkeys(names, Entry(function, since)))
        return function

    return enter
