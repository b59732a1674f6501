"""The language of elementwise bodies, such as `t = exp(x); t / (1 + t)`.

A body is assignments followed by one expression, in Python's syntax: numbers, `inf`, `nan` and `pi`,
operators, comparisons, `a if c else b`, and calls to other elementwise ops by name. Both sides of a
conditional may be computed. `fma(a, b, c)` is `a * b + c`, rounded once or twice, and `name_terms(x)` is
that polynomial or quotient in polynomials.txt, as long as the dtype needs. `parse` turns a body into a graph,
which the build turns into C loops and `composite` into calls of ops. The build loads this file by path, so it
imports nothing from dygrad.
"""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

_CONSTANTS = {"inf": math.inf, "nan": math.nan, "pi": math.pi}
_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "pow",
    ast.USub: "negative",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.Invert: "bitwise_not",
    ast.LShift: "left_shift",
    ast.RShift: "right_shift",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less_than",
    ast.LtE: "less_equal",
    ast.Gt: "greater_than",
    ast.GtE: "greater_equal",
}
# Applied to constants while parsing, so that `sqrt(2 / pi)` is rounded to the dtype only once.
_FOLDED: dict[str, Callable[..., float]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "pow": operator.pow,
    "negative": operator.neg,
    "sqrt": math.sqrt,
    "log": math.log,
}
# The ops that are operators in C and its dialects.
C_ARITHMETIC = {"add": "+", "subtract": "-", "multiply": "*"}
C_BITWISE = {"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"}
C_COMPARISONS = {
    **{"equal": "==", "not_equal": "!=", "less_than": "<", "less_equal": "<="},
    **{"greater_than": ">", "greater_equal": ">="},
}
_BITWISE = {*C_BITWISE, "bitwise_not"}
_PREDICATES = {*C_COMPARISONS, "isnan", "isinf", "isfinite", "signbit"}


class BodyError(ValueError):
    """A body is outside the language."""


class Node:
    """A value: the input at position `value`, the constant `value`, or the op `op` applied to `args`.

    It is a mask (true or false) or a number of the dtype being computed in. Conversions between the
    two are explicit nodes.
    """

    __slots__ = ("args", "is_mask", "op", "value")

    def __init__(self, op: str, args: Sequence[Node] = (), is_mask: bool = False, value: float = 0) -> None:
        self.op, self.args, self.is_mask, self.value = op, tuple(args), is_mask, value


# Given an op's name, its inputs and body if a call to it is to be replaced by that body.
Expander = Callable[[str], "tuple[Sequence[str], str] | None"]


class _Reading(NamedTuple):
    expand: Expander | None
    is_single: bool


def split_inputs(inputs: str | Sequence[str]) -> list[tuple[str, bool]]:
    """Each input's name, and whether it is declared bool, as in `"condition: bool, x, y"`."""
    parts = [text.partition(":") for text in (inputs.split(",") if isinstance(inputs, str) else inputs)]
    return [(name.strip(), kind.strip() == "bool") for name, _, kind in parts]


def _constant(value: float) -> Node:
    return Node("constant", value=value)


def _as_number(node: Node) -> Node:
    return Node("where", (node, _constant(1), _constant(0))) if node.is_mask else node


def _as_mask(node: Node) -> Node:
    return node if node.is_mask else Node("not_equal", (node, _constant(0)), True)


@cache
def _tables() -> dict[tuple[str, str], str]:
    lines = Path(__file__).with_name("polynomials.txt").read_text("utf-8").splitlines()
    return {(name, dtype): terms for name, dtype, terms in (line.split(maxsplit=2) for line in lines[1:])}


def _polynomial(terms: list[Node], x: Node) -> Node:
    """A long one runs as two chains, even and odd powers, to halve the latency."""
    total, rest = terms[0], terms[1:]
    if len(terms) > 11:
        square, other, rest = Node("multiply", (x, x)), terms[1], terms[2:]
        while len(rest) > 3:
            total, other = Node("fma", (total, square, rest[0])), Node("fma", (other, square, rest[1]))
            rest = rest[2:]
        rest = [other, *rest]
    for term in rest:
        total = Node("fma", (total, x, term))
    return total


def _tabulated(name: str, args: list[Node], is_single: bool) -> Node:
    table = _tables().get((name, "float32" if is_single else "float64"))
    if table is None or len(args) != 1:
        raise BodyError(f"{name} must be in polynomials.txt, and takes one argument")
    parts = [_polynomial([_constant(float(c)) for c in part.split()], args[0]) for part in table.split("/")]
    return Node("divide", parts) if len(parts) > 1 else parts[0]


