"""RNN, GRU and LSTM. The usual forms are one fused op, at any length; the others are unrolled."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

from dygrad._capture.known import Known
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import activation, math as ops, recurrent
from dygrad.kernels.ops.copy import concat
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.matmul import matmul
from dygrad.onnx._ops import elementwise
from dygrad.onnx._ops.common import at, counting, filled, moved, require, stacked
from dygrad.onnx._ops.control import repeated
from dygrad.onnx._ops.indexing import gather
from dygrad.onnx._ops.table import maps

Direction = Literal["forward", "reverse", "bidirectional"]
Floats = list[float] | None
Function = Callable[[Tensor], Tensor]
States = list[Tensor]

# Each with the number of parameters that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], int]] = {
    "relu": (activation.relu, 0),
    "tanh": (activation.tanh, 0),
    "sigmoid": (activation.sigmoid, 0),
    "softsign": (activation.softsign, 0),
    "softplus": (elementwise.softplus, 0),
    "leakyrelu": (elementwise.leaky_relu, 1),
    "thresholdedrelu": (elementwise.thresholded_relu, 1),
    "elu": (elementwise.elu, 1),
    "hardsigmoid": (elementwise.hard_sigmoid, 2),
    "affine": (lambda x, alpha=1.0, beta=0.0: x * alpha + beta, 2),
    "scaledtanh": (lambda x, alpha=1.0, beta=1.0: alpha * activation.tanh(x * beta), 2),
}
# ONNX's gates, in the order of the fused op.
_FUSED_ORDER = {recurrent.LSTM: (0, 2, 3, 1), recurrent.GRU: (1, 0, 2)}


def _functions(names: list[str], alphas: Floats, betas: Floats) -> list[Function]:
    left = {"alpha": list(alphas or ()), "beta": list(betas or ())}
    found: list[Function] = []
    for name in names:
        require(name in _ACTIVATIONS, f"the activation {name!r} must be one of {list(_ACTIVATIONS)}")
        function, count = _ACTIVATIONS[name]
        found.append(partial(function, **{key: left[key].pop(0) for key in list(left)[:count] if left[key]}))
    return found


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return matmul(x, weight, bias, False, True, 1.0, 0.0 if bias is None else 1.0)


def _gates(x: Tensor, count: int, axis: int) -> list[Tensor]:
    units = x.shape[axis] // count
    return [at(x, axis, slice(units * gate, units * (gate + 1))) for gate in range(count)]


def _fused(
    kind: int, x: Tensor, weights: list[Any], first: States, valid: Tensor | None, reverse: bool
) -> tuple[Tensor, States]:
    if kind in _FUSED_ORDER:
        order = _FUSED_ORDER[kind]
        weights = [
            w if w is None else concat(*[_gates(w, len(order), 0)[i] for i in order], 0) for w in weights
        ]
    w, r, w_bias, r_bias = weights
    cell = first[1] if kind == recurrent.LSTM else None
    states = recurrent.recurrence(_linear(x, w, w_bias), first[0], cell, r, r_bias, valid, kind, reverse)
    return states[0], [at(state, 0, 0 if reverse else -1) for state in states[: len(first)]]


def _stepwise(
    step: Callable[..., States],
    x: Tensor,
    weights: list[Any],
    first: States,
    valid: Tensor | None,
    reverse: bool,
) -> tuple[Tensor, States]:
    w, r, w_bias, r_bias = weights
    order = slice(None, None, -1 if reverse else 1)
    projected, valid = at(_linear(x, w, w_bias), 0, order), None if valid is None else at(valid, 0, order)

    def iteration(time: Any, *states: Tensor) -> list[Any]:
        fresh = step(gather(projected, time), r, r_bias, *states)
        if valid is not None:
            fresh = [where(at(gather(valid, time), 1, None), new, old) for new, old in zip(fresh, states)]
        return [None, *fresh, fresh[0]]

    *states, hiddens = repeated(Known([], int64, [x.shape[0]]), None, iteration, first)
    return at(hiddens, 0, order), states


class _Activations(NamedTuple):
    """Those of one direction."""

    names: list[str]
    functions: list[Function]
    clip: float | None

    def of_gate(self, position: int, x: Tensor) -> Tensor:
        return self.functions[position](x if self.clip is None else ops.clip(x, -self.clip, self.clip))

    def are(self, *names: str) -> bool:
        return self.clip is None and self.names == list(names)


Runner = Callable[..., tuple[Tensor, States]]


def _run(
    operands: tuple[Tensor, Tensor, Tensor, Tensor | None, Tensor | None],
    initial: list[Tensor | None],
    usual: list[str],
    runner: Callable[[int, _Activations], Runner],
    *,
    activation_alpha: Floats = None,
    activation_beta: Floats = None,
    activations: list[str] | None = None,
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int | None = None,
    layout: Literal[0, 1] = 0,
) -> tuple[Tensor, ...]:
    """`usual` names the default activations, and `runner` chooses how to run each direction."""
    x, w, r, bias, lengths = operands
    reverses = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    count = len(usual) * len(reverses)
    names = [name.lower() for name in activations or usual * 2][:count]
    require(len(names) == count, f"activations must hold {count} names")
    functions = _functions(names, activation_alpha, activation_beta)
    require(x.ndim == w.ndim == r.ndim == 3, "X, W and R must have 3 axes")
    require(w.shape[0] == r.shape[0] == len(reverses), "W and R must hold a matrix for each direction")
    require(hidden_size in (None, r.shape[2]), "hidden_size must be the last size of R")
    x = moved(x, layout, 0)
    valid = None if lengths is None else counting(x.shape[0], 1) < lengths
    sequences, finals = [], []
    for i, reverse in enumerate(reverses):
        biases = [None, None] if bias is None else _gates(at(bias, 0, i), 2, 0)
        first = [
            filled((x.shape[1], r.shape[2]), 0, x.dtype) if s is None else at(s, layout, i) for s in initial
        ]
        own = slice(i * len(usual), (i + 1) * len(usual))
        run = runner(i, _Activations(names[own], functions[own], clip))
        hiddens, last = run(x, [at(w, 0, i), at(r, 0, i), *biases], first, valid, reverse)
        sequences.append(hiddens if valid is None else where(at(valid, 2, None), hiddens, 0))
        finals.append(last)
    out = moved(stacked(sequences, 1), 2, 0 if layout else 2)
    return out, *[stacked(list(states), layout) for states in zip(*finals)]


@maps("RNN", attributes_of=_run)
def rnn(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    hidden: Tensor | None = None,
    **settings: Any,
) -> tuple[Tensor, ...]:
    def runner(_: int, acts: _Activations) -> Runner:
        if acts.are("tanh") or acts.are("relu"):
            return partial(_fused, recurrent.TANH if acts.are("tanh") else recurrent.RELU)
        return partial(_stepwise, lambda term, r, r_bias, h: [acts.of_gate(0, term + _linear(h, r, r_bias))])

    return _run((x, w, r, bias, lengths), [hidden], ["tanh"], runner, **settings)


@maps("GRU", attributes_of=_run)
def gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    hidden: Tensor | None = None,
    *,
    linear_before_reset: int = 0,
    **settings: Any,
) -> tuple[Tensor, ...]:
    usual = ["sigmoid", "tanh"]

    def step(acts: _Activations, term: Tensor, r: Tensor, r_bias: Tensor | None, h: Tensor) -> States:
        xs, hs = _gates(term, 3, 1), _gates(_linear(h, r, r_bias), 3, 1)
        keep, reset = acts.of_gate(0, xs[0] + hs[0]), acts.of_gate(0, xs[1] + hs[1])
        if linear_before_reset:
            carried = reset * hs[2]
        else:
            last_bias = None if r_bias is None else _gates(r_bias, 3, 0)[2]
            carried = _linear(reset * h, _gates(r, 3, 0)[2], last_bias)
        return [(1 - keep) * acts.of_gate(1, xs[2] + carried) + keep * h]

    def runner(_: int, acts: _Activations) -> Runner:
        if linear_before_reset and acts.are(*usual):
            return partial(_fused, recurrent.GRU)
        return partial(_stepwise, partial(step, acts))

    return _run((x, w, r, bias, lengths), [hidden], usual, runner, **settings)


@maps("LSTM", attributes_of=_run)
def lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    hidden: Tensor | None = None,
    cell: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    input_forget: int = 0,
    **settings: Any,
) -> tuple[Tensor, ...]:
    usual = ["sigmoid", "tanh", "tanh"]

    def step(
        i: int, acts: _Activations, term: Tensor, r: Tensor, r_bias: Tensor | None, h: Tensor, c: Tensor
    ) -> States:
        sums = _gates(term + _linear(h, r, r_bias), 4, 1)

        def gate(which: int, c: Tensor) -> Tensor:
            if peepholes is None:
                return acts.of_gate(0, sums[which])
            return acts.of_gate(0, sums[which] + _gates(at(peepholes, 0, i), 3, 0)[which] * c)

        admit = gate(0, c)
        c = (1 - admit if input_forget else gate(2, c)) * c + admit * acts.of_gate(1, sums[3])
        return [gate(1, c) * acts.functions[2](c), c]  # The cell is not clipped.

    def runner(i: int, acts: _Activations) -> Runner:
        if peepholes is None and not input_forget and acts.are(*usual):
            return partial(_fused, recurrent.LSTM)
        return partial(_stepwise, partial(step, i, acts))

    return _run((x, w, r, bias, lengths), [hidden, cell], usual, runner, **settings)
