"""A program as JSON data, and back. docs/reference/program-format.md is the reference."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from dygrad.kernels.core.dtype import ALL, DType
from dygrad.kernels.core.errors import UnimplementedError
from dygrad.kernels.core.layout import MAX_RANK
from dygrad.kernels.dispatch.op import OPS, Op
from dygrad.kernels.graph.program import (
    BRANCH,
    CONTROL_OPS,
    DEVICE,
    MOST_NESTED_GRAPHS,
    SEED,
    STREAM,
    Fresh,
    Graph,
    Guard,
    Port,
    Program,
    SizeExpr,
    Step,
    Value,
)
from dygrad.kernels.graph.sizes import BINARY, COMPARISONS, READERS, UNARY
from dygrad.kernels.graph.structure import rebuilt
from dygrad.kernels.graph.walk import dependencies_first, inner_exprs
from dygrad.kernels.table import all_ops

DTYPES = {dtype.name: dtype for dtype in ALL}
_FRESH = {fresh.name: fresh for fresh in (DEVICE, SEED, STREAM)}
_CONTROL_OPS = {op.name: op for op in CONTROL_OPS}
_MOST_NESTING = 4


def is_storable(op: Op) -> bool:
    """Whether a program may name the op: it gives new tensors on one device, and is no part of backward."""
    is_forward = bool(op.outputs) and not op.training and op.name != "transfer"
    return is_forward and OPS.get(op.name) is op


def encode(program: Program) -> tuple[dict[str, Any], dict[str, Value]]:
    """The data, and the constants that it names."""
    constants: dict[str, Value] = {}
    graphs = [_Encoder(constants).graph(graph) for graph in program.graphs]
    data = {
        "inputs": [[port.name, port.dtype.name, port.shape] for port in program.inputs],
        "outputs": [[port.name, port.dtype.name, port.shape] for port in program.outputs],
        "structure": program.structure,
        "constants": {name: [value.dtype.name, value.shape] for name, value in constants.items()},
        "parameters": sorted(program.parameters & constants.keys()),
        "graphs": graphs,
    }
    return data, constants


class _Encoder:
    def __init__(self, constants: dict[str, Value]) -> None:
        self._constants = constants
        self._values: dict[Value, int] = {}
        self._exprs: dict[SizeExpr, int] = {}
        self._expr_data: list[Any] = []

    def graph(self, graph: Graph) -> dict[str, Any]:
        self._values.update((value, number) for number, value in enumerate(graph.inputs))
        steps = []
        for step in graph.steps:
            args = self._arg(step.args)
            for value in step.outputs:
                self._values[value] = len(self._values)
            steps.append([step.op.name, args, [[value.dtype.name, value.shape] for value in step.outputs]])
        guards = [
            [guard.position, self._arg(guard.expr)["formula"], guard.expected, guard.origin]
            for guard in graph.guards
        ]
        return {
            "example": graph.example,
            "steps": steps,
            "formulas": self._expr_data,
            "guards": guards,
            "outputs": self._arg(graph.outputs),
        }

    def _arg(self, arg: Any) -> Any:
        kind = type(arg)
        if kind is Value and arg.constant is not None:
            self._constants[arg.name] = arg
            return {"constant": arg.name}
        if kind is Value:
            return {"value": self._values[arg]}
        if kind is SizeExpr:
            for part in dependencies_first(arg, inner_exprs, self._exprs):
                self._expr_data.append([part.kind, *self._arg(part.operands)])
                self._exprs[part] = len(self._exprs)
            return {"formula": self._exprs[arg]}
        if kind is Graph:
            inputs = [[value.dtype.name, value.shape] for value in arg.inputs]
            return {"graph": {"inputs": inputs, **_Encoder(self._constants).graph(arg)}}
        if kind is tuple:
            return [self._arg(item) for item in arg]
        if kind is slice:
            return {"slice": self._arg((arg.start, arg.stop, arg.step))}
        if kind is complex:
            return {"complex": self._arg((arg.real, arg.imag))}
        if kind is float and not math.isfinite(arg):
            return {"float": repr(arg)}
        if kind is DType:
            return {"dtype": arg.name}
        if kind is Fresh:
            return {"fresh": arg.name}
        if arg is ...:
            return {"ellipsis": None}
        if arg is None or kind in (bool, int, float, str):
            return arg
        raise UnimplementedError(f"jit.save: an op is given a {kind.__name__}, which cannot be stored.")


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _typed(data: object, kind: type, what: str) -> Any:
    _require(type(data) is kind, f"{what} must be a {kind.__name__}")
    return data


def _at(items: list[Any], index: object, what: str) -> Any:
    if type(index) is not int or not 0 <= index < len(items):
        raise ValueError(f"it names a {what} that does not exist yet")
    return items[index]


def _dtype(name: object) -> DType:
    if type(name) is not str or name not in DTYPES:
        raise ValueError("it names an unknown dtype")
    return DTYPES[name]


def _pattern(data: object, free: bool = True) -> tuple[Any, ...]:
    sizes = tuple(_typed(data, list, "a shape"))
    is_valid = all((free and size is None) or (type(size) is int and 0 <= size < 2**57) for size in sizes)
    _require(is_valid and len(sizes) <= MAX_RANK, "a shape is impossible")
    return sizes


def _ports(data: Any) -> tuple[Port, ...]:
    ports = [Port(_typed(name, str, "a name"), _dtype(dtype), _pattern(shape)) for name, dtype, shape in data]
    _require(len({port.name for port in ports}) == len(ports), "two inputs or outputs have one name")
    return tuple(ports)


def declared_constants(data: Any) -> dict[str, Value]:
    """The constants, as yet without their tensors."""
    return {
        name: Value(_dtype(dtype), _pattern(shape, free=False), name=name)
        for name, (dtype, shape) in data["constants"].items()
    }


def decode(data: Any, constants: Mapping[str, Value]) -> Program:
    """Raises a built-in error, with no word of the file, if the data is malformed."""
    inputs, outputs = _ports(data["inputs"]), _ports(data["outputs"])
    graphs = tuple([_Decoder(inputs, constants, graph, 0).graph() for graph in data["graphs"]])
    _require(graphs and outputs, "it has no graph or no output")
    _require(all(len(graph.outputs) == len(outputs) for graph in graphs), "a graph has other outputs")
    for port, value in zip(outputs, graphs[0].outputs):
        is_alike = len(port.shape) == len(value.shape) and port.dtype is value.dtype
        is_alike = is_alike and all(want in (None, size) for want, size in zip(port.shape, value.shape))
        _require(is_alike, f"the output {port.name!r} is not what its graph gives")
    rebuilt(data["structure"], outputs)
    parameters = frozenset(_typed(data["parameters"], list, "parameters"))
    _require(parameters <= constants.keys(), "a parameter has no tensor")
    return Program(inputs, outputs, data["structure"], graphs, parameters)


class _Decoder:
    """Size expressions are decoded as steps and guards come to need them, so none can name a later value."""

    def __init__(self, ports: Sequence[Port], constants: Mapping[str, Value], data: Any, depth: int) -> None:
        _require(depth <= MOST_NESTED_GRAPHS, "its graphs are nested too deep")
        self._constants, self._data, self._depth = constants, data, depth
        self._inputs = tuple([Value(port.dtype, port.shape, name=port.name) for port in ports])
        self._values = list(self._inputs)
        self._exprs: list[SizeExpr] = []

    def graph(self) -> Graph:
        data = self._data
        steps = tuple([self._step(*step) for step in data["steps"]])
        guards, earliest = [], 0
        for position, expr, expected, origin in data["guards"]:
            _require(type(position) is int and earliest <= position <= len(steps), "a guard is out of place")
            expected, origin = _typed(expected, bool, "a guard's result"), _typed(origin, str, "an origin")
            guards.append(Guard(self._expr(expr), expected, origin, position))
            earliest = position
        outputs = self._arg(_typed(data["outputs"], list, "outputs"))
        _require(all(type(output) is Value for output in outputs), "an output is not a tensor")
        example = tuple([_pattern(shape, free=False) for shape in data["example"]])
        return Graph(self._inputs, steps, outputs, tuple(guards), example)

    def _step(self, name: Any, args: object, results: Any) -> Step:
        outputs = tuple([Value(_dtype(dtype), _pattern(shape)) for dtype, shape in results])
        read = self._control if _typed(name, str, "an op's name") in _CONTROL_OPS else self._call
        step = read(name, _typed(args, list, "an op's arguments"), outputs)
        _require(outputs, f"{name} has no result")
        self._values += outputs
        return step

    def _control(self, name: str, data: list[Any], outputs: tuple[Value, ...]) -> Step:
        op, (*given, first, second) = _CONTROL_OPS[name], data
        operands = self._arg(given)
        _require(operands and all(type(x) is Value for x in operands), f"{name} has other arguments")
        graphs = [self._inner(each["graph"]) for each in ((first, second) if op is BRANCH else (first,))]
        for graph in graphs:
            dtypes = [x.dtype for x in graph.outputs[op is not BRANCH :]]
            is_alike = len(graph.inputs) == len(operands) - 1 and dtypes == [x.dtype for x in outputs]
            _require(is_alike, f"{name} has a graph with other inputs or outputs")
        if op is BRANCH:
            return Step(op, (*operands, *graphs), outputs)
        is_count = type(second) is int and 0 <= second <= min(len(operands) - 1, len(outputs))
        _require(is_count, "loop carries more values than it has")
        return Step(op, (*operands, *graphs, second), outputs)

    def _inner(self, data: Any) -> Graph:
        ports = [Port("", _dtype(dtype), _pattern(shape)) for dtype, shape in data["inputs"]]
        return _Decoder(ports, self._constants, data, self._depth + 1).graph()

    def _call(self, name: str, data: list[Any], outputs: tuple[Value, ...]) -> Step:
        op = OPS.get(name) or all_ops().get(name)
        if op is None or not is_storable(op):
            raise ValueError(f"it uses the op {name[:40]!r}, which this release of dygrad cannot run")
        args = self._arg(data)
        count = len(args) - len(op.attrs)
        _require(count >= 1 if op.variadic else count == len(op.inputs), f"{name} has other arguments")
        for attr, arg in zip([""] * count + list(op.attrs), args):
            _require((arg is DEVICE) == (attr == "device"), f"{name} names a device out of place")
            _require(type(arg) is not Fresh or arg.name == attr, f"{name} names a random key out of place")
            _require(type(arg) is not Value or not attr, f"{name} has a tensor for {attr}")
            _require(type(arg) is not tuple or attr, f"{name} has a list for a tensor")
        _require((SEED in args) == (STREAM in args), f"{name} has half of a random key")
        return Step(op, args, outputs)

    def _expr(self, index: Any) -> SizeExpr:
        listed = _typed(self._data["formulas"], list, "formulas")
        _at(listed, index, "formula")
        while len(self._exprs) <= index:
            kind, *given = listed[len(self._exprs)]
            operands = tuple([self._operand(operand) for operand in given])
            if kind in READERS:
                is_valid = [type(item) for item in operands] == [Value, int] and operands[1] >= 0
            else:
                arity = 1 if kind in UNARY else 2 if kind in BINARY or kind in COMPARISONS else None
                is_valid = len(operands) == arity and all(type(x) in (SizeExpr, int, float) for x in operands)
            _require(is_valid, "a size expression is malformed")
            self._exprs.append(SizeExpr(kind, operands))
        return self._exprs[index]

    def _operand(self, data: Any) -> Any:
        if type(data) is dict and "formula" in data:
            return _at(self._exprs, data["formula"], "formula")
        is_leaf = type(data) is not dict or data.keys() <= {"value", "constant", "float"}
        _require(is_leaf and type(data) is not list, "a size expression is malformed")
        return self._arg(data)

    def _arg(self, data: Any, depth: int = 0) -> Any:
        _require(depth <= _MOST_NESTING, "an argument is nested too deep")
        if type(data) is list:
            return tuple([self._arg(item, depth + 1) for item in data])
        if type(data) is not dict:
            _require(type(data) is not int or data.bit_length() <= 1024, "an integer is too large")
            return data
        ((kind, content),) = data.items()
        if kind in ("value", "constant", "fresh"):
            _require(depth <= 1, "a list holds more than numbers")
        if kind == "value":
            return _at(self._values, content, "value")
        if kind == "constant":
            _require(content in self._constants, "it names a constant that it does not hold")
            return self._constants[content]
        if kind == "formula":
            return self._expr(content)
        if kind == "slice":
            start, stop, step = self._arg(content, depth + 1)
            return slice(start, stop, step)
        if kind == "complex":
            real, imaginary = self._arg(content, depth + 1)
            return complex(real, imaginary)
        if kind == "float":
            return float(_typed(content, str, "a float's name"))
        if kind == "dtype":
            return _dtype(content)
        _require(kind in ("fresh", "ellipsis"), "an argument is of an unknown kind")
        return _FRESH[content] if kind == "fresh" else ...
