"""The model that is being saved: its inputs, made-up data for them, and calls that leave no mark on it."""

from __future__ import annotations

import copy
import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from dygrad._capture.memory import Key, layout_key
from dygrad.autograd._engine import edge_of
from dygrad.kernels.core.device import current_device
from dygrad.kernels.core.dtype import bool_
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.interop import from_data
from dygrad.kernels.dispatch.write import rebind
from dygrad.kernels.graph import structure as nesting
from dygrad.kernels.graph.program import Port
from dygrad.kernels.graph.walk import Shapes
from dygrad.nn.layer.layers import Layer
from dygrad.static.input import InputSpec


class Model:
    """A layer or a function, with the inputs that it takes."""

    def __init__(
        self,
        function: Callable[..., Any],
        input_spec: Sequence[object] | None,
        values: Mapping[str, Tensor] = {},
    ) -> None:
        if not callable(function):
            raise InvalidTypeError(f"jit.save: layer must be a Layer or a function, but is {function!r}.")
        self.function = function
        owner = function if isinstance(function, Layer) else getattr(function, "__self__", None)
        self.layer = owner if isinstance(owner, Layer) else None
        self._layers = [] if self.layer is None else self.layer.sublayers(include_self=True)
        forward = function.forward if isinstance(function, Layer) else function
        input_spec = declared_spec(function) if input_spec is None else input_spec
        if not isinstance(input_spec, (list, tuple)):
            raise InvalidTypeError(
                "jit.save: input_spec must be a list with an InputSpec or a tensor for each argument, such "
                f"as [InputSpec([None, 784], 'float32')], but it is {input_spec!r}."
            )
        self._spec = list(input_spec)
        self._examples: list[Tensor | None] = []
        self._least_integer = 0
        self.ports: list[Port] = []
        for name, argument in zip(_argument_names(forward, len(self._spec)), self._spec):
            for leaf_name, leaf in nesting.flattened(argument, name):
                if _is_input(leaf):
                    self._add_port(leaf_name, leaf)
        self._examples = [values.get(port.name, given) for port, given in zip(self.ports, self._examples)]
        weights = [] if self.layer is None else self.layer.parameters()
        self.weight_sizes = {size for weight in weights for size in weight._shape}
        self.device = weights[0]._device if weights else current_device()

    def _add_port(self, name: str, spec: Any) -> None:
        taken = [port.name for port in self.ports]
        example = None if isinstance(spec, InputSpec) else from_data(spec)
        if example is None and spec.name:
            if not isinstance(spec.name, str) or spec.name in taken:
                raise InvalidArgumentError(f"jit.save: each input needs its own name, but got {spec.name!r}.")
            name = spec.name
        like = spec if example is None else example
        shape = tuple([None if size < 0 else size for size in like.shape])
        self.ports.append(Port(nesting.unused_name(name, taken), like.dtype, shape))
        self._examples.append(example)

    def inputs(self, shapes: Shapes, variation: int = 0) -> list[Tensor]:
        """Floats lie in (0.1, 0.9), where most functions are defined, and integers index any table."""
        random, tensors = np.random.default_rng(variation), []
        for position, (port, shape, example) in enumerate(zip(self.ports, shapes, self._examples)):
            data: Any
            example = example if example is not None and example._shape == shape else None
            if port.dtype.is_integer or port.dtype is bool_:
                data = np.zeros(shape, np.int64) if example is None else example
                if variation:  # zeros and ones, which differ from that in the first element at least
                    data = (np.arange(math.prod(shape)).reshape(shape) % 3 != 1) & (np.asarray(data) == 0)
                if example is None and self._least_integer and port.dtype.is_integer:
                    data = data + self._least_integer + (position if self._least_integer > 1 else 0)
            else:
                data = random.uniform(0.1, 0.9, shape) if example is None or variation else example
            tensors.append(from_data(data, port.dtype, self.device))
        return tensors

    def avoid_zeros(self) -> bool:
        """Make up other integers: ones, then some that differ among the inputs. False after that."""
        has_more = self._least_integer < 2
        self._least_integer += has_more
        return has_more

    def __call__(self, inputs: Sequence[Tensor]) -> Any:
        given = iter(inputs)
        args = nesting.replaced(self._spec, lambda leaf: next(given) if _is_input(leaf) else leaf)
        return self.function(*args)

    def parameters(self) -> dict[Key, bool]:
        """The trainable ones, and whether each has a gradient hook."""
        weights = [] if self.layer is None else self.layer.parameters()
        return {layout_key(weight): _has_hook(weight) for weight in weights if not weight.stop_gradient}

    @property
    def has_own_train(self) -> bool:
        """Its own `eval` and `train` may write to weights, as those of a low-rank adapter do."""
        return self.layer is not None and type(self.layer).train is not Layer.train

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        if self.layer is None:
            yield
            return
        modes = [layer.training for layer in self._layers]
        learners = [vars(layer) for layer in self._layers if vars(layer).get("_trainable_statistics")]
        try:
            self.layer.eval()
            for attributes in learners:
                attributes["_holds_statistics"] = True
            yield
        finally:
            for attributes in learners:
                attributes.pop("_holds_statistics", None)
            if modes[0]:
                self.layer.train()
            for layer, mode in zip(self._layers, modes):
                layer.training = mode

    @contextmanager
    def keeping_state(self) -> Iterator[None]:
        """Afterwards each layer gets back its attributes, and so its caches, and each tensor its memory."""
        attributes = [vars(layer) for layer in self._layers]
        members = [item for held in attributes for item in held.values()]
        holders = [item for item in members if isinstance(item, (dict, list))]
        saved = [(holder, list(holder.items() if isinstance(holder, dict) else holder)) for holder in holders]
        saved_attributes = [copy.copy(held) for held in attributes]
        aliases = [(item, item.detach()) for item in members if isinstance(item, Tensor)]
        try:
            yield
        finally:
            for holder, content in saved:
                _refill(holder, content)
            for held, before in zip(attributes, saved_attributes):
                held.clear()
                held.update(before)
            for tensor, alias in aliases:
                if layout_key(tensor) != layout_key(alias):
                    rebind(tensor, alias)


def _has_hook(parameter: Tensor) -> bool:
    edge = edge_of(parameter)
    hooks = None if edge is None else (edge[0]._hooks or {}).get(edge[1])
    return hooks is not None and bool(hooks.functions)


def declared_spec(function: object) -> Any:
    """The input_spec that was given to to_static, or None."""
    forward = function.forward if isinstance(function, Layer) else function
    owner = getattr(forward, "__self__", None) if getattr(forward, "__name__", "") == "forward" else None
    specs = [getattr(holder, "_input_spec", None) for holder in (function, forward, owner)]
    return next((spec for spec in specs if spec is not None), None)


def _refill(holder: Any, content: list[Any]) -> None:
    if isinstance(holder, list):
        if list(map(id, holder)) != list(map(id, content)):
            holder[:] = content
    elif [(key, id(item)) for key, item in holder.items()] != [(key, id(item)) for key, item in content]:
        holder.clear()
        holder.update(dict(content))


def _is_input(spec: object) -> bool:
    return isinstance(spec, (InputSpec, Tensor, np.ndarray))


def _argument_names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return [f"input_{position}" for position in range(count)]
    names = [item.name for item in parameters if item.kind <= item.POSITIONAL_OR_KEYWORD]
    return names + [f"input_{position}" for position in range(len(names), count)]
