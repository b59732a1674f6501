"""Reads a .json program, which is Paddle 3's intermediate representation (PIR)."""

from __future__ import annotations

import json
from typing import Any

from dygrad._paddle_programs.listing import (
    MOST_DEPTH,
    Body,
    Call,
    Listing,
    Variable,
    assigned,
    branch,
    dtype_of,
    loop,
)
from dygrad.kernels.core.errors import UnimplementedError

_NEWEST_VERSION = 4
_TYPES = {"f": "float", "bf": "bfloat", "i": "int", "ui": "uint", "c": "complex"}
_PLAIN = {"a_bool": (bool,), "a_i32": (int,), "a_i64": (int,), "a_str": (str,), "a_intarray": (list,)}
# The operand that an op whose name ends in "_" writes its first result to, if that is not the first.
_WRITTEN = {"assign_out_": 1, "batch_norm_": None, "sync_batch_norm_": None, "rnn_": None}


def _attribute(data: dict[str, Any]) -> Any:
    kind = data["#"].partition(".")[2]
    if "VD" in data:  # a float that JSON lacks
        return float(data["VD"])
    if kind == "a_array":
        return [_attribute(item) for item in data["D"]]
    if kind == "a_dtype":
        return None if data["D"].lower().startswith("undefined") else dtype_of(data["D"])
    value = data["D"][1] if kind == "a_scalar" else data.get("D")
    if type(value) not in _PLAIN.get(kind, (type(value),)) or not all(
        isinstance(item, (int, float, str, type(None)))
        for item in (value if type(value) is list else [value])
    ):
        raise ValueError(f"an attribute of the kind {kind} is {value!r}")
    return value


def _variable(name: str, described: dict[str, Any], is_frozen: bool = False) -> Variable:
    if not described["#"].endswith(".t_dtensor"):
        raise UnimplementedError(f"{name!r} is no dense tensor, but a {described['#']}.")
    short = described["D"][0]["#"].partition(".t_")[2]
    letters = short.rstrip("0123456789")
    dtype = dtype_of(_TYPES.get(letters, letters) + short.removeprefix(letters))
    return Variable(name, dtype, described["D"][1], is_frozen)


class _Reader:
    def __init__(self) -> None:
        self.inputs: dict[str, Variable] = {}
        self.weights: dict[str, Variable] = {}
        self.fetched: list[tuple[int, str, str]] = []
        self._names: dict[int, str] = {0: ""}  # A result that is written in place has its operand's name.

    def _defined(self, number: int) -> str:
        if number in self._names and number:
            raise ValueError(f"two ops give the value {number}")
        return self._names.setdefault(number, f"%{number}")

    def body(self, region: dict[str, Any], depth: int) -> Body:
        if depth > MOST_DEPTH:
            raise ValueError(f"its blocks are nested more than {MOST_DEPTH} deep")
        (block,) = region["blocks"] or [{"args": [], "ops": []}]
        body = Body([self._defined(arg["#"]) for arg in block["args"]], [], [])
        for data in block["ops"]:
            if data["#"] == "p" and not data.get("OA", [1])[0]:
                self._names[data["O"]["%"]] = ""  # It is not saved, as an RNN's state for dropout is not.
            elif data["#"] == "p":  # a parameter, whose last flag says whether it is trained
                weight = _variable(data["A"][3], data["O"]["TT"], not data.get("OA", [1])[-1])
                self.weights[self._defined(data["O"]["%"])] = weight
            else:
                self._add(data, body, depth)
        return body

    def _add(self, data: dict[str, Any], body: Body, depth: int) -> None:
        dialect, _, op = data["#"].partition(".")
        inputs = [self._names[each["%"]] for each in data["I"]]
        attributes = {each["N"]: _attribute(each["AT"]) for each in data["A"]}
        outer = set(self._names.values()) if "regions" in data else set()
        inner = [self.body(region, depth + 1) for region in data.get("regions", ())]
        numbers, outputs = [each["%"] for each in data["O"]], []
        if op.endswith("_") and (position := _WRITTEN.get(op, 0)) is not None:
            outputs.append(self._names.setdefault(numbers.pop(0), inputs[position]))
        op, outputs = op.removesuffix("_"), [*outputs, *map(self._defined, numbers)]
        if op == "data":
            self.inputs[outputs[0]] = _variable(attributes["name"], data["O"][0]["TT"])
        elif op == "fetch":
            self.fetched.append((attributes["col"], attributes["name"], outputs[0]))
            body.calls.append(Call("assign", inputs, outputs, {}))
        elif op == "yield":
            body.outputs.extend(inputs)
        elif op == "if":
            body.calls.append(branch(inputs[0], inner[0], inner[1], outputs, assigned(outer, *inner)))
        elif op == "while":
            body.calls.append(loop(inputs, inner[0], outputs, assigned(outer, *inner)))
        else:
            prefix = {"0": "builtin.", "1": ""}.get(dialect, f"{dialect}.")
            body.calls.append(Call(prefix + op, inputs, outputs, attributes))


def read(content: bytes) -> Listing:
    data = json.loads(content)
    if data["base_code"]["magic"] != "pir":
        raise ValueError("it does not say that it is PIR")
    if (version := data["base_code"]["version"]) > _NEWEST_VERSION:
        raise UnimplementedError(f"it has PIR version {version}, and dygrad reads up to {_NEWEST_VERSION}.")
    reader = _Reader()
    calls = reader.body(data["program"]["regions"][0], 0).calls
    fetched = sorted(reader.fetched)
    main = Body(list(reader.inputs), calls, [value for _, _, value in fetched])
    return Listing(main, list(reader.inputs.values()), reader.weights, [name for _, name, _ in fetched])
