"""The recurrent cells. Their weights are [gates * hidden_size, in] on every device."""

from __future__ import annotations

import functools
import math
from typing import Any

from dygrad._binding.api import api
from dygrad._binding.arguments import existing_axis
from dygrad._binding.numbers import choice, integer
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import as_dtype, default_dtype, promote
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, UnimplementedError
from dygrad.kernels.core.nesting import leaves_with_paths
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.core.values import described
from dygrad.kernels.ops import recurrent
from dygrad.kernels.ops.copy import contiguous, full
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.recurrent_projected import projected_recurrence
from dygrad.kernels.ops.view import reshape, subscript
from dygrad.nn.initializer import Constant, Uniform
from dygrad.nn.layer.layers import Layer
from dygrad.nn.param_attr import ParamAttrLike


def first_leaf(nested: object) -> Any:
    return next((leaf for _, leaf in leaves_with_paths(nested)), nested)


@api
def project_inputs(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A `Function`, so that "rnn" in a list of auto_cast covers this product and no other."""
    return matmul(x, weight, bias, False, True, 1.0, 1.0)


class RNNCellBase(Layer):
    """One step of a recurrent network: `forward(inputs, states)` gives `(outputs, new_states)`."""

    @property
    def state_shape(self) -> Any:
        """The shape of one sample's state, or nested shapes."""
        raise UnimplementedError(f"{type(self).__name__} does not define state_shape.")

    @property
    def state_dtype(self) -> Any:
        """One dtype for all states, or dtypes nested like their shapes."""
        return default_dtype()

    def get_initial_states(
        self,
        batch_ref: object,
        shape: Any = None,
        dtype: Any = None,
        init_value: float = 0.0,
        batch_dim_idx: int = 0,
    ) -> Any:
        """States filled with `init_value`, for the batch and the device of `batch_ref`."""
        like = require_tensor(first_leaf(batch_ref), "get_initial_states", "batch_ref")
        batch = like._shape[existing_axis(like, batch_dim_idx, "get_initial_states", "batch_ref")]

        def filled(shape: Any, dtype: Any) -> Any:
            if not isinstance(shape, (list, tuple, dict)):
                raise InvalidTypeError(
                    f"get_initial_states: shape must be lists of sizes, but it holds {described(shape)}."
                )
            if not isinstance(shape, dict) and all(isinstance(size, int) for size in shape):
                sizes = (batch, *(shape[1:] if shape and shape[0] == -1 else shape))
                return full(sizes, init_value, as_dtype(first_leaf(dtype)), like._device)
            alike = isinstance(dtype, (list, tuple, dict)) and len(dtype) == len(shape)
            keys: Any = shape if isinstance(shape, dict) else range(len(shape))
            parts = {key: filled(shape[key], dtype[key] if alike else dtype) for key in keys}
            return parts if isinstance(shape, dict) else type(shape)(parts.values())

        return filled(
            self.state_shape if shape is None else shape, self.state_dtype if dtype is None else dtype
        )


class FusedCell(RNNCellBase):
    """A cell that can also run a whole sequence in one op."""

    proj_size = 0

    def __init__(
        self, kind: int, input_size: int, hidden_size: int, *attrs: ParamAttrLike, proj_size: int = 0
    ):
        super().__init__(dtype=default_dtype().name)
        op = type(self).__name__
        self._kind = kind
        self.input_size = integer(input_size, op, "input_size", 0)
        self.hidden_size = integer(hidden_size, op, "hidden_size", 1)
        self.proj_size = integer(proj_size, op, "proj_size", 0)
        if self.proj_size >= self.hidden_size:
            raise InvalidArgumentError(
                f"{op}: proj_size must be less than {hidden_size}, but is {proj_size}."
            )
        rows = recurrent.GATES[kind] * self.hidden_size
        self.weight_ih = self._parameter([rows, self.input_size], attrs[0])
        self.weight_hh = self._parameter([rows, self.proj_size or self.hidden_size], attrs[1])
        self.bias_ih = self._parameter([rows], attrs[2])
        self.bias_hh = self._parameter([rows], attrs[3])
        if self.proj_size:
            self.weight_ho = self._parameter([self.hidden_size, self.proj_size], attrs[1])

    def _parameter(self, shape: list[int], attr: ParamAttrLike) -> Any:
        is_bias, bound = len(shape) == 1, 1 / math.sqrt(self.hidden_size)
        if attr is not False:
            return self.create_parameter(shape, attr, self._dtype, is_bias, Uniform(-bound, bound))
        # Paddle's checkpoints hold a constant in its place.
        constant = self.create_parameter(shape, None, self._dtype, is_bias)
        Constant(0.0 if is_bias else 1.0)(constant)
        constant.stop_gradient = True
        return constant

    @property
    def state_shape(self) -> Any:
        return (self.hidden_size,)

    @property
    def state_dtype(self) -> Any:
        return self.weight_hh.dtype

    def _read_states(self, op: str, x: Tensor, states: Any) -> list[Tensor]:
        widths = [self.proj_size or self.hidden_size, self.hidden_size][: 1 + (self._kind == recurrent.LSTM)]
        batch = x._shape[-2]
        shapes = [(batch, width) for width in widths]
        if states is None:
            return [full(shape, 0.0, self.weight_hh.dtype, x._device) for shape in shapes]
        given = states if isinstance(states, (list, tuple)) else [states]
        found = [require_tensor(state, op, "each state")._shape for state in given]
        if found != shapes:
            raise InvalidArgumentError(
                f"{op}: the states must be {[*map(list, shapes)]}, but are {[*map(list, found)]}."
            )
        return list(given)

    def _scan(
        self, op: str, x: Tensor, states: Any, valid: Tensor | None, reverse: bool
    ) -> tuple[Tensor, Any]:
        """Every step's output and the last states, for x of [steps, batch, input_size] or for one step."""
        is_step = x.ndim == 2
        (steps, batch, size), weight = (1, *x._shape) if is_step else x._shape, self.weight_hh
        if size != self.weight_ih._shape[1]:
            raise InvalidArgumentError(
                f"{op}: inputs' last axis must be input_size, {self.weight_ih._shape[1]}, but is {size}."
            )
        states, bias_ih, bias_hh = self._read_states(op, x, states), self.bias_ih, self.bias_hh
        if self._kind != recurrent.GRU and bias_ih is not None and bias_hh is not None:
            bias_ih, bias_hh = bias_ih + bias_hh, None  # their gradient is then summed once
        x = project_inputs(
            x if is_step else reshape(contiguous(x), (steps * batch, size)), self.weight_ih, bias_ih
        )
        operands = [reshape(x, (steps, batch, x._shape[1])), *[*states, None][:2], weight, bias_hh]
        operands += [self.weight_ho] if self.proj_size else []
        dtypes = {item.dtype for item in operands if item is not None}
        if len(dtypes) > 1:
            dtype = functools.reduce(promote, dtypes)
            operands = [None if item is None else in_dtype(item, dtype) for item in operands]
        last = (0 if reverse else -1,)
        if self.proj_size:
            hiddens, cell = projected_recurrence(*operands, valid, bool(reverse))
            return hiddens, (subscript(hiddens, last), cell)
        hiddens, cells, _ = recurrent.recurrence(*operands, valid, self._kind, reverse)
        # The gradient of a reshape is a view, where that of a subscript is a copy.
        last_of, key = (reshape, hiddens._shape[1:]) if is_step else (subscript, last)
        hidden = last_of(hiddens, key)
        return hiddens, (hidden, last_of(cells, key)) if self._kind == recurrent.LSTM else hidden

    def forward(self, inputs: Tensor, states: Any = None) -> tuple[Tensor, Any]:
        """One step on inputs of [batch, input_size]. The states start as zeros."""
        op = type(self).__name__
        if require_tensor(inputs, op, "inputs").ndim != 2:
            raise InvalidArgumentError(f"{op}: inputs must be [batch, input_size], but are {inputs.shape}.")
        states = self._scan(op, inputs, states, None, False)[1]
        return states[0] if type(states) is tuple else states, states

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"


class SimpleRNNCell(FusedCell):
    """`h = activation(x @ weight_ih.T + bias_ih + h @ weight_hh.T + bias_hh)`, with "tanh" or "relu"."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        activation: str = "tanh",
        weight_ih_attr: ParamAttrLike = None,
        weight_hh_attr: ParamAttrLike = None,
        bias_ih_attr: ParamAttrLike = None,
        bias_hh_attr: ParamAttrLike = None,
        name: str | None = None,
    ) -> None:
        is_tanh = choice(activation, "SimpleRNNCell", "activation", "tanh", "relu") == "tanh"
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(recurrent.TANH if is_tanh else recurrent.RELU, input_size, hidden_size, *attrs)
        self.activation = activation


class GRUCell(FusedCell):
    """A gated recurrent unit. The weights' rows are the reset gate's, the update gate's, the candidate's."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: ParamAttrLike = None,
        weight_hh_attr: ParamAttrLike = None,
        bias_ih_attr: ParamAttrLike = None,
        bias_hh_attr: ParamAttrLike = None,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(recurrent.GRU, input_size, hidden_size, *attrs)


class LSTMCell(FusedCell):
    """Long short-term memory, with states `(h, c)`. With `proj_size`, h is multiplied by `weight_ho`.

    The weights' rows are those of the input gate, the forget gate, the candidate and the output gate.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: ParamAttrLike = None,
        weight_hh_attr: ParamAttrLike = None,
        bias_ih_attr: ParamAttrLike = None,
        bias_hh_attr: ParamAttrLike = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(recurrent.LSTM, input_size, hidden_size, *attrs, proj_size=proj_size)

    @property
    def state_shape(self) -> Any:
        return (self.proj_size or self.hidden_size,), (self.hidden_size,)