def _apply(op: str, args: list[Node], reading: _Reading) -> Node:
    if op in _FOLDED and all(arg.op == "constant" for arg in args):
        return _constant(_FOLDED[op](*(arg.value for arg in args)))
    if op in _BITWISE and all(arg.is_mask for arg in args):
        return Node(op, args, True)
    if op in ("equal", "not_equal") and args[0].is_mask and args[1].op == "constant" and args[1].value == 0:
        return args[0] if op == "not_equal" else Node("bitwise_not", args[:1], True)
    if op == "where":
        return Node(op, (_as_mask(args[0]), *map(_as_number, args[1:])))
    args = [_as_number(arg) for arg in args]
    if op.endswith("_terms"):
        return _tabulated(op, args, reading.is_single)
    definition = reading.expand(op) if reading.expand else None
    if definition is None:
        return Node(op, args, op in _PREDICATES)
    inputs = split_inputs(definition[0])
    if len(inputs) != len(args):
        raise BodyError(f"{op} takes {len(inputs)} arguments, but got {len(args)}")
    names = {name: _as_mask(arg) if mask else arg for (name, mask), arg in zip(inputs, args, strict=True)}
    return _read_body(definition[1], names, reading)


def _read(tree: ast.expr, names: dict[str, Node], reading: _Reading) -> Node:
    def apply(op: str, *operands: ast.expr) -> Node:
        return _apply(op, [_read(operand, names, reading) for operand in operands], reading)

    match tree:
        case ast.Constant(value=int() | float() as value):
            return _constant(value)
        case ast.Name(id=name) if name in names:
            return names[name]
        case ast.Name(id=name) if name in _CONSTANTS:
            return _constant(_CONSTANTS[name])
        case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
            return apply(_OPERATORS[type(sign)], operand)
        case ast.BinOp(left=left, op=symbol, right=right) if type(symbol) in _OPERATORS:
            return apply(_OPERATORS[type(symbol)], left, right)
        case ast.Compare(left=left, ops=[order], comparators=[right]) if type(order) in _OPERATORS:
            return apply(_OPERATORS[type(order)], left, right)
        case ast.IfExp(test=test, body=chosen, orelse=otherwise):
            return apply("where", test, chosen, otherwise)
        case ast.Call(func=ast.Name(id=name), args=operands, keywords=[]):
            return apply(name, *operands)
    raise BodyError(f"`{ast.unparse(tree)}` is not an input, a constant or a supported expression")


def _read_body(body: str, names: dict[str, Node], reading: _Reading) -> Node:
    try:
        statements = ast.parse("\n".join(line.strip() for line in body.splitlines())).body
    except SyntaxError as error:
        raise BodyError(f"`{body}` is not valid syntax: {error.msg}") from None
    for statement in statements:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                names[name] = _read(value, names, reading)
            case ast.Expr(value=value) if statement is statements[-1]:
                return _read(value, names, reading)
            case _:
                break
    raise BodyError(f"`{body}` must be assignments to names, followed by one expression")


def parse(
    body: str,
    inputs: str | Sequence[str],
    expand: Expander | None = None,
    all_masks: bool = False,
    is_single: bool = False,
) -> Node:
    """The body's result. `all_masks` reads every input as a mask, for bool. `is_single` is for float32."""
    names = {
        name: Node("input", is_mask=is_mask or all_masks, value=position)
        for position, (name, is_mask) in enumerate(split_inputs(inputs))
    }
    return _read_body(body, names, _Reading(expand, is_single))


def in_order(result: Node) -> list[Node]:
    """Every node that `result` needs, once, with arguments before their uses."""
    seen: dict[Node, None] = {}

    def visit(node: Node) -> None:
        if node not in seen:
            for arg in node.args:
                visit(arg)
            seen[node] = None

    visit(result)
    return list(seen)


def composite(body: str, inputs: str | Sequence[str], ops: Mapping[str, Any]) -> Callable[..., Any]:
    """The body as a function that calls `ops`. It takes Python numbers, and tensors of one dtype."""
    numeric = [position for position, (_, is_mask) in enumerate(split_inputs(inputs)) if not is_mask]

    @cache
    def steps(is_single: bool) -> tuple[list[Node], dict[Node, Any], dict[Node, Node]]:
        nodes = in_order(parse(body, inputs, is_single=is_single))
        try:
            calls = {
                node: ops["multiply_add" if node.op == "fma" else node.op] for node in nodes if node.args
            }
        except KeyError as name:
            raise BodyError(f"`{body}` calls {name.args[0]}, which is not an op") from None
        return nodes, calls, {arg: node for node in nodes for arg in node.args}

    steps(True)  # A faulty body is reported at once.

    def run(*operands: Any) -> Any:
        like = next((operands[i] for i in numeric if not isinstance(operands[i], int | float)), None)
        nodes, calls, last_use = steps(like is None or like.dtype.itemsize < 8)
        values: dict[Node, Any] = {}
        for node in nodes:
            if not node.args:
                values[node] = operands[int(node.value)] if node.op == "input" else node.value
                continue
            args = [values[arg] for arg in node.args]
            first = int(node.op == "where")
            # Numbers alone would be computed in the default dtype, and on the default device.
            only_numbers = all(isinstance(arg, int | float) for arg in args[first:])
            if only_numbers and like is not None and not node.args[first].is_mask:
                args[first] = ops["full"]((), args[first], like.dtype, like._device)
            values[node] = calls[node](*args)
            for arg in node.args:
                if last_use[arg] is node:
                    values.pop(arg, None)
        return values[nodes[-1]] if nodes[-1].args else ops["clone"](values[nodes[-1]])

    return run
