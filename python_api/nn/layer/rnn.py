"""Recurrent layers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from dygrad._binding.numbers import choice, integer, real
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.memory import LAYER_BYTES, require_room
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.nesting import map_leaves
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops.copy import concat, contiguous, transfer
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.recurrent import in_order, stacked
from dygrad.kernels.ops.view import broadcast, reshape, subscript, transpose
from dygrad.nn.functional.dropout import dropout
from dygrad.nn.layer._cells import FusedCell, GRUCell, LSTMCell, RNNCellBase, SimpleRNNCell, first_leaf
from dygrad.nn.layer.container import LayerList
from dygrad.nn.layer.layers import Layer
from dygrad.nn.param_attr import ParamAttrLike

__all__ = ["GRU", "LSTM", "RNN", "BiRNN", "GRUCell", "LSTMCell", "RNNCellBase", "SimpleRNN", "SimpleRNNCell"]

_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


def _swap_time(x: Tensor, time_major: bool) -> Tensor:
    return x if time_major else transpose(x, (1, 0, *range(2, x.ndim)))


def _by_time(op: str, inputs: object, time_major: bool, rank: int | None = None) -> Tensor:
    x = require_tensor(inputs, op, "inputs")
    if x.ndim < 2 or rank not in (None, x.ndim) or not x._shape[not time_major]:
        layout = "steps, batch" if time_major else "batch, steps"
        raise InvalidArgumentError(
            f"{op}: inputs must be [{layout}, input_size], with at least one step, but are {x.shape}."
        )
    return _swap_time(x, time_major)


def _valid_steps(op: str, lengths: Tensor | None, x: Tensor) -> Tensor | None:
    """[steps, batch]: whether a step lies within its sequence."""
    if lengths is None:
        return None
    if not require_tensor(lengths, op, "sequence_length").dtype.is_integer:
        raise InvalidTypeError(f"{op}: sequence_length must hold integers, but is {lengths.dtype.name}.")
    steps, batch = x._shape[:2]
    if lengths._shape != (batch,):
        raise InvalidArgumentError(f"{op}: sequence_length must be [{batch}], but is {lengths.shape}.")
    lengths = lengths if lengths._device is x._device else transfer(lengths, x._device)
    return reshape(arange(steps, int64, x._device), (steps, 1)) < lengths


def _choose(valid: Tensor, new: Tensor, old: Tensor | float) -> Tensor:
    return where(reshape(valid, valid._shape + (1,) * (new.ndim - valid.ndim)), new, old)


def _is_fusable(cell: Layer) -> bool:
    """Whether calling the cell would run nothing but the built-in step."""
    is_built_in = getattr(cell.forward, "__func__", None) is FusedCell.forward
    return is_built_in and not cell._forward_pre_hooks and not cell._forward_post_hooks


def _is_off_host(inputs: object) -> bool:
    return isinstance(inputs, Tensor) and not inputs._device.real.is_host


def _call_each_step(
    cell: RNNCellBase, xs: Any, states: Any, valid: Tensor | None, reverse: bool, **kwargs: Any
) -> tuple[Any, Any]:
    if states is None:
        states = cell.get_initial_states(batch_ref=xs, batch_dim_idx=1)
    # One unbind for each input, so that its gradient is one concat.
    pieces, outputs = map_leaves(lambda x: iter(in_order(x, reverse)), xs), []
    for mask in [None] * first_leaf(xs)._shape[0] if valid is None else in_order(valid, reverse):
        output, new = cell(map_leaves(next, pieces), states, **kwargs)
        states = new if mask is None else map_leaves(functools.partial(_choose, mask), new, states)
        outputs.append(output)
    return map_leaves(lambda *steps: stacked(list(steps), reverse), *outputs), states


def _scan_with_padding(
    op: str, cell: FusedCell, x: Tensor, states: Any, valid: Any, reverse: bool
) -> tuple[Tensor, Any]:
    """As _call_each_step, with no loop over the steps, which a trace could not follow, and which
    would cost a device many launches.

    A step past a sample's length still has an output: that of the state which it carries over.
    """
    (steps, batch, size), first = x._shape, cell._read_states(op, x, states)
    outputs, last = cell._scan(op, x, states, valid, reverse)
    carried = map_leaves(
        lambda state: reshape(broadcast(state, (steps, *state._shape)), (steps * batch, state._shape[1])),
        tuple(first) if reverse else last,
    )
    padding = cell(reshape(x, (steps * batch, size)), carried)[0]
    return _choose(valid, outputs, reshape(padding, outputs._shape)), last


def _run(
    op: str,
    cell: Any,
    inputs: Any,
    states: Any,
    lengths: Tensor | None,
    time_major: bool,
    reverse: bool,
    **kwargs: Any,
) -> tuple[Any, Any]:
    if lengths is None and not kwargs and _is_fusable(cell):
        outputs, states = cell._scan(op, _by_time(op, inputs, time_major, 3), states, None, reverse)
    elif not kwargs and _is_fusable(cell) and (current_tracer() is not None or _is_off_host(inputs)):
        x = _by_time(op, inputs, time_major, 3)
        outputs, states = _scan_with_padding(op, cell, x, states, _valid_steps(op, lengths, x), reverse)
    else:
        xs = map_leaves(lambda x: _by_time(op, x, time_major), inputs)
        valid = _valid_steps(op, lengths, first_leaf(xs))
        outputs, states = _call_each_step(cell, xs, states, valid, reverse, **kwargs)
    return map_leaves(lambda x: _swap_time(x, time_major), outputs), states


def _require_cell(cell: object, op: str) -> Any:
    if not isinstance(cell, Layer):
        raise InvalidTypeError(f"{op}: a cell must be a Layer, such as an LSTMCell, but is {cell!r}.")
    return cell


class RNN(Layer):
    """Runs a cell over inputs of [batch, steps, ...], or [steps, batch, ...] with `time_major`."""

    def __init__(self, cell: RNNCellBase, is_reverse: bool = False, time_major: bool = False) -> None:
        super().__init__()
        self.cell = _require_cell(cell, "RNN")
        self.is_reverse, self.time_major = is_reverse, time_major

    def forward(
        self, inputs: Any, initial_states: Any = None, sequence_length: Tensor | None = None, **kwargs: Any
    ) -> tuple[Any, Any]:
        """All outputs, and the states at each sample's length. Outputs past that length mean nothing."""
        order = self.time_major, bool(self.is_reverse)
        return _run("RNN", self.cell, inputs, initial_states, sequence_length, *order, **kwargs)


