"""Turns the bodies of elementwise ops into vector C loops, of the form that map.h describes."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace
from typing import Any

from build_tools import declarations, instructions, sources
from build_tools.declarations import FLOATS, INTEGERS, Declaration

# By path, because dygrad is not built yet.
bodies = SimpleNamespace(**run_path(str(Path(__file__).parents[1] / "kernels/dispatch/bodies.py")))

MAX_INPUTS = 5  # DG_MAX_OPERANDS counts the output too
BRANCHING_COST = 8  # No cheaper function has more than one path.
SKIPPED_COST = 15  # from which a side of a conditional is computed only if some lane takes it

# An op that C computes directly: its text, and its rough cost in additions, which decides how large a
# tensor must be for threads to pay. It stands in for that op's body. A call to any other op is
# replaced by that op's body.
# {0}, {1} and {2} are arguments, {S} the lanes' suffix, and {M} and {U} their mask and unsigned types.
Natives = dict[str, tuple[str, int]]
_MASK_NATIVES: Natives = {
    **{name: (f"{{0}} {symbol} {{1}}", 1) for name, symbol in bodies.C_BITWISE.items()},
    "bitwise_not": ("~{0}", 1),
}
_SHARED_NATIVES: Natives = {
    **_MASK_NATIVES,
    **{name: (f"({{M}})({{0}} {symbol} {{1}})", 1) for name, symbol in bodies.C_COMPARISONS.items()},
    "where": ("v_select_{S}((vi32){0}, {1}, {2})", 1),
    "maximum": ("v_max_{S}({0}, {1})", 1),
    "minimum": ("v_min_{S}({0}, {1})", 1),
    "floor_divide": ("v_floor_divide_{S}({0}, {1})", 14),
    "remainder": ("v_remainder_{S}({0}, {1})", 14),
    "pow": ("v_pow_{S}({0}, {1})", 40),
}
_INTEGER_NATIVES: Natives = {
    **_SHARED_NATIVES,
    # Unsigned, so that overflow wraps.
    **{
        name: (f"({{M}})(({{U}}){{0}} {symbol} ({{U}}){{1}})", 1)
        for name, symbol in bodies.C_ARITHMETIC.items()
    },
    "negative": ("({M})-({U}){0}", 1),
    "left_shift": ("v_left_shift_{S}({0}, {1})", 2),
    "right_shift": ("v_right_shift_{S}({0}, {1})", 2),
}
_VECTOR_FUNCTIONS = {
    **{"abs": 1, "floor": 1, "ceil": 1, "trunc": 1, "sqrt": 6, "frexp_exponent": 8},
    **{"exp": 14, "expm1": 16, "bell_curve": 17, "tanh": 20, "sigmoid": 22},
    **{"log": 22, "log2": 22, "log10": 22, "log1p": 28},
    **{"erf": 40, "erfc": 34, "normal_cdf": 34, "gelu": 30, "sin": 24, "cos": 24},
}
_VECTOR_PAIRS = {"copysign": 1, "nextafter": 8, "hypot": 12, "ldexp": 14}
_FLOAT_NATIVES: Natives = {
    **_SHARED_NATIVES,
    **{name: (f"{{0}} {symbol} {{1}}", 1) for name, symbol in bodies.C_ARITHMETIC.items()},
    **{name: (f"v_{name}_{{S}}({{0}})", cost) for name, cost in _VECTOR_FUNCTIONS.items()},
    **{name: (f"v_{name}_{{S}}({{0}}, {{1}})", cost) for name, cost in _VECTOR_PAIRS.items()},
    "fma": ("v_fma_{S}({0}, {1}, {2})", 1),
    "negative": ("-{0}", 1),
    "divide": ("{0} / {1}", 4),
    "round": ("v_rint_{S}({0})", 1),
}


@dataclass(frozen=True)
class Lanes:
    """A type that loops compute in."""

    suffix: str
    scalar: str
    mask: str
    slot: str
    serves: frozenset[str]
    is_exact: bool = False

    @property
    def is_float(self) -> bool:
        return self.suffix.startswith("f")

    @property
    def natives(self) -> Natives:
        if self.is_exact:
            return _FLOAT_NATIVES | {name: (text, 1) for name, text in instructions.EXACT_FORMS.items()}
        return _FLOAT_NATIVES if self.is_float else _INTEGER_NATIVES


_LANES = (
    Lanes("f32", "float", "i32", "DG_LANES_FLOAT32", FLOATS - {"float64"}),
    Lanes("f64", "double", "i64", "DG_LANES_FLOAT64", frozenset({"float64"})),
    Lanes("i32", "int32_t", "i32", "DG_LANES_INT32", INTEGERS - {"int64"} | {"bool_"}),
    Lanes("i64", "int64_t", "i64", "DG_LANES_INT64", INTEGERS),
)
_BYTES = Lanes("i8", "uint8_t", "i8", "DG_LANES_BOOL", frozenset({"bool_"}))


def _literal(value: float, lanes: Lanes) -> str:
    if not lanes.is_float:
        if not float(value).is_integer():
            raise ValueError(f"{value} is not an integer; give the op an integer_body")
        return f"{int(value)}LL"
    if math.isfinite(value):
        return float(value).hex()
    return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"


def _expression(node: Any, args: list[str], lanes: Lanes) -> str:
    if node.op == "constant":
        return f"v_splat_{lanes.suffix}(({lanes.scalar}){_literal(node.value, lanes)})"
    if node.op == "input" and node.is_mask:
        return f"v_load_mask_{lanes.mask}((const uint8_t *)p{node.value + 1})"
    if node.op == "input":
        return f"v_load_{lanes.suffix}((const {lanes.scalar} *)p{node.value + 1})"
    if node.op not in lanes.natives or (node.op in _MASK_NATIVES and lanes.is_float and not node.is_mask):
        raise ValueError(f"{node.op} is not an elementwise op for {lanes.scalar}")
    text = lanes.natives[node.op][0]
    if len(args) != sum(f"{{{i}}}" in text for i in range(3)):
        raise ValueError(f"{node.op} does not take {len(args)} arguments")
    if instructions.has_plain_bound(node):
        text = f"v_{node.op[:3]}_or_second_{{S}}({{1}}, {{0}})"  # cheaper, and only the first can be NaN
    return text.format(*args, S=lanes.suffix, M=f"v{lanes.mask}", U=f"vu{lanes.mask[1:]}")


def _cost(nodes: Iterable[Any], lanes: Lanes) -> int:
    return sum(lanes.natives[node.op][1] for node in nodes if node.op in lanes.natives)


def _needed_only_by(conditional: Any, side: int, nodes: list[Any]) -> set[Any]:
    elsewhere = {nodes[-1]}
    for node in reversed(nodes):
        if node in elsewhere:
            elsewhere.update(arg for i, arg in enumerate(node.args) if (node, i) != (conditional, side))
    return set(nodes) - elsewhere


def _statements(nodes: list[Any], names: dict[Any, str], lanes: Lanes) -> Iterator[str]:
    done: set[Any] = set()

    def compute(node: Any) -> Iterator[str]:
        if node in done:
            return
        done.add(node)
        for side, arg in enumerate(node.args):
            own = _needed_only_by(node, side, nodes) if node.op == "where" and side else set()
            if _cost(own, lanes) < SKIPPED_COST:
                yield from compute(arg)
                continue
            for inner in bodies.in_order(arg):
                yield from () if inner in own else compute(inner)
            yield f"if ({'v_any' if side == 1 else '!v_all'}({names[node.args[0]]})) {{"
            yield from ("    " + line for line in compute(arg))
            yield "}"
        yield f"{names[node]} = {_expression(node, [names[arg] for arg in node.args], lanes)};"

    for node in nodes:
        yield f"v{lanes.mask if node.is_mask else lanes.suffix} {names[node]} = {{0}};"
    yield from compute(nodes[-1])


def _loop(name: str, operands: int, nodes: list[Any], lanes: Lanes) -> str:
    names = {node: f"v{index}" for index, node in enumerate(nodes)}
    lines = [f"static void {name}(char *const *data, const int64_t *steps, int64_t vectors) {{"]
    if lanes.is_float and name.startswith("pow_loop"):
        lines.append(f"    if (pow_shortcut_{lanes.suffix}(data, steps, vectors)) return;")
    lines += [f"    char *p{i} = data[{i}]; const int64_t s{i} = steps[{i}];" for i in range(operands)]
    advance = ", ".join(f"p{i} += s{i}" for i in range(operands))
    lines.append(f"    for (; vectors > 0; vectors--, {advance}) {{")
    lines += [f"        {line}" for line in _statements(nodes, names, lanes)]
    result = names[nodes[-1]]
    if lanes.is_float and not (lanes.is_exact or nodes[-1].is_mask) and _cost(nodes, lanes) >= BRANCHING_COST:
        # Which NaN comes out may depend on the path taken, and so on the other lanes.
        lines.append(
            f"        {result} = v_select({result} != {result}, v_splat({lanes.scalar}, NAN), {result});"
        )
    if nodes[-1].is_mask:
        lines.append(f"        v_store_mask_{lanes.mask}((uint8_t *)p0, {result});")
    else:
        lines.append(f"        v_store_{lanes.suffix}(({lanes.scalar} *)p0, {result});")
    return "\n".join([*lines, "    }", "}", ""])


def _graph(op: Declaration, lanes: Lanes, known: dict[str, Declaration]) -> list[Any]:
    def body(of: Declaration) -> str:
        return of.body if lanes.is_float else of.integer_body

    def expand(name: str) -> tuple[str, str] | None:
        return None if name in lanes.natives or name not in known else (known[name].inputs, body(known[name]))

    names = ", ".join(name for name, _ in bodies.split_inputs(op.inputs))
    text = f"{op.name}({names})" if op.name in lanes.natives else body(op)
    try:
        result = bodies.parse(text, op.inputs, expand, lanes is _BYTES, lanes.suffix == "f32")
        return list(bodies.in_order(result))
    except RecursionError:
        raise ValueError("the body calls itself, and C has no such function") from None


def _instructions(op: Declaration, known: dict[str, Declaration]) -> list[str]:
    """Those of a body that is only arithmetic, and the same for float32 and float64; else none."""
    single, double = (
        instructions.of_body(_graph(op, lanes, known), lambda value: _literal(value, _LANES[1]))
        if op.dtypes & lanes.serves
        else None
        for lanes in _LANES[:2]
    )
    return single if single and single == double else []


def _op_source(op: Declaration, known: dict[str, Declaration]) -> tuple[str, str]:
    """The op's loops, and its entry in the table."""
    masks = [op.returns_bool, *(is_mask for _, is_mask in bodies.split_inputs(op.inputs))]
    if len(masks) > MAX_INPUTS + 1:
        raise ValueError(f"an elementwise op has at most {MAX_INPUTS} inputs")
    loops, slots, cost = [], [], 0
    listed = _instructions(op, known)
    for lanes in (*_LANES, _BYTES):
        if not op.dtypes & lanes.serves:
            continue
        nodes = _graph(op, lanes, known)
        if lanes is _BYTES and not all(node.is_mask for node in nodes):
            continue
        if lanes is not _BYTES and nodes[-1].is_mask != op.returns_bool:
            raise ValueError("a body ends in a comparison if, and only if, the op has result=bool_")
        name = f"{op.name}_loop_{lanes.suffix}"
        loops.append(_loop(name, len(masks), nodes, replace(lanes, is_exact=lanes.is_float and bool(listed))))
        slots.append(f"[{lanes.slot}] = {name}")
        cost = max(cost, _cost(nodes, lanes))
    bits = sum(is_mask << i for i, is_mask in enumerate(masks))
    emitted = f"DG_INSTRUCTIONS({len(listed)}, {', '.join(listed)})" if listed else "0, 0"
    entry = f'    {{"{op.name}", DG_ISA, {len(masks)}, {bits}, {cost}, {{{", ".join(slots)}}}, {emitted}}},'
    return "\n".join(loops), entry


