"""Finds GELU, SiLU and hard swish where a model multiplies x by a gate on x."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import product
from typing import Any, NamedTuple

from dygrad.kernels.core.dtype import float32
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.graph.passes.editor import Editor, like
from dygrad.kernels.graph.passes.matching import affine, other_operand, power, scaling, with_numbers
from dygrad.kernels.graph.program import Step, Value
from dygrad.kernels.ops import activation, math as ops

Polynomial = dict[int, float]  # coefficients, by power
MOST_STEPS = 6  # that are followed in any direction


class _Gate(NamedTuple):
    """`fused(x)` is `x * share * (gate(argument(x), *numbers) + offset)`."""

    fused: Op
    argument: Polynomial
    offset: float = 0
    share: float = 1
    numbers: tuple[float, ...] = ()


_SLOPE = math.sqrt(2 / math.pi)
_GATES: dict[Op, _Gate] = {
    ops.erf: _Gate(activation.gelu, {1: math.sqrt(0.5)}, 1, 0.5),
    ops.normal_cdf: _Gate(activation.gelu, {1: 1}),
    activation.tanh: _Gate(activation.gelu_tanh, {1: _SLOPE, 3: _SLOPE * 0.044715}, 1, 0.5),
    activation.sigmoid: _Gate(activation.silu, {1: 1}),
    activation.hardsigmoid: _Gate(activation.hardswish, {1: 1}, numbers=(1 / 6, 0.5)),
}


def _is_close(x: Value, found: Any, wanted: float) -> bool:
    """To within what writing a constant down in x's dtype loses."""
    return math.isclose(found, wanted, rel_tol=5e-7 if x.dtype is float32 else 1e-15)


def _sum(terms: Iterable[tuple[int, float]]) -> Polynomial:
    total: Polynomial = {}
    for degree, coefficient in terms:
        if coefficient:
            total[degree] = total.get(degree, 0) + coefficient
    return total


def _times(a: Polynomial, b: Polynomial) -> Polynomial:
    return _sum((i + j, p * q) for (i, p), (j, q) in product(a.items(), b.items()))


def _polynomial(editor: Editor, value: object, x: Value, depth: int = MOST_STEPS) -> Polynomial:
    """`value` as a polynomial in x, of degree 3 at most; empty if it is none."""
    if value is x:
        return {1: 1}
    step = editor.producer(value)
    if step is None or not depth:
        return {}
    result: Polynomial = {}
    if found := affine(step):
        inner = _polynomial(editor, found[0], x, depth - 1)
        result = inner and _sum([*_times(inner, {0: found[1]}).items(), (0, found[2])])
    elif (raised := power(step)) and raised[1] in (2, 3):
        inner = _polynomial(editor, raised[0], x, depth - 1)
        result = _times(_times(inner, inner), inner if raised[1] == 3 else {0: 1})
    elif step.op in (ops.add, ops.multiply):
        a, b = (_polynomial(editor, arg, x, depth - 1) for arg in step.args)
        result = _times(a, b) if step.op is ops.multiply else a and b and _sum([*a.items(), *b.items()])
    return result if max(result, default=0) <= 3 else {}


def _gated(editor: Editor, gate: _Gate, argument: Value, factor: Any) -> tuple[Value, float] | None:
    """(x, scale), where `factor` is `scale * x` and the gate's argument is the right function of x."""
    scale = 1.0
    for _ in range(MOST_STEPS):
        found = _polynomial(editor, argument, factor) if type(factor) is Value else {}
        if found.keys() == gate.argument.keys() and all(
            _is_close(factor, found[degree], wanted) for degree, wanted in gate.argument.items()
        ):
            return factor, scale
        scaled = scaling(editor.producer(factor))
        if scaled is None:
            break
        factor, scale = scaled[0], scale * scaled[1]
    return None


def _fuse(editor: Editor, step: Step) -> None:
    gate, operands = _GATES[step.op], with_numbers(step)
    if operands is None or operands[1][0] is not None:
        return
    argument, value = operands[0], step.outputs[0]
    if not all(_is_close(value, found, wanted) for found, wanted in zip(operands[1][1:], gate.numbers)):
        return
    scale, shift = 1.0, 0.0
    while (user := editor.sole_user(value)) and (found := affine(user)):
        value, scale, shift = user.outputs[0], scale * found[1], shift * found[1] + found[2]
    if user is None or user.op is not ops.multiply or not _is_close(value, shift, scale * gate.offset):
        return
    gated = _gated(editor, gate, argument, other_operand(user, value))
    if gated is None:
        return
    x, scale = gated[0], scale * gated[1] / gate.share
    while (later := editor.sole_user(user.outputs[0])) and (scaled := scaling(later)):
        user, scale = later, scale * scaled[1]
    (out,) = user.outputs
    if out.dtype is not x.dtype or out.shape != x.shape:
        return
    if _is_close(x, scale, 1):
        editor.replace(user, Step(gate.fused, (x,), (out,)))
    else:
        fused = like(out)
        editor.replace(user, Step(gate.fused, (x,), (fused,)), Step(ops.multiply, (fused, scale), (out,)))


def fuse_gates(editor: Editor) -> None:
    for step in editor.steps(*_GATES):
        _fuse(editor, step)
