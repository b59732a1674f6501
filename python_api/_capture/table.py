"""An importer's table from a format's ops to functions of tensors. A signature says what one supports.

A function gets the node's inputs by position, and its attributes by name. An importer refuses an attribute
that it has no parameter for, and a value outside a `Literal`.
"""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_args, get_origin

from dygrad.kernels.core.dtype import DType

# An input of these three kinds fixes a shape, so its elements are read as numbers.
Numbers = Annotated[list[Any], "numbers"]
Number = Annotated[Any, "number"]
Static = Annotated[Any, "static"]
# These two, like Static, are passed unconverted: as a Tensor or a Known. Metadata's elements are not read.
Unconverted = Annotated[Any, "unconverted"]
Metadata = Annotated[Any, "metadata"]

# An attribute that holds a graph: it takes the graph's inputs, and returns its outputs.
Body = Callable[..., list[Any]]

Function = TypeVar("Function", bound=Callable[..., Any])


class Parameter(NamedTuple):
    kind: str = ""
    choices: tuple[Any, ...] = ()

    @property
    def fixes_shape(self) -> bool:
        return self.kind in ("numbers", "number", "static")


class Entry(NamedTuple):
    function: Callable[..., Any]
    inputs: tuple[Parameter, ...]
    named: dict[str, Parameter]
    is_random: bool

    def input(self, position: int) -> Parameter:
        return self.inputs[min(position, len(self.inputs) - 1)]


def _parameter(annotation: object) -> Parameter:
    for option in (annotation, *get_args(annotation)):
        if get_origin(option) is Annotated:
            return Parameter(get_args(option)[1])
        if get_origin(option) is Literal:
            return Parameter("", get_args(option))
        if option is DType:
            return Parameter("dtype")
    return Parameter()


def _parameters(function: Callable[..., object], *kinds: object) -> dict[str, Parameter]:
    found = inspect.signature(function).parameters.values()
    return {each.name: _parameter(each.annotation) for each in found if each.kind in kinds}


class Table(dict[str, Entry]):
    def maps(
        self, *op_types: str, attributes_of: Callable[..., object] | None = None, is_random: bool = False
    ) -> Callable[[Function], Function]:
        """The function also takes the attributes of `attributes_of`, to which it passes them on."""
        kinds = inspect.Parameter
        passed_on = _parameters(attributes_of, kinds.KEYWORD_ONLY) if attributes_of else {}

        def enter(function: Function) -> Function:
            inputs = _parameters(function, kinds.POSITIONAL_OR_KEYWORD, kinds.VAR_POSITIONAL)
            named = passed_on | _parameters(function, kinds.POSITIONAL_OR_KEYWORD, kinds.KEYWORD_ONLY)
            self.update(dict.fromkeys(op_types, Entry(function, tuple(inputs.values()), named, is_random)))
            return function

        return enter
