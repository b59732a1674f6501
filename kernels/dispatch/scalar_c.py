"""Turns the body of an elementwise op into a C function of one element, for devices that compile at run time.

A program is `prelude(dtype, dialect)`, once for each type that it computes in, and then any number of
`function(...)`. The functions take and return `value_type(dtype)`, or bool for conditions and comparisons.
The caller converts on loading and storing: a bool dtype is stored as `value != 0`, and narrow integers wrap.
The compiler must know INFINITY and NAN. The values at the edges are those of the CPU's loops.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from dygrad.kernels.core.dtype import DType, bool_, float64, int64
from dygrad.kernels.dispatch import bodies
from dygrad.kernels.dispatch.op import OPS

__all__ = ["CUDA", "OPENCL", "Dialect", "function", "prelude", "value_type"]


class Dialect(NamedTuple):
    qualifiers: str  # in front of each function
    int64: str
    float_suffix: str  # of the math library's float32 functions, as in expf
    widest_float: str = "double"


CUDA = Dialect("__device__ __forceinline__", "long long", "f")
OPENCL = Dialect("static inline", "long", "")

# {0}, {1} and {2} are arguments, {T} and {U} the type and its unsigned form, {S} its tag in the prelude's
# names, and {f} the math library's suffix. These stand in for the bodies of the ops so named. A call to
# any other op is replaced by that op's body.
_LIBRARY_UNARY = (
    *("floor", "ceil", "trunc", "sqrt", "exp", "expm1", "log", "log1p", "log2", "log10"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "tanh", "erf", "erfc"),
)
_MASKS = {
    **{name: f"{{0}} {symbol} {{1}}" for name, symbol in bodies.C_BITWISE.items()},
    "bitwise_not": "!{0}",
}
_SHARED = {
    **{name: f"{{0}} {symbol} {{1}}" for name, symbol in bodies.C_COMPARISONS.items()},
    **{name: f"dg_{name}_{{S}}({{0}}, {{1}})" for name in ("floor_divide", "remainder")},
    "where": "{0} ? {1} : {2}",
    "maximum": "{0} < {1} || {1} != {1} ? {1} : {0}",
    "minimum": "{1} < {0} || {1} != {1} ? {1} : {0}",
}
_INTEGERS = {
    **_SHARED,
    **_MASKS,
    # Unsigned, so that overflow wraps.
    **{name: f"({{T}})(({{U}}){{0}} {symbol} ({{U}}){{1}})" for name, symbol in bodies.C_ARITHMETIC.items()},
    "negative": "({T})(0 - ({U}){0})",
    "bitwise_not": "~{0}",
    "maximum": "{0} < {1} ? {1} : {0}",
    "minimum": "{1} < {0} ? {1} : {0}",
    "pow": "dg_pow_{S}({0}, {1})",
    # A shift by a negative count, or by the width or more, moves every bit out.
    "left_shift": "({U}){1} < 8 * sizeof({T}) ? ({T})(({U}){0} << {1}) : 0",
    "right_shift": "{0} >> (({U}){1} < 8 * sizeof({T}) ? (int){1} : 8 * (int)sizeof({T}) - 1)",
}
_FLOATS = {
    **_SHARED,
    **{name: f"{{0}} {symbol} {{1}}" for name, symbol in bodies.C_ARITHMETIC.items()},
    **{name: f"{name}{{f}}({{0}})" for name in _LIBRARY_UNARY},
    **{name: f"{name}{{f}}({{0}}, {{1}})" for name in ("pow", "atan2", "hypot", "copysign", "nextafter")},
    "negative": "-{0}",
    "divide": "{0} / {1}",
    "fma": "{0} * {1} + {2}",
    "ldexp": "{1} == {1} ? ldexp{f}({0}, {1} < -9999 ? -9999 : {1} > 9999 ? 9999 : (int){1}) : {1}",
    "frexp_exponent": "{0} != 0 && fabs{f}({0}) < INFINITY ? logb{f}({0}) + 1 : 0",
    "abs": "fabs{f}({0})",
    "round": "rint{f}({0})",
    "sigmoid": "dg_sigmoid_{S}({0})",
    "normal_cdf": "dg_normal_cdf_{S}({0})",
}

# Division rounds down and the remainder has the divisor's sign. A negative power is truncated toward zero.
_INTEGER_PRELUDE = """
{Q} {T} dg_remainder_{S}({T} a, {T} b) {{
    {T} rest = b == 0 || b == -1 ? 0 : a % b;
    return rest != 0 && (rest ^ b) < 0 ? rest + b : rest;
}}
{Q} {T} dg_floor_divide_{S}({T} a, {T} b) {{
    if (b == 0 || b == -1) return b ? ({T})(0 - ({U})a) : 0;
    return a / b - (a % b != 0 && (a ^ b) < 0);
}}
{Q} {T} dg_pow_{S}({T} a, {T} b) {{
    if (b < 0) return a == 1 || a == -1 ? (b & 1 ? a : 1) : 0;
    {U} result = 1;
    for ({U} square = ({U})a; b; b >>= 1, square *= square)
        if (b & 1) result *= square;
    return ({T})result;
}}
"""
_FLOAT_PRELUDE = """
{Q} {T} dg_remainder_{S}({T} a, {T} b) {{
    {T} rest = fmod{f}(a, b);
    return rest == 0 ? copysign{f}(({T})0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}}
{Q} {T} dg_floor_divide_{S}({T} a, {T} b) {{
    if (b == 0) return a / b;
    {T} rest = fmod{f}(a, b);
    {W} quotient = rint((({W})a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
    return quotient == 0 ? copysign{f}(({T})0, a / b) : ({T})quotient;
}}
{Q} {T} dg_sigmoid_{S}({T} x) {{
    {T} e = exp{f}(-fabs{f}(x));
    return (x < 0 ? e : 1) / (1 + e);
}}
{Q} {T} dg_normal_cdf_{S}({T} x) {{ return erfc{f}(x * {minus_root_half}) / 2; }}
"""


def value_type(dtype: DType, dialect: Dialect) -> str:
    """The C type that elements of `dtype` are computed in."""
    if dtype.is_floating_point:
        return "double" if dtype is float64 else "float"
    return dialect.int64 if dtype is int64 else "int"


def _spellings(dtype: DType, dialect: Dialect) -> dict[str, str]:
    name = value_type(dtype, dialect)
    return {
        "Q": dialect.qualifiers,
        "T": name,
        "U": f"unsigned {name}",
        "W": dialect.widest_float,
        "S": name.split()[0],
        "f": dialect.float_suffix if name == "float" else "",
    }


def _literal(value: float, dtype: DType) -> str:
    if not dtype.is_floating_point:
        if not float(value).is_integer():
            raise bodies.BodyError(f"{value} is not an integer; give the op an integer_body")
        return str(int(value))
    if math.isfinite(value):
        return repr(float(value)) + ("" if dtype is float64 else "f")
    return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"


def prelude(dtype: DType, dialect: Dialect) -> str:
    """What the functions call. Dtypes with the same value type have the same text."""
    spellings = _spellings(dtype, dialect)
    if not dtype.is_floating_point:
        return _INTEGER_PRELUDE.format(**spellings)
    return _FLOAT_PRELUDE.format(**spellings, minus_root_half=_literal(-math.sqrt(0.5), dtype))


def function(op: Any, dtype: DType, dialect: Dialect, name: str) -> str:
    """The definition of `name(x0, x1, ...)`, which computes the elementwise `op` for `dtype`."""
    natives = _FLOATS if dtype.is_floating_point else _INTEGERS
    spellings = _spellings(dtype, dialect)

    def body(of: Any) -> str:
        return str(of.body if dtype.is_floating_point else of.integer_body or of.body)

    def expand(called: str) -> tuple[tuple[str, ...], str] | None:
        other: Any = OPS.get(called)
        return None if called in natives or not hasattr(other, "body") else (other.operands, body(other))

    def c_type(is_mask: bool) -> str:
        return "bool" if is_mask else spellings["T"]

    call = f"{op.name}({', '.join(op.inputs)})" if op.name in natives else body(op)
    nodes = bodies.in_order(bodies.parse(call, op.operands, expand, dtype is bool_, dtype is not float64))
    names = {node: f"x{node.value}" if node.op == "input" else f"v{i}" for i, node in enumerate(nodes)}
    inputs = bodies.split_inputs(op.operands)
    parameters = ", ".join(
        f"{c_type(is_mask or dtype is bool_)} x{i}" for i, (_, is_mask) in enumerate(inputs)
    )
    lines = [f"{dialect.qualifiers} {c_type(nodes[-1].is_mask)} {name}({parameters}) {{"]
    for node in nodes:
        if node.op == "input":
            continue
        forms = _MASKS if node.is_mask and node.op in _MASKS else natives
        if node.op == "constant":
            text = _literal(node.value, dtype)
        elif node.op in forms:
            text = forms[node.op].format(*[names[arg] for arg in node.args], **spellings)
        else:
            raise bodies.BodyError(f"{op.name}: {node.op} is not an elementwise op for {dtype.name}")
        lines.append(f"    {c_type(node.is_mask)} {names[node]} = {text};")
    return "\n".join([*lines, f"    return {names[nodes[-1]]};", "}", ""])