class BiRNN(Layer):
    """Like RNN, with one cell for each direction. Outputs are joined, and states are pairs."""

    def __init__(self, cell_fw: RNNCellBase, cell_bw: RNNCellBase, time_major: bool = False) -> None:
        super().__init__()
        self.cell_fw, self.cell_bw = _require_cell(cell_fw, "BiRNN"), _require_cell(cell_bw, "BiRNN")
        sizes = [getattr(cell, "input_size", None) for cell in (cell_fw, cell_bw)]
        if sizes[0] != sizes[1]:
            raise InvalidArgumentError(f"BiRNN: the cells must have one input_size, but have {sizes}.")
        self.time_major = time_major

    def forward(
        self, inputs: Any, initial_states: Any = None, sequence_length: Tensor | None = None, **kwargs: Any
    ) -> tuple[Any, Any]:
        states = (None, None) if initial_states is None else initial_states
        if len(states) != 2:
            raise InvalidArgumentError(f"BiRNN: initial_states must be a pair, but has {len(states)} items.")
        outputs, finals = zip(
            *[
                _run("BiRNN", cell, inputs, states[i], sequence_length, self.time_major, bool(i), **kwargs)
                for i, cell in enumerate((self.cell_fw, self.cell_bw))
            ]
        )
        return map_leaves(lambda ahead, back: concat(ahead, back, ahead.ndim - 1), *outputs), finals


