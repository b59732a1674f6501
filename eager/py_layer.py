"""PyLayer: a function with a backward of the user's own."""

from __future__ import annotations

from typing import Any

from dygrad.eager.function_node import FunctionNode
from dygrad.eager.history import edge_of
from dygrad.eager.py_layer_call import Call
from dygrad.eager.py_layer_context import PyLayerContext
from dygrad.eager.transforms.stack import is_transforming
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.nesting import tensors_in
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.state import is_grad_enabled, set_grad_mode
from dygrad.kernels.core.tensor import Tensor


class PyLayer:
    """A function with a gradient of your own, like PyTorch's `autograd.Function`.

    Subclass it with static `forward(ctx, ...)` and `backward(ctx, ...)`, and call `apply(...)`. `backward`
    gets a gradient for each tensor that `forward` returned. It returns one, or None, for each tensor that
    `forward` was given, and nothing for other arguments.

    Inside `func.vmap`, the methods see one example. For forward mode you may define a static
    `jvp(ctx, *tangents)`. It gets a tangent for each argument of `forward`, or None for one with no float
    tensor, and returns one for each output. Without it, the tangents are derived from `backward`.

    Examples:
        >>> class Round(dygrad.autograd.PyLayer):
        ...     @staticmethod
        ...     def forward(ctx, x):
        ...         return x.round()
        ...
        ...     @staticmethod
        ...     def backward(ctx, grad):
        ...         return grad
        >>> x = dygrad.to_tensor(1.7, stop_gradient=False)
        >>> Round.apply(x).backward()
        >>> x.grad.item()
        1.0
    """

    @staticmethod
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        """Compute the outputs, with recording off. `ctx` carries values to `backward`."""
        raise NotImplementedError("a PyLayer must define forward(ctx, ...)")

    @staticmethod
    def backward(ctx: Any, *args: Any) -> Any:
        """Compute the inputs' gradients from those of the outputs."""
        raise NotImplementedError("a PyLayer must define backward(ctx, ...) to be differentiated")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run forward, and record backward as its gradient."""
        arguments = (*args, *kwargs.values())
        groups = [_inputs_in(argument) for argument in arguments]
        if is_transforming():
            from dygrad.eager.transforms.py_layer import apply_inside

            return apply_inside(cls, args, kwargs, groups)
        inputs = [tensor for group in groups for tensor in group]
        edges = [edge_of(tensor) for tensor in inputs] if is_grad_enabled() else []
        is_recorded = any(edges)
        ctx = PyLayerContext(cls.__name__, is_recorded)
        ctx.needs_input_grad = tuple(
            is_recorded and any(not tensor.stop_gradient for tensor in group) for group in groups
        )
        call = Call(cls.backward, ctx, groups, inputs) if is_recorded else None
        node = None if call is None else FunctionNode(cls.__name__, edges, call.backward)
        with Swapped((set_grad_mode, False)):
            result = cls.forward(ctx, *args, **kwargs)
        if call is not None and node is not None:
            result = call.record(node, arguments, inputs, result)
        if (tracer := current_tracer()) is not None:
            tracer.custom_gradient(tensors_in(result), f"the backward of {cls.__name__}", inputs)
        return result


def _inputs_in(argument: object) -> list[Tensor]:
    """The tensors that backward answers for. An object that holds only constants is a setting."""
    tensors = tensors_in(argument)
    is_input = isinstance(argument, (Tensor, list, tuple, dict)) or any(not x.stop_gradient for x in tensors)
    return tensors if is_input else []
