"""A traced model as data: tensors that are assigned once, and the ops between them. Nothing is written to."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from dygrad.kernels.core.dtype import DType
from dygrad.kernels.core.tensor import Shape, Tensor
from dygrad.kernels.dispatch.op import Op

Pattern = tuple[int | None, ...]


class Value:
    """A tensor of the program. A size that depends on the inputs' sizes is None.

    Before a graph runs on new input sizes, every value is checked against its `dtype` and `shape`.
    """

    __slots__ = ("constant", "dtype", "name", "shape")

    def __init__(self, dtype: DType, shape: Pattern, constant: Tensor | None = None, name: str = "") -> None:
        self.dtype, self.shape, self.constant, self.name = dtype, shape, constant, name

    @staticmethod
    def of(constant: Tensor, name: str = "") -> Value:
        return Value(constant.dtype, constant._shape, constant, name)


class SizeExpr:
    """A number that follows from the inputs' sizes. sizes.py has the kinds.

    It is evaluated on the graph as it was saved, before any data is touched. So a pass may remove a value
    that it names.
    """

    __slots__ = ("kind", "operands")

    def __init__(self, kind: str, operands: tuple[Any, ...]) -> None:
        self.kind, self.operands = kind, operands


class Fresh:
    """An argument that is supplied when the program runs."""

    def __init__(self, name: str) -> None:
        self.name = name


# SEED is always followed by STREAM. Together they are the key of a new random draw.
DEVICE, SEED, STREAM = Fresh("device"), Fresh("seed"), Fresh("stream")


# The steps with graphs among their arguments. They are no ops of the table: only a program runs them.
# branch(condition, captured..., then, otherwise): both graphs take the captured values.
BRANCH = Op("branch", "*xs", "then, otherwise")
# loop(condition, state..., captured..., body, len(state)): the body takes the state and the captured values.
# It gives the next condition, the next state, and values that the loop returns stacked, after the last state.
LOOP = Op("loop", "*xs", "body, carried")
CONTROL_OPS = (BRANCH, LOOP)
MOST_NESTED_GRAPHS = 32


class Step(NamedTuple):
    """`op(*args)`. An argument is a Value, a SizeExpr, a Fresh, plain data, or a tuple or slice of those."""

    op: Op
    args: tuple[Any, ...]
    outputs: tuple[Value, ...]

    def inputs(self) -> Iterator[Value]:
        return (arg for arg in self.args if type(arg) is Value)


class Guard(NamedTuple):
    """The graph is right only for sizes at which `expr` gives `expected`. `origin` says who asked."""

    expr: SizeExpr
    expected: bool
    origin: str
    position: int  # the number of steps before it


class Graph(NamedTuple):
    """One path through the model, or a branch or a loop's body. `example` holds input shapes that take it."""

    inputs: tuple[Value, ...]
    steps: tuple[Step, ...]
    outputs: tuple[Value, ...]
    guards: tuple[Guard, ...]
    example: tuple[tuple[int, ...], ...]


class Port(NamedTuple):
    """An input or an output, as callers see it."""

    name: str
    dtype: DType
    shape: Pattern


class Program(NamedTuple):
    """`structure` nests the outputs' positions in tuples, lists and dicts, as the model returned them.

    There is a graph for each way in which the model branches on sizes. The first whose guards hold is run.
    """

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    structure: Any
    graphs: tuple[Graph, ...]
    parameters: frozenset[str]  # the names of the constants that were trainable


def common_pattern(shapes: Sequence[Pattern]) -> Pattern:
    """The sizes that all the shapes share, and None for the others."""
    return tuple([sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes)])


def mapped(arg: Any, function: Callable[[Any], Any]) -> Any:
    """An argument with `function` applied to each leaf. Lists become tuples."""
    kind = type(arg)
    if kind is tuple or kind is list or kind is Shape:
        return tuple([mapped(item, function) for item in arg])
    if kind is slice:
        return slice(*mapped((arg.start, arg.stop, arg.step), function))
    return function(arg)


def leaves(arg: object) -> list[Any]:
    found: list[Any] = []
    mapped(arg, found.append)
    return found


def with_inner_graphs(graph: Graph) -> Iterator[Graph]:
    yield graph
    for step in graph.steps:
        for arg in step.args if step.op in CONTROL_OPS else ():
            if type(arg) is Graph:
                yield from with_inner_graphs(arg)


def constants_in(*graphs: Graph) -> list[Value]:
    every = [inner for graph in graphs for inner in with_inner_graphs(graph)]
    used = [(*[step.args for step in graph.steps], graph.outputs) for graph in every]
    values = [leaf for leaf in leaves(used) if type(leaf) is Value and leaf.constant is not None]
    return list(dict.fromkeys(values))


def constants_of(program: Program) -> list[Value]:
    return constants_in(*program.graphs)
