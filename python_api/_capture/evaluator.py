"""Runs an imported graph through its importer's table, node by node. A model is converted by tracing this."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from dygrad._capture.known import Known, SizeRule, as_tensor, evaluate, numbers_of
from dygrad._capture.table import Entry
from dygrad.kernels.core.errors import DygradError, InvalidArgumentError, UnimplementedError

_MOST_UNROLLED_NODES = 200_000
_MISUSE = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)

Scope = ChainMap[str, Any]


class Block(NamedTuple):
    """A graph, or the body of a function. Its nodes also see the names of the blocks around it."""

    inputs: tuple[str, ...]
    constants: dict[str, Any]
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]


class Node(NamedTuple):
    """It has an `entry`, or else `expand` gives its body for its inputs. An absent input has no name."""

    label: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    entry: Entry | None = None
    attributes: dict[str, Any] = {}  # noqa: RUF012
    size_rule: SizeRule | None = None
    check: Callable[[Sequence[Any]], None] | None = None  # of the inputs
    expand: Callable[[Sequence[Any]], Block] | None = None


class Evaluation:
    """One run. A value is a Tensor, a Known, a sequence, or None for an input that is left out."""

    def __init__(self) -> None:
        self._unrolled_nodes = 0

    def run(self, block: Block, outer: Scope, *inputs: object) -> list[Any]:
        scope = outer.new_child(
            dict.fromkeys(block.inputs) | dict(zip(block.inputs, inputs)) | block.constants
        )
        for node in block.nodes:
            try:
                results = self._node(node, scope)
            except DygradError as error:
                error.args = (f"{node.label}: {Exception.__str__(error)}",)
                raise
            except _MISUSE as error:
                message = f"{node.label}: its inputs and attributes do not fit together ({error})."
                raise InvalidArgumentError(message) from error
            scope.update(zip(node.outputs, results))
        return [scope.get(name) for name in block.outputs]

    def _body(self, block: Block, scope: Scope, *inputs: object) -> list[Any]:
        if len(inputs) != len(block.inputs):
            raise InvalidArgumentError(f"its graph must have {len(inputs)} inputs.")
        self._unrolled_nodes += len(block.nodes) + 1
        if self._unrolled_nodes > _MOST_UNROLLED_NODES:
            raise UnimplementedError(f"it unrolls to more than {_MOST_UNROLLED_NODES} nodes.")
        return self.run(block, scope, *inputs)

    def _node(self, node: Node, scope: Scope) -> list[Any]:
        args = [scope[name] if name else None for name in node.inputs]
        if node.check is not None:
            node.check(args)
        if node.entry is None:
            assert node.expand is not None
            return self.run(node.expand(args), ChainMap(), *args)
        attributes = {
            name: partial(self._body, value, scope) if type(value) is Block else value
            for name, value in node.attributes.items()
        }
        call = partial(_call, node.entry, attributes)
        reads_more = node.entry.is_random or any(type(value) is Block for value in node.attributes.values())
        if not reads_more and args and all(arg is None or type(arg) is Known for arg in args):
            results = evaluate(node.size_rule, call, args)
        else:
            results = call(args)
        if len(results) < len(node.outputs):
            raise UnimplementedError(f"it asks for {len(node.outputs)} outputs, but has {len(results)}.")
        return results


def _call(entry: Entry, attributes: dict[str, Any], args: Sequence[Any]) -> list[Any]:
    results = entry.function(
        *[_operand(arg, entry.input(i).kind) for i, arg in enumerate(args)], **attributes
    )
    return list(results) if type(results) is tuple else [results]


def _operand(value: Any, kind: str) -> Any:
    if value is None or kind in ("unconverted", "metadata", "static"):
        return value
    if kind == "numbers":
        return list(numbers_of(value))
    if kind == "number":
        numbers = numbers_of(value)
        if len(numbers) != 1:
            raise InvalidArgumentError(f"an input must hold one number, but it is {value.shape}.")
        return numbers[0]
    return as_tensor(value)