def source(ops: list[Declaration], known: dict[str, Declaration]) -> str:
    """A C file that defines and registers the loops of `ops`."""
    loops, entries = [], []
    for op in ops:
        try:
            text, entry = _op_source(op, known)
        except ValueError as error:
            raise ValueError(f"{op.path}:{op.line}: {op.name}: {error}") from None
        loops.append(text)
        entries.append(entry)
    head = ["/* Generated by build_tools/loops.py. */", '#include "elementwise/map_intrinsics.h"', ""]
    table = ["static const dg_map_op ops[] = {", *entries, "};", "DG_MAP_OPS(ops)", ""]
    return "\n".join([*head, *loops, *table])


def generate(root: Path, out_dir: Path, inference_only: bool) -> list[Path]:
    """Writes the loops of kernels/ops/*.py under `out_dir`, and returns the files to compile."""
    files: dict[str, list[Declaration]] = {"loops_simd.c": [], "loops_grad_simd.c": []}
    for path in sorted((root / "kernels/ops").glob("*.py")):
        for_training = sources.says_training_only(path)
        if not (for_training and inference_only):
            files["loops_grad_simd.c" if for_training else "loops_simd.c"] += declarations.read(path)
    known = {op.name: op for ops in files.values() for op in ops}
    out_dir.mkdir(parents=True, exist_ok=True)
    written = []
    for name, ops in files.items():
        if ops:
            path, text = out_dir / name, source(ops, known)
            if not path.exists() or path.read_text(encoding="utf-8") != text:
                path.write_text(text, encoding="utf-8")
            written.append(path)
    return written