def _cells_of(layer: RNN | BiRNN) -> list[Any]:
    return [layer.cell] if isinstance(layer, RNN) else [layer.cell_fw, layer.cell_bw]


class RNNBase(LayerList):
    """Layers of built-in cells. Each weight is also an attribute, such as `weight_ih_l0_reverse`."""

    def __init__(
        self,
        make_cell: Callable[[int], FusedCell],
        input_size: int,
        num_layers: int,
        direction: str,
        time_major: bool,
        dropout: float,
        attrs: tuple[ParamAttrLike, ...],
    ) -> None:
        super().__init__()
        op = type(self).__name__
        choice(direction, op, "direction", "forward", "bidirect", "bidirectional")
        self.num_directions = 1 if direction == "forward" else 2
        self.num_layers = integer(num_layers, op, "num_layers", 1)
        require_room(self.num_layers, LAYER_BYTES, op, "num_layers")
        self.dropout = real(dropout, op, "dropout", 0.0, 1.0)
        self.input_size, self.time_major = input_size, time_major
        names = [
            name for name, attr in zip(_WEIGHTS, attrs) if attr is not False or name.startswith("weight")
        ]
        for depth in range(self.num_layers):
            cells = [make_cell(input_size) for _ in range(self.num_directions)]
            self.append(
                BiRNN(cells[0], cells[1], time_major) if cells[1:] else RNN(cells[0], False, time_major)
            )
            for cell, suffix in zip(cells, ("", "_reverse")):
                for name in names:
                    setattr(self, f"{name}_l{depth}{suffix}", getattr(cell, name))
            self.hidden_size, self.proj_size = cells[0].hidden_size, cells[0].proj_size
            input_size = len(cells) * (self.proj_size or self.hidden_size)
        self._link_weights()

    def _link_weights(self) -> None:
        """Make a weight that is replaced under one of its two names change under the other."""
        self._aliases: list[dict[str, str]] = []  # for each cell, from this layer's name to the cell's
        for depth, layer in enumerate(self):
            for cell, suffix in zip(_cells_of(layer), ("", "_reverse")):
                aliases = {f"{name}_l{depth}{suffix}": name for name in _WEIGHTS}
                self._aliases.append(aliases)
                for alias, name in aliases.items():
                    self._parameters.link(alias, cell._parameters, name)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._link_weights()

    def _pass_computed_weights(self, cell: Layer, aliases: dict[str, str]) -> None:
        """Give the cell those weights that are computed for each call, as by weight_norm."""
        own = vars(self)
        for alias, name in aliases.items():
            if alias not in self._parameters and alias in own:
                vars(cell)[name] = own[alias]

    def flatten_parameters(self) -> None:
        """Does nothing: no device needs the weights in one block."""

    def _states_by_cell(self, op: str, states: Any) -> list[Any]:
        count = self.num_layers * self.num_directions
        if states is None:
            return [None] * count
        parts = states if isinstance(states, (list, tuple)) else [states]
        for part in parts:
            if require_tensor(part, op, "initial_states").ndim != 3 or part._shape[0] != count:
                raise InvalidArgumentError(
                    f"{op}: initial_states must be [{count}, batch, size], with a row for each layer and "
                    f"direction, but are {part.shape}."
                )
        return [[subscript(part, (i,)) for part in parts] for i in range(count)]

    def forward(
        self, inputs: Tensor, initial_states: Any = None, sequence_length: Tensor | None = None
    ) -> tuple[Tensor, Any]:
        """The last layer's outputs, which are zero past a sample's length, and every cell's last states.

        States are [num_layers * num_directions, batch, size].
        """
        op = type(self).__name__
        x = contiguous(_by_time(op, inputs, self.time_major, 3))
        valid = _valid_steps(op, sequence_length, x)
        finals: list[Any] = []
        states = iter(self._states_by_cell(op, initial_states))
        if valid is not None:  # padding may hold anything, and zero times NaN would reach a weight's gradient
            x = _choose(valid, x, 0)
        for depth, layer in enumerate(self):
            if depth and self.dropout:
                x = dropout(x, self.dropout, training=self.training)
            outputs = []
            for i, cell in enumerate(_cells_of(layer)):
                self._pass_computed_weights(cell, self._aliases[len(finals)])
                first = next(states)
                if _is_fusable(cell):
                    output, final = cell._scan(op, x, first, valid, bool(i))
                else:
                    first = first[0] if first is not None and len(first) == 1 else first
                    output, final = _call_each_step(cell, x, first, valid, bool(i))
                outputs.append(output)
                finals.append(final)
            x = concat(*outputs, 2) if outputs[1:] else outputs[0]
        x = x if valid is None else _choose(valid, x, 0)
        return _swap_time(x, self.time_major), map_leaves(lambda *parts: stacked(list(parts), False), *finals)

    def extra_repr(self) -> str:
        usual = {"num_layers": 1, "time_major": False, "dropout": 0, "proj_size": 0}
        unusual = [
            f"{key}={getattr(self, key)}" for key, value in usual.items() if getattr(self, key) != value
        ]
        return ", ".join([str(self.input_size), str(self.hidden_size), *unusual])


