"""Turns a body that is only arithmetic into the instructions of map_instructions.h."""

import math
from collections.abc import Callable
from typing import Any

# In such a body, the loops spell these ops so that the compiler cannot rearrange them.
EXACT_FORMS = {
    "add": "V_EXACTLY(add, +, {0}, {1})",
    "subtract": "V_EXACTLY(sub, -, {0}, {1})",
    "multiply": "V_EXACTLY(mul, *, {0}, {1})",
    "divide": "V_EXACTLY(div, /, {0}, {1})",
}
_DIRECT = {
    **{name: name.upper() for name in (*EXACT_FORMS, "equal", "not_equal", "less_equal", "sqrt")},
    **{"bitwise_and": "AND", "bitwise_or": "OR", "bitwise_xor": "XOR"},
    **{"less_than": "LESS", "where": "SELECT"},
}


def has_plain_bound(node: Any) -> bool:
    """Whether it is a maximum or a minimum with a number, so that only its first operand can be NaN."""
    is_extreme = node.op in ("maximum", "minimum")
    return is_extreme and node.args[1].op == "constant" and not math.isnan(node.args[1].value)


def of_body(nodes: list[Any], literal: Callable[[float], str]) -> list[str] | None:
    """The initializers, of which the last gives the result. None if the body calls any other function."""
    lines: list[str] = []

    def put(code: str, *args: int, operand: int = 0, constant: float = 0.0) -> int:
        a, b, c = (*args, 0, 0, 0)[:3]
        lines.append(f"{{OP_{code}, {a}, {b}, {c}, {operand}, {literal(constant)}}}")
        return len(lines) - 1

    def number(value: float) -> int:
        return put("CONSTANT", constant=value)

    def extreme(code: str, x: int, y: int) -> int:
        return put("OR", put(code, x, y), put("NOT_EQUAL", x, x))  # A full mask is itself a NaN.

    derived: dict[str, Callable[..., int]] = {
        "negative": lambda x: put("XOR", x, number(-0.0)),
        "abs": lambda x: put("AND_NOT", number(-0.0), x),
        "copysign": lambda x, y: put("OR", derived["abs"](x), put("AND", y, number(-0.0))),
        "bitwise_not": lambda x: put("XOR", x, put("EQUAL", number(0), number(0))),
        "greater_than": lambda x, y: put("LESS", y, x),
        "greater_equal": lambda x, y: put("LESS_EQUAL", y, x),
        "maximum": lambda x, y: extreme("MAX", x, y),
        "minimum": lambda x, y: extreme("MIN", x, y),
    }
    places: dict[Any, int] = {}
    for node in nodes:
        args = [places[arg] for arg in node.args]
        if node.op == "input":
            places[node] = put("LOAD", operand=node.value)
        elif node.op == "constant":
            places[node] = number(node.value)
        elif has_plain_bound(node):
            places[node] = put(node.op[:3].upper(), args[1], args[0])
        elif node.op in _DIRECT:
            places[node] = put(_DIRECT[node.op], *args)
        elif node.op in derived:
            places[node] = derived[node.op](*args)
        else:
            return None
    return lines if len(lines) <= 64 else None
