"""Trading time for memory."""

from collections.abc import Callable
from functools import partial
from typing import Any

from dygrad._binding.api import api
from dygrad._variant import INFERENCE_ONLY
from dygrad.kernels.core.errors import InvalidTypeError
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.state import is_grad_enabled
from dygrad.kernels.core.tensor import Tensor

_PLAIN = (str, int, float, type(None))


@api
def recompute(function: Callable[..., Any], *args: object, **kwargs: object) -> Any:
    """Call `function`, keep none of the tensors it would save, and call it again when backward needs them.

    The second call sees the same random numbers, autocast state and layer attributes. If it still computes
    other values, backward raises. Both values of `use_reentrant` and `preserve_rng_state` give this result.
    """
    if not callable(function):
        raise InvalidTypeError(f"recompute: function must be callable, but it is {type(function).__name__}.")
    kwargs.pop("use_reentrant", None)
    kwargs.pop("preserve_rng_state", None)
    if INFERENCE_ONLY or not is_grad_enabled() or current_tracer() is not None:
        return function(*args, **kwargs)
    from dygrad.eager.recompute import recompute  # It imports numpy.random, which is slow to load.

    return recompute(_Repeatable(function, [*args, *kwargs.values()]), args, kwargs)


class _Repeatable:
    """A function whose later calls see its layers' attributes as the first did, and leave them unchanged."""

    def __init__(self, function: Callable[..., Any], arguments: list[Any]) -> None:
        self.function, self.is_first = function, True
        roots = [each for each in _held_by(function) + arguments if hasattr(type(each), "sublayers")]
        layers = {id(layer): layer for root in roots for layer in root.sublayers(include_self=True)}
        self.attributes = [(layer, _plain_attributes(layer)) for layer in layers.values()]

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        if self.is_first:
            self.is_first = False
            return self.function(*args, **kwargs)
        present = [(layer, dict(vars(layer)), dict(layer._buffers)) for layer, _ in self.attributes]
        try:
            for layer, attributes in self.attributes:
                vars(layer).update(attributes)
            return self.function(*args, **kwargs)
        finally:
            for layer, attributes, buffers in present:
                dict.update(layer._buffers, buffers)
                vars(layer).update(attributes)


def _held_by(function: object) -> list[Any]:
    """A function, and the objects that it is bound to or closes over."""
    if isinstance(function, partial):
        return [*_held_by(function.func), *function.args, *function.keywords.values()]
    held = [function, getattr(function, "__self__", None)]
    for cell in getattr(function, "__closure__", None) or ():
        try:
            held.append(cell.cell_contents)
        except ValueError:  # The variable has no value yet.
            pass
    return held


def _plain_attributes(layer: object) -> dict[str, Any]:
    # Nothing that can hold a graph, or each step's graph would keep the one before it alive.
    return {
        name: value
        for name, value in vars(layer).items()
        if isinstance(value, _PLAIN) or (isinstance(value, Tensor) and value.is_leaf)
    }