class SimpleRNN(RNNBase):
    """Layers of SimpleRNNCell. `dropout` acts between layers."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        activation: str = "tanh",
        weight_ih_attr: ParamAttrLike = None,
        weight_hh_attr: ParamAttrLike = None,
        bias_ih_attr: ParamAttrLike = None,
        bias_hh_attr: ParamAttrLike = None,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr

        def make_cell(size: int) -> FusedCell:
            return SimpleRNNCell(size, hidden_size, activation, *attrs)

        super().__init__(make_cell, input_size, num_layers, direction, time_major, dropout, attrs)


class GRU(RNNBase):
    """Layers of GRUCell. `dropout` acts between layers."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: ParamAttrLike = None,
        weight_hh_attr: ParamAttrLike = None,
        bias_ih_attr: ParamAttrLike = None,
        bias_hh_attr: ParamAttrLike = None,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr

        def make_cell(size: int) -> FusedCell:
            return GRUCell(size, hidden_size, *attrs)

        super().__init__(make_cell, input_size, num_layers, direction, time_major, dropout, attrs)


class LSTM(RNNBase):
    """A stack of long short-term memory layers.

    Call it with `(inputs, initial_states=None, sequence_length=None)` to get `(outputs, (h, c))`. Outputs
    past a sample's length are zero. Unlike in PyTorch, the batch axis comes first by default.

    Args:
        input_size: The features of each input step.
        hidden_size: The size of the states.
        num_layers: The number of layers.
        direction: "forward", or "bidirect" or "bidirectional" for both directions.
        time_major: Whether inputs and outputs are `[time, batch, features]`.
        dropout: The probability of dropout between layers.
        weight_ih_attr: A `ParamAttr` or an initializer for the input's weights.
        weight_hh_attr: The same for the state's weights.
        bias_ih_attr: The same for the input's biases.
        bias_hh_attr: The same for the state's biases.
        proj_size: If not 0, `h` and the outputs are projected to this size.
        name: Unused.

    Shape:
        `[batch, time, input_size]` becomes `[batch, time, directions * hidden_size]`. `h` and `c` are
        `[num_layers * directions, batch, hidden_size]`.

    Examples:
        >>> outputs, (h, c) = nn.LSTM(4, 8, direction="bidirect")(dygrad.ones([3, 5, 4]))
        >>> outputs.shape, h.shape
        ([3, 5, 16], [2, 3, 8])
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: ParamAttrLike = None,
        weight_hh_attr: ParamAttrLike = None,
        bias_ih_attr: ParamAttrLike = None,
        bias_hh_attr: ParamAttrLike = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr

        def make_cell(size: int) -> FusedCell:
            return LSTMCell(size, hidden_size, *attrs, proj_size)

        super().__init__(make_cell, input_size, num_layers, direction, time_major, dropout, attrs)
