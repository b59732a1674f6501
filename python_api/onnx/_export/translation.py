"""A program's graphs as terms."""

from __future__ import annotations

import inspect
import math
from collections.abc import Sequence
from functools import cache
from typing import Any

from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.dtype import DType, bool_, float32, float64, int64
from dygrad.kernels.dispatch.elementwise import Elementwise
from dygrad.kernels.graph.program import Graph, Guard, SizeExpr, Step, Value, leaves, mapped
from dygrad.kernels.graph.sizes import COMPARISONS, READERS
from dygrad.kernels.graph.walk import ShapeWalk, Walk, dependencies_first, inner_exprs
from dygrad.onnx._export import elementwise, layers, layout, reductions, resampling, terms  # noqa: F401
from dygrad.onnx._export.composites import common_dtype
from dygrad.onnx._export.table import TABLE, Operand, size_of
from dygrad.onnx._export.terms import (
    Term,
    UnexportableError,
    cast,
    compute_dtype,
    constant,
    node,
    weight,
    where,
)

Problems = dict[str, None]


@cache
def _asks_for_out(function: Any) -> bool:
    return "out" in inspect.signature(function).parameters


class Translation:
    """One graph. What cannot be exported goes into `problems`, so that one error can list it all."""

    def __init__(
        self, graph: Graph, inputs: Sequence[Term], weights: dict[Value, Term], problems: Problems
    ) -> None:
        self.graph, self._weights, self._problems = graph, weights, problems
        self._terms: dict[Any, Any] = dict(zip(graph.inputs, inputs))
        self._folded = Walk(CPU)
        self._example = ShapeWalk(graph.inputs, graph.example)
        self._example.follow(graph)
        self._non_negative: set[SizeExpr] = set()  # those that cannot be negative
        self.assumptions: list[Term] = []
        for step in graph.steps:
            if not self._fold(step):
                self._step(step)
        self.outputs = [self._tensor(value) for value in graph.outputs]

    def _fold(self, step: Step) -> bool:
        """Compute a step of constants now, unless that would make the file larger."""
        inputs, folded = list(step.inputs()), self._folded
        is_plain = all(
            type(leaf) in (Value, int, float, bool, type(None), DType, type(...))
            for leaf in leaves(step.args)
        )
        if not inputs or not is_plain or any(x.constant is None and x not in folded.tensors for x in inputs):
            return False
        given, made = ([self._example.tensor(x)._numel for x in values] for values in (inputs, step.outputs))
        if sum(made) > max(sum(given), 1024):
            return False
        folded.run(step)
        self._terms.update({x: weight(folded.tensors[x].numpy(), inputs[0].name) for x in step.outputs})
        return True

    def _step(self, step: Step) -> None:
        try:
            if step.op.name not in TABLE:
                raise UnexportableError("ONNX has no such op")
            results = self._results(step, TABLE[step.op.name].function)
            for value, result in zip(
                step.outputs, results if type(results) is list else [results], strict=True
            ):
                is_ready = type(result) is Term and result.op != "LastStep"
                self._terms[value] = cast(result, value.dtype) if is_ready else result
            if step.op.name == "subscript":
                self._assume_slice_sizes(step)
            elif "Shape" in step.op.attr_kinds:
                given = leaves(step.args[len(step.op.inputs) + step.op.attr_kinds.index("Shape")])
                pairs = zip(given, step.outputs[0].shape)
                steady = [(n, size) for n, size in pairs if type(n) is SizeExpr and size is not None]
                self.assumptions += [
                    terms.equal(self._number(n), size) for n, size in steady if self._example.number(n) >= 0
                ]
        except UnexportableError as error:
            self._problems[f"{step.op.name}: {error}"] = None
            self._terms.update({value: _placeholder(value.dtype) for value in step.outputs})

    def _assume_slice_sizes(self, step: Step) -> None:
        """A slice of a dynamic axis may have had the same size wherever it was traced, by chance."""
        (x, key), (out,) = step.args, step.outputs
        made = [item for item in layout.spelled_out(key, len(x.shape)) if item is None or type(item) is slice]
        named = [item for item in layout.spelled_out(key, len(x.shape)) if item is not None]
        sources = iter([size for item, size in zip(named, x.shape) if type(item) is slice])
        for axis, (item, size) in enumerate(zip(made, out.shape)):
            if item is not None and next(sources) is None and size is not None:
                self.assumptions.append(terms.equal(size_of(self._terms[out], axis), size))

    def _results(self, step: Step, function: Any) -> Any:
        if isinstance(step.op, Elementwise):
            return function(*self._operands(step.op, step))
        args = mapped(step.args, self._argument)
        return function(*args, out=step.outputs[0]) if _asks_for_out(function) else function(*args)

    def _operands(self, op: Elementwise, step: Step) -> list[Term]:
        samples = [self._example.resolve(arg) for arg in step.args]
        dtype = common_dtype(op, samples, step.outputs[0].dtype)
        working = dtype if dtype is bool_ and op.name.startswith("bitwise") else compute_dtype(dtype)
        given = [arg.term if type(arg) is Operand else arg for arg in map(self._argument, step.args)]
        if dtype.itemsize == 2 and any(type(n) in (int, float) and math.inf > abs(n) > 6e4 for n in samples):
            working = float32 if dtype.is_floating_point else working  # float16 cannot hold the number
        return [cast(x, bool_ if name.endswith("bool") else working) for name, x in zip(op.operands, given)]

    def _argument(self, leaf: Any) -> Any:
        if type(leaf) is Value:
            return Operand(self._tensor(leaf), leaf.shape)
        return self._number(leaf) if type(leaf) is SizeExpr else leaf

    def _tensor(self, value: Value) -> Term:
        if value.constant is not None and value not in self._weights:
            self._weights[value] = weight(value.constant.numpy(), value.name.replace("@", "constant_"))
        found = self._terms[value] if value.constant is None else self._weights[value]
        if isinstance(found, UnexportableError):
            self._problems[f"a result that is used: {found}"] = None
            return _placeholder(value.dtype)
        return found

    def holds(self, guard: Guard) -> Term:
        try:
            truth = cast(self._number(guard.expr), bool_)
        except UnexportableError as error:
            self._problems[f"a branch on sizes, at {guard.origin}: {error}"] = None
            truth = _placeholder(bool_)
        return truth if guard.expected else ~truth

    def _number(self, expr: SizeExpr) -> Term:
        for part in dependencies_first(expr, inner_exprs, self._terms):
            self._terms[part] = self._read(part) if part.kind in READERS else self._calculated(part)
        found: Term = self._terms[expr]
        return found

    def _read(self, expr: SizeExpr) -> Term:
        value, position = expr.operands
        if expr.kind == "dim":
            self._non_negative.add(expr)
            return size_of(*_source_of_size(self._tensor(value), position))
        element = node("Gather", terms.reshape(self._tensor(value), [-1]), constant(position))
        return cast(element, float64 if value.dtype.is_floating_point else int64)

    def _calculated(self, expr: SizeExpr) -> Term:
        kind, number = expr.kind, self._example.number
        samples = [number(each) if type(each) is SizeExpr else each for each in expr.operands]
        dtype = float64 if any(type(each) is float for each in (*samples, number(expr))) else int64
        x, *rest = [
            cast(self._terms.get(each, each) if type(each) is SizeExpr else each, dtype)
            for each in expr.operands
        ]
        is_non_negative = dtype is int64 and all(
            each in self._non_negative if type(each) is SizeExpr else each >= 0 for each in expr.operands
        )
        if is_non_negative and kind not in ("sub", "neg"):
            self._non_negative.add(expr)
        if kind == "floordiv" and is_non_negative:
            return x / rest[0]
        result = _FORMULAS[kind](x, *rest)
        return result if kind in COMPARISONS or type(number(expr)) is float else cast(result, int64)


