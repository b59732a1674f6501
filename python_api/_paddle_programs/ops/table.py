"""The table of ops, by their names in PIR.

A function's first parameters are the op's operands, in order. Each may also come as an attribute of that
name, as sizes and axes do in some releases. An operand that is a list of tensors comes as a list.
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from dygrad._capture.known import Known, SizeRule, as_tensor
from dygrad._capture.table import Entry, Parameter, Table

TABLE = Table()
maps = TABLE.maps
SIZE_RULES: dict[str, SizeRule] = {}


def same(module: object, ops: str) -> None:
    """Ops that are public functions, with the same parameters. Each is `op`, or `op:function`."""
    for names in ops.split():
        function = getattr(module, names.split(":")[-1])
        named = {name: Parameter() for name in operands_of(function) if name not in ("name", "out")}
        TABLE[names.split(":")[0]] = Entry(function, tuple(named.values()), named, False)


@cache
def operands_of(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)


def scalar(value: Any) -> Any:
    """A number where that is known, which passes can fold; or else a tensor."""
    if type(value) is Known and len(value.items()) == 1:
        return value.items()[0]
    return as_tensor(value)
