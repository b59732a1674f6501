"""The parts of dygrad.eager that the public API uses. In an inference-only build, each raises or is inert."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

from dygrad._variant import INFERENCE_ONLY, unavailable

if TYPE_CHECKING or not INFERENCE_ONLY:
    import dygrad.eager.start  # noqa: F401
    from dygrad.eager.accumulation.node import (
        accumulator_of as accumulator_of,
        clear_gradients as clear_gradients,
        get_gradient as get_gradient,
        gradients as gradients,
        is_cleared as is_cleared,
        keep_wide_gradients as keep_wide_gradients,
        map_gradients as map_gradients,
        set_gradient as set_gradient,
    )
    from dygrad.eager.accumulation.selected_rows import SelectedRows as SelectedRows
    from dygrad.eager.debugging import graphviz as graphviz
    from dygrad.eager.engine import run_backward as run_backward, set_timer as set_timer
    from dygrad.eager.function_node import FunctionNode as FunctionNode
    from dygrad.eager.history import edge_of as edge_of
    from dygrad.eager.hooks.final import register_final_hook as register_final_hook
    from dygrad.eager.hooks.saved_tensors import saved_tensors_hooks as saved_tensors_hooks
    from dygrad.eager.hooks.tensor import (
        register_hook as register_hook,
        register_reduce_hook as register_reduce_hook,
        retain_grads as retain_grads,
    )
    from dygrad.eager.py_layer import PyLayer as PyLayer
    from dygrad.eager.py_layer_context import PyLayerContext as PyLayerContext
else:
    from dygrad.autograd._forward_only import PyLayer as PyLayer, PyLayerContext as PyLayerContext

    def _refuse(feature: str) -> Callable[..., NoReturn]:
        def refuse(*args: object, **keywords: object) -> NoReturn:
            raise unavailable(feature)

        return refuse

    def _nothing(*args: object) -> None:
        """No tensor has a gradient or a history in this build."""

    class SelectedRows:
        __init__ = _refuse("SelectedRows")

    def set_gradient(tensor: object, gradient: object) -> None:
        if gradient is not None:
            raise unavailable("Setting grad")

    accumulator_of = clear_gradients = get_gradient = edge_of = keep_wide_gradients = set_timer = _nothing
    is_cleared = _nothing
    gradients = map_gradients = _refuse("Clipping gradients")
    run_backward = _refuse("Computing gradients with backward() or grad()")
    graphviz = _refuse("The backward graph")
    register_hook = _refuse("register_hook")
    register_reduce_hook = _refuse("register_reduce_hook")
    register_final_hook = _refuse("register_final_hook")
    retain_grads = _refuse("retain_grads")
    saved_tensors_hooks = _refuse("saved_tensors_hooks")
