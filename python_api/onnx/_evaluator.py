"""Runs a graph through the table, node by node. A model is converted by tracing this."""

from collections import ChainMap
from collections.abc import Sequence
from functools import partial
from typing import Any

import onnx
from onnx import helper

from dygrad.kernels.core.errors import DygradError, InvalidArgumentError, InvalidTypeError, UnimplementedError
from dygrad.kernels.core.tensor import Tensor
from dygrad.onnx import _known
from dygrad.onnx._known import Known, as_tensor, is_fixed, numbers_of
from dygrad.onnx._lowering import Block, Node
from dygrad.onnx._ops.common import require
from dygrad.onnx._ops.table import Entry
from dygrad.onnx._schemas import CODES, formal_input, type_string

_MOST_UNROLLED_NODES = 200_000
_MISUSE = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)

Scope = ChainMap[str, Any]


class Evaluation:
    """One run. A value is a Tensor, a Known, a list of tensors, or None for an input that is left out."""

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
        require(len(inputs) == len(block.inputs), f"its graph must have {len(inputs)} inputs")
        self._unrolled_nodes += len(block.nodes) + 1
        if self._unrolled_nodes > _MOST_UNROLLED_NODES:
            raise UnimplementedError(f"it unrolls to more than {_MOST_UNROLLED_NODES} nodes.")
        return self.run(block, scope, *inputs)

    def _node(self, node: Node, scope: Scope) -> list[Any]:
        args = [scope[name] if name else None for name in node.inputs]
        if node.schema is not None:
            _check_types(node.schema, args)
        if node.entry is None:
            assert node.expand is not None
            return self.run(node.expand([_type_of(arg) for arg in args]), ChainMap(), *args)
        attributes = {
            name: partial(self._body, value, scope) if type(value) is Block else value
            for name, value in node.attributes.items()
        }
        call = partial(_call, node.entry, attributes)
        reads_more = node.entry.is_random or any(type(value) is Block for value in node.attributes.values())
        if not reads_more and args and all(arg is None or type(arg) is Known for arg in args):
            results = _known.evaluate(node.schema.name, call, args)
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
        require(len(numbers) == 1, f"an input must hold one number, but it is {value.shape}")
        return numbers[0]
    return as_tensor(value)


def _check_types(schema: onnx.defs.OpSchema, args: Sequence[Any]) -> None:
    """dygrad would promote what ONNX forbids to mix, and the result would have the wrong dtype."""
    bound: dict[str, str] = {}
    for position, arg in enumerate(args):
        if arg is None or (type(arg) is list and not arg):
            continue
        formal = formal_input(schema, position)
        actual = f"seq({type_string(arg[0].dtype)})" if type(arg) is list else type_string(arg.dtype)
        if actual not in formal.types:
            raise InvalidTypeError(f"its input {formal.name} cannot be a {actual}.")
        if formal.is_homogeneous and bound.setdefault(formal.type_str, actual) != actual:
            raise InvalidTypeError(
                f"its input {formal.name} must be a {bound[formal.type_str]}, not a {actual}."
            )


def _type_of(value: Tensor | Known | list[Tensor] | None) -> onnx.TypeProto:
    if value is None:
        return onnx.TypeProto()
    if isinstance(value, list):
        code = CODES[value[0].dtype] if value else onnx.TensorProto.FLOAT
        return helper.make_sequence_type_proto(helper.make_tensor_type_proto(code, None))
    sizes = [size if is_fixed(size) else None for size in value.shape]
    return helper.make_tensor_type_proto(CODES[value.dtype], sizes)
