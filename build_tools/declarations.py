"""Reads the elementwise declarations in kernels/ops/ as text, because dygrad is not built yet."""

import ast
from dataclasses import dataclass
from pathlib import Path

FLOATS = frozenset({"float16", "bfloat16", "float32", "float64"})
INTEGERS = frozenset({"uint8", "int8", "int16", "int32", "int64"})
_REALS = FLOATS | INTEGERS | {"bool_"}
_DTYPES = {
    **{name: frozenset({name}) for name in _REALS},
    **{"FLOATS": FLOATS, "INTEGERS": INTEGERS, "NUMBERS": FLOATS | INTEGERS, "REALS": _REALS, "ALL": _REALS},
}
_FIXED_INPUTS = {"unary": "x", "binary": "x, y", "elementwise": None, "gradient": None}


@dataclass(frozen=True)
class Declaration:
    name: str
    inputs: str
    dtypes: frozenset[str]
    body: str
    integer_body: str
    returns_bool: bool
    path: Path
    line: int


def _dtypes(tree: ast.expr) -> frozenset[str]:
    match tree:
        case ast.Name(id=name) if name in _DTYPES:
            return _DTYPES[name]
        case ast.Starred(value=value):
            return _dtypes(value)
        case ast.Tuple(elts=parts):
            return frozenset().union(*map(_dtypes, parts))
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return _dtypes(left) | _dtypes(right)
    raise ValueError(f"`{ast.unparse(tree)}` must be written with names from dygrad.kernels.core.dtype")


def _text(tree: ast.expr) -> str:
    if isinstance(tree, ast.Constant) and isinstance(tree.value, str):
        return tree.value
    raise ValueError(f"`{ast.unparse(tree)}` must be a string literal")


def _declaration(call: ast.Call, function: str, path: Path) -> Declaration:
    inputs = _FIXED_INPUTS[function]
    order = ("name", "dtypes", "body") if inputs else ("name", "inputs", "dtypes", "body")
    given = dict(zip(order, call.args, strict=False)) | {k.arg: k.value for k in call.keywords if k.arg}
    if function == "gradient":
        given.setdefault("dtypes", ast.Name("FLOATS"))
    if missing := [name for name in order if name not in given]:
        raise ValueError(f"the declaration lacks {', '.join(missing)}")
    return Declaration(
        name=_text(given["name"]),
        inputs=inputs or _text(given["inputs"]),
        dtypes=_dtypes(given["dtypes"]),
        body=_text(given["body"]),
        integer_body=_text(given.get("integer_body", given["body"])),
        returns_bool="result" in given and ast.unparse(given["result"]) == "bool_",
        path=path,
        line=call.lineno,
    )


def read(path: Path) -> list[Declaration]:
    """The file's calls of `unary`, `binary`, `elementwise` and `gradient`."""
    found = []
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"), str(path))):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in _FIXED_INPUTS:
            try:
                found.append(_declaration(node, node.func.id, path))
            except ValueError as error:
                raise ValueError(f"{path}:{node.lineno}: {error}") from None
    return found
