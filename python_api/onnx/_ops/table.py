"""The table from ONNX's ops to functions of tensors. A function's signature says what it supports.

It gets the node's inputs by position, and its attributes by name. An attribute that it has no parameter for
is refused, and so is a value outside a `Literal`. An attribute annotated `DType` is ONNX's number for one.
"""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_args, get_origin

from dygrad.kernels.core.dtype import DType

# Every op is supported as it is defined in these opsets, and in those between.
OLDEST_OPSET, NEWEST_OPSET = 7, 29

# An input of these three kinds fixes a shape or a path, so it must follow from sizes and constants.
Numbers = Annotated[list[Any], "numbers"]
Number = Annotated[Any, "number"]
Settled = Annotated[Any, "settled"]
# These, like a Settled one, come as a Tensor or as a Known. No element of a Described one is read.
Held = Annotated[Any, "held"]
Described = Annotated[Any, "described"]

# An attribute that holds a graph: it takes the graph's inputs, and returns its outputs.
Body = Callable[..., list[Any]]

Function = TypeVar("Function", bound=Callable[..., Any])


class Parameter(NamedTuple):
    kind: str = ""
    choices: tuple[Any, ...] = ()

    @property
    def fixes_shape(self) -> bool:
        return self.kind in ("numbers", "number", "settled")


class Entry(NamedTuple):
    """If `function` asks for them, `version` is that of the op's definition, and `outputs` their number."""

    function: Callable[..., Any]
    inputs: tuple[Parameter, ...]
    named: dict[str, Parameter]
    is_random: bool

    def input(self, position: int) -> Parameter:
        return self.inputs[min(position, len(self.inputs) - 1)]


TABLE: dict[str, Entry] = {}


def _parameter(annotation: Any) -> Parameter:
    for option in (annotation, *get_args(annotation)):
        if get_origin(option) is Annotated:
            return Parameter(get_args(option)[1])
        if get_origin(option) is Literal:
            return Parameter("", get_args(option))
        if option is DType:
            return Parameter("dtype")
    return Parameter()


def maps(*op_types: str, attributes_of: str = "", is_random: bool = False) -> Callable[[Function], Function]:
    """With `attributes_of`, the function takes those of another op, to pass them on."""

    def enter(function: Function) -> Function:
        inputs, named = [], dict(TABLE[attributes_of].named) if attributes_of else {}
        for each in inspect.signature(function).parameters.values():
            if each.kind in (each.POSITIONAL_OR_KEYWORD, each.VAR_POSITIONAL):
                inputs.append(_parameter(each.annotation))
            if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
                named[each.name] = _parameter(each.annotation)
        for op_type in op_types:
            TABLE[op_type] = Entry(function, tuple(inputs), named, is_random)
        return function

    return enter
