"""Reads a .pdmodel program, which Paddle wrote until version 3, and respells it as PIR."""

from __future__ import annotations

import itertools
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
from dygrad._paddle_programs.messages import ATTRIBUTE_KINDS, parsed
from dygrad._paddle_programs.old_names import spelling_of

_DENSE_TENSOR, _TENSOR_ARRAY = 7, 13
_IDLE_SLOTS = ("MomentumTensor", "Seed", "X_W")
Slots = dict[str, list[str]]


def _slots(listed: Any) -> Slots:
    return {slot.name: list(slot.variables) for slot in listed if slot.variables}


def _number(scalar: Any) -> Any:
    ((_, number),) = scalar.ListFields()
    return number


def _attributes(op: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for each in op.attributes:
        kind = ATTRIBUTE_KINDS[each.kind]
        value = getattr(each, kind)
        if kind.startswith("scalar"):
            value = _number(value) if kind == "scalar" else [*map(_number, value)]
        elif each.name in ("dtype", "out_dtype"):
            value = None if value == -1 else dtype_of(value)
        elif kind.startswith("variable"):  # No op takes it under this name, so it is refused.
            found[f"{each.name} as a tensor"] = True
            continue
        found[each.name] = list(value) if len(kind) > 1 and kind.endswith("s") else value
    # Older releases have a list for each dtype, and hold in a string what a float32 would round.
    for name in [name for name in found if name.endswith("_values")]:
        found["values"] = found.pop(name) or found.get("values", [])
    if (text := found.pop("str_value", "")) not in ("", "True", "False"):
        found["value"] = int(text) if text.lstrip("-").isdecimal() else float(text)
    return found


def _variable(variable: Any) -> Variable:
    tensor = variable.type.dense.tensor
    return Variable(variable.name, dtype_of(tensor.dtype), list(tensor.shape))


class _Reader:
    def __init__(self, blocks: Any) -> None:
        self._blocks, self._unread = blocks, set(range(len(blocks)))
        self._temporaries = (f"%{number}" for number in itertools.count())

    def body(self, index: int, outer: set[str], depth: int = 0) -> Body:
        if index not in self._unread or depth > MOST_DEPTH:
            raise ValueError(f"its block {index} is missing, is used twice, or is nested too deep")
        self._unread.remove(index)
        block, defined = self._blocks[index], set(outer)
        arrays = [each.name for each in block.variables if each.type.kind == _TENSOR_ARRAY]
        calls = [Call("create_array", [], [name], {}) for name in arrays if name not in outer]
        defined.update(arrays)
        choices = _Choices(block.ops)
        for op in block.ops:
            inputs, outputs, attributes = _slots(op.inputs), _slots(op.outputs), _attributes(op)
            new: list[Call] = []
            if op.type in ("while", "conditional_block"):
                inner = self.body(attributes["sub_block"], defined, depth + 1)
                written = assigned(defined, inner)
                if op.type == "while":
                    new = [
                        loop(inputs["Condition"], inner._replace(outputs=inputs["Condition"]), [], written)
                    ]
                else:
                    new = choices.add_block(inputs["Cond"][0], inner, written, self._temporaries)
            elif op.type == "select_input":
                new = choices.select(inputs["Mask"][0], inputs["X"], outputs["Out"][0])
            elif op.type not in ("feed", "fetch"):
                new = choices.left_outside(self._respelled(op.type, inputs, outputs, attributes))
            calls += new
            defined.update(name for call in new for name in call.outputs)
        return Body([], calls, [])

    def _respelled(self, op: str, inputs: Slots, outputs: Slots, attributes: dict[str, Any]) -> list[Call]:
        spelling, before, after = spelling_of(op), [], []
        operands, results = [], []
        if op == "write_to_array":
            inputs |= outputs
        for slots in spelling.operands:
            filled = [(slot, inputs.pop(slot.lstrip("*"))) for slot in slots if slot.lstrip("*") in inputs]
            slot, names = filled[0] if filled else ("", [""])
            if slot.startswith("*"):
                before.append(Call("builtin.combine", names, names := [next(self._temporaries)], {}))
            operands.append(names[0])
        for slot in spelling.results:
            names = outputs.get(slot.lstrip("*"), [""])
            if slot.startswith("*"):
                after.append(Call("builtin.split", [whole := next(self._temporaries)], names, {}))
            results.append(whole if slot.startswith("*") else names[0])
        attributes = {spelling.attributes.get(name, name): value for name, value in attributes.items()}
        attributes |= {f"the input {slot}": True for slot in inputs if slot not in _IDLE_SLOTS}
        return [*before, Call(spelling.op, operands, results, attributes), *after]


class _Choices:
    """A branch is a block for each side, and then a `select_input` for each result. They become one call."""

    def __init__(self, ops: Any) -> None:
        masks = [_slots(op.inputs)["Mask"][0] for op in ops if op.type == "select_input"]
        self._left = {mask: len(list(same)) for mask, same in itertools.groupby(sorted(masks))}
        self._selected: dict[str, list[tuple[str, str, str]]] = {}
        self._makers: dict[str, list[Call]] = {}  # the block that gives a name

    def add_block(self, condition: str, body: Body, written: list[str], temporaries: Any) -> list[Call]:
        """What it assigns outside itself takes effect now. Its other results come from the earlier values."""
        earlier = [(name, next(temporaries)) for name in written]
        calls = [*[Call("assign", [copy], [name], {}) for name, copy in earlier], *body.calls]
        self._makers |= {
            name: calls for call in body.calls for name in call.outputs if name and name not in written
        }
        writes = [branch(condition, body, Body([], [], []), [], written)] if written else []
        return [*[Call("assign", [name], [copy], {}) for name, copy in earlier], *writes]

    def left_outside(self, calls: list[Call]) -> list[Call]:
        """An op that reads a block's result, as a cast before the choice does, joins that block."""
        maker = next((self._makers[x] for call in calls for x in call.inputs if x in self._makers), None)
        results = [name for call in calls for name in call.outputs if name]
        if maker is None:
            for name in results:
                self._makers.pop(name, None)
            return calls
        maker += calls
        self._makers |= dict.fromkeys(results, maker)
        return []

    def select(self, mask: str, sides: list[str], result: str) -> list[Call]:
        (no, yes), selected = sides, self._selected.setdefault(mask, [])
        selected.append((yes, no, result))
        if len(selected) < self._left[mask]:
            return []
        *outputs, results = map(list, zip(*selected))
        bodies = [
            Body([], next((list(self._makers[x]) for x in names if x in self._makers), []), names)
            for names in outputs
        ]
        return [branch(mask, bodies[0], bodies[1], results, [])]


def read(content: bytes) -> Listing:
    blocks = parsed(content).blocks
    variables = {each.name: each for each in blocks[0].variables}

    def ports(kind: str, side: str) -> list[str]:
        ops = sorted([op for op in blocks[0].ops if op.type == kind], key=lambda op: _attributes(op)["col"])
        return [getattr(op, side)[0].variables[0] for op in ops]

    inputs, outputs = ports("feed", "outputs"), ports("fetch", "inputs")
    weights = {
        name: _variable(each)
        for name, each in variables.items()
        if each.persistable and each.type.kind == _DENSE_TENSOR
    }
    main = Body(inputs, _Reader(blocks).body(0, {*inputs, *weights}).calls, outputs)
    return Listing(main, [_variable(variables[name]) for name in inputs], weights, outputs)
