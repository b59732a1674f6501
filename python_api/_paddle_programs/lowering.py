"""From a listing to the evaluator's blocks, with one error for all that the table lacks."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from dygrad._capture.evaluator import Block, Node
from dygrad._capture.table import Entry, Parameter
from dygrad._paddle_programs.listing import Body, Call, Listing, all_calls, assigned
from dygrad._paddle_programs.ops import SIZE_RULES, TABLE
from dygrad._paddle_programs.ops.table import operands_of
from dygrad.kernels.core.errors import UnimplementedError

# Attributes that change no result: an op's origin, the library that runs it, and the ranges that were seen.
_IDLE = re.compile(
    r"""op_\w+ | struct_name | origin_id | stop_gradient | persistable | name | place(_type)? | force_cpu
    | is_test | in_dtype | infer_flags | [xy]_data_format | use_(cudnn|mkldnn|onednn|addto) | diag_val
    | (mkldnn|onednn)_data_type | workspace_size_MB | exhaustive_search | fuse_brelu_threshold | Scale_\w+
    | with_quant_attr | skip_quant | (out|[A-Z]\w*)_threshold""",
    re.VERBOSE,
)


class Lowering:
    def __init__(self, listing: Listing) -> None:
        calls = list(all_calls(listing.main))
        bodies = [each for call in calls for each in call.attributes.values() if type(each) is Body]
        self._read = {name for call in calls for name in call.inputs if name}
        self._read.update(name for body in (listing.main, *bodies) for name in body.outputs)
        self._lists: dict[str, list[str]] = {}
        self._lacking: Counter[str] = Counter()
        for name in assigned(listing.weights, listing.main):
            first = next(call for call in calls if name in call.inputs + call.outputs)
            if name in first.inputs:  # Then a run would depend on the runs before it.
                self._lacking[f"a write to the weight {listing.weights[name].name!r}"] += 1
        self.main = self._block(listing.main)
        if self._lacking:
            lines = [
                f"\n  {what}" + f" ({count} times)" * (count > 1) for what, count in self._lacking.items()
            ]
            raise UnimplementedError(f"dygrad does not support all of this model.{''.join(sorted(lines))}")

    def _block(self, body: Body) -> Block:
        nodes = []
        for call in body.calls:
            if call.op == "builtin.combine":  # Its readers take the items, which may then be known numbers.
                self._lists[call.outputs[0]] = call.inputs
            elif call.op in TABLE:
                nodes.append(self._node(call, TABLE[call.op]))
            else:
                self._lacking[f"the op {call.op}"] += 1
        return Block(tuple(body.inputs), {}, tuple(nodes), tuple(body.outputs))

    def _attributes(self, call: Call, entry: Entry) -> dict[str, Any]:
        """One that the function lacks is taken to be off if it is zero or empty."""
        kept = {}
        for name, value in call.attributes.items():
            parameter = entry.named.get(name)
            if parameter is None:
                if value and not _IDLE.fullmatch(name):
                    self._lacking[f"{call.op} with {name}"] += 1
            elif parameter.choices and value not in parameter.choices:
                self._lacking[f"{call.op} with {name}={value!r}"] += 1
            else:
                kept[name] = self._block(value) if type(value) is Body else value
        return kept

    def _node(self, call: Call, entry: Entry) -> Node:
        outputs, inputs = list(call.outputs), call.inputs
        label = f"{call.op}, which gives {outputs[0]!r}" if outputs else call.op
        while outputs and outputs[-1] not in self._read:  # such as what only a gradient would need
            outputs.pop()
        attributes = self._attributes(call, entry)
        if call.op != "while":
            if any(inputs[len(entry.inputs) :]):
                self._lacking[f"{call.op} with {len(inputs)} operands"] += 1
            groups = [self._lists.get(name, name) for name in inputs[: len(entry.inputs)]]
            entry, inputs = _taking_lists(entry, groups)
        return Node(label, tuple(inputs), tuple(outputs), entry, attributes, SIZE_RULES.get(call.op))


def _taking_lists(entry: Entry, groups: Sequence[str | list[str]]) -> tuple[Entry, list[str]]:
    """The entry for the operands with each list spread out, and those operands."""
    spread = [
        (name, parameter)
        for group, parameter in zip(groups, entry.inputs)
        for name in (group if isinstance(group, list) else [group])
    ]
    operands = operands_of(entry.function)

    def call(*args: Any, **attributes: Any) -> Any:
        left = iter(args)
        for name, parameter, group in zip(operands, entry.inputs, groups):
            if isinstance(group, list):
                items = list(itertools.islice(left, len(group)))
                attributes[name] = (
                    [n for item in items for n in item] if parameter.kind == "numbers" else items
                )
            elif (arg := next(left)) is not None:
                attributes[name] = arg
        return entry.function(**attributes)

    names, parameters = zip(*(spread or [("", Parameter())]))  # With no operand, the evaluator folds nothing.
    return entry._replace(function=call, inputs=parameters), list(names)
