"""The arithmetic of sizes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from dygrad.kernels.core.tracing import larger, smaller

# Both read a Value: ("dim", value, axis) one of its sizes, and ("item", value, position) an element.
READERS = ("dim", "item")


def _power(base: float, exponent: float) -> Any:
    if abs(base) > 1 and exponent > 1024:
        raise OverflowError("a power of sizes is too large")
    return base**exponent


UNARY: dict[str, Callable[[Any], Any]] = {
    "neg": operator.neg,
    "abs": abs,
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
    "round": round,
}
BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "truediv": operator.truediv,
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "pow": _power,
    "max": larger,
    "min": smaller,
    "broadcast": lambda one, other: other if one == 1 else one,
}
COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    name: getattr(operator, name) for name in ("eq", "lt", "le", "gt", "ge")
}
FUNCTIONS: dict[str, Callable[..., Any]] = {**UNARY, **BINARY, **COMPARISONS}


def calculate(kind: str, *operands: float) -> Any:
    """Results stay small and real, so that no chain of size expressions can take long."""
    result = FUNCTIONS[kind](*operands)
    if type(result) is complex or (type(result) is int and result.bit_length() > 64):
        raise OverflowError("a size is not a real number that fits in 64 bits")
    return result
