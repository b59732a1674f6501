"""What lets a model with custom gradients still run forward in an inference-only build."""

from collections.abc import Callable
from typing import Any

from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.nesting import tensors_in


class PyLayerContext:
    """Takes what forward keeps for a backward pass that never comes."""

    def _discard(self, *args: Any) -> None:
        pass

    save_for_backward = save_for_forward = mark_non_differentiable = mark_not_inplace = mark_dirty = _discard
    set_materialize_grads = set_grad_in_dtype_consistent = _discard


class PyLayer:
    """A function with its own backward, of which only forward runs in this build."""

    forward: Callable[..., Any]

    @classmethod
    def apply(cls, *args: Any, **keywords: Any) -> Any:
        result = cls.forward(PyLayerContext(), *args, **keywords)
        if (tracer := current_tracer()) is not None:  # A full build may train the saved program.
            inputs = tensors_in((args, keywords))
            tracer.custom_gradient(tensors_in(result), f"the backward of {cls.__name__}", inputs)
        return result
