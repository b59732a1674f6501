"""The last call of a layer that went through to_static. As in Paddle, it stands in for an input_spec."""

from __future__ import annotations

import functools
import inspect
from typing import Any, NamedTuple

from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.graph.structure import replaced
from dygrad.nn.layer.layers import Layer
from dygrad.static.input import InputSpec


class _Call(NamedTuple):
    args: list[Any]
    kwargs: dict[str, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # a copy of the layer has not been called, and the arguments may not pickle


def note(layer: Layer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """A forward hook, which pickled layers name."""
    if current_tracer() is None:
        try:
            vars(layer)["_last_call"] = _Call(*replaced((list(args), kwargs), _described))
        except TypeError:  # a kind of list that cannot be rebuilt
            vars(layer)["_last_call"] = None


def _described(leaf: Any) -> Any:
    return InputSpec(leaf._shape, leaf.dtype) if isinstance(leaf, Tensor) else leaf


def noted(function: Any) -> Any:
    """A layer gets a hook, and the `forward` in a class's body a wrapper. Other functions are left alone."""
    is_forward = getattr(function, "__name__", "") == "forward"
    layer = getattr(function, "__self__", None) if is_forward else function
    if isinstance(layer, Layer):
        if "_last_call" not in vars(layer):
            vars(layer)["_last_call"] = None
            layer.register_forward_pre_hook(note, prepend=True, with_kwargs=True)
    elif is_forward and inspect.isfunction(function):

        @functools.wraps(function)
        def forward(*args: Any, **kwargs: Any) -> Any:
            if args and isinstance(args[0], Layer):
                note(args[0], args[1:], kwargs)
            return function(*args, **kwargs)

        return forward
    return function


def input_specs(layer: Any) -> list[list[Any]]:
    """With a batch of any size, and then with just the shapes of the call. Empty if there was none."""
    call = vars(layer).get("_last_call") if isinstance(layer, Layer) else None
    if call is None:
        return []
    bound = inspect.signature(layer.forward).bind(*call.args, **call.kwargs)
    if bound.kwargs:
        bound.apply_defaults()
    if bound.kwargs:
        return []

    def batched(leaf: Any) -> Any:
        is_batch = isinstance(leaf, InputSpec) and leaf.shape
        return InputSpec([None, *leaf.shape[1:]], leaf.dtype) if is_batch else leaf

    return [replaced(list(bound.args), batched), list(bound.args)]