_FORMULAS: dict[str, Any] = {
    "neg": lambda x: node("Neg", x),
    "abs": lambda x: node("Abs", x),
    "floor": TABLE["floor"].function,
    "ceil": TABLE["ceil"].function,
    "trunc": lambda x: x,  # The cast to int64 does it.
    "round": TABLE["round"].function,
    "add": Term.__add__,
    "sub": Term.__sub__,
    "mul": Term.__mul__,
    "truediv": Term.__truediv__,
    "floordiv": terms.floor_divide,
    "mod": terms.modulo,
    "pow": elementwise.power,
    "max": elementwise.maximum,
    "min": elementwise.minimum,
    "broadcast": lambda x, y: where(terms.equal(x, 1), y, x),
    "eq": terms.equal,
    "lt": Term.__lt__,
    "gt": Term.__gt__,
    "le": lambda x, y: ~(x > y),
    "ge": lambda x, y: ~(x < y),
}

_KEEP_SHAPE = (
    "BatchNormalization",
    "Cast",
    "Erf",
    "LayerNormalization",
    "Relu",
    "Sigmoid",
    "Softmax",
    "Tanh",
)
_KEEP_BATCH = ("AveragePool", "Conv", "ConvTranspose", "MaxPool")


def _source_of_size(x: Any, axis: int) -> tuple[Term, int]:
    """The earliest term that is sure to have this size, so that it is read once, and before a branch."""
    while x.op in _KEEP_SHAPE or (x.op in _KEEP_BATCH and axis == 0) or x.op == "Transpose":
        x, axis = x.inputs[0], x.attributes["perm"][axis] if x.op == "Transpose" else axis
    return x, axis


def _placeholder(dtype: DType) -> Term:
    return Term("Input", (), {}, dtype)
