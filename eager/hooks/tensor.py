"""Hooks on a tensor's gradient.

They run in this order: the sum, tensor hooks as registered, accumulation, then reduce hooks.
"""

from collections.abc import Callable

from dygrad.eager.accumulation.node import AccumulationNode, accumulator_of
from dygrad.eager.grad_node import GradNode
from dygrad.eager.history import edge_of
from dygrad.eager.hooks.handle import HookHandle, add_hook
from dygrad.kernels.core.errors import PreconditionNotMetError
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.tensor import Tensor, require_tensor

TensorHook = Callable[[Tensor], Tensor | None]


class SlotHooks:
    """What is attached to one output of a node."""

    def __init__(self) -> None:
        self.functions: dict[object, TensorHook] = {}
        self.retainer: AccumulationNode | None = None

    def hand_over_retainer(self, node: GradNode | None, slot: int) -> None:
        if self.retainer is not None and node is not None:
            _hooks_at(node, slot).retainer = self.retainer
        self.retainer = None


def _hooks_at(node: GradNode, slot: int) -> SlotHooks:
    if node._hooks is None:
        node._hooks = {}
    return node._hooks.setdefault(slot, SlotHooks())


def _edge(tensor: Tensor, op: str) -> tuple[GradNode, int]:
    edge = edge_of(require_tensor(tensor, op, "tensor"))
    if edge is None:
        raise PreconditionNotMetError(
            f"{op}: the tensor gets no gradient. It must be a float with stop_gradient=False."
        )
    return edge


def register_hook(self: Tensor, hook: TensorHook) -> HookHandle:
    """Call `hook(gradient)` when this tensor's gradient is complete. It may return a replacement."""
    if (tracer := current_tracer()) is not None:
        tracer.custom_gradient([self], "a hook")
    if not require_tensor(self, "register_hook", "tensor")._device.level:
        return add_hook(_hooks_at(*_edge(self, "register_hook")).functions, hook, "register_hook")
    from dygrad.eager.transforms.hooks import hook_below

    has_only_tangents = not self.stop_gradient and edge_of(self) is None
    hooks = {} if has_only_tangents else _hooks_at(*_edge(self, "register_hook")).functions
    handle = add_hook(hooks, hook, "register_hook")
    if not has_only_tangents:
        value, lowered = hook_below(self, hook)
        if edge_of(value) is not None:
            handle._below = register_hook(value, lowered)
    return handle


def retain_grads(self: Tensor) -> None:
    """Keep the gradient of this tensor in `grad`, although it is not a leaf."""
    edge = edge_of(self)
    if edge is not None and not self.is_leaf:
        _hooks_at(*edge).retainer = accumulator_of(self)


def register_reduce_hook(tensor: Tensor, hook: Callable[[], object]) -> HookHandle:
    """Call `hook()` each time backward has added to a leaf's `grad`."""
    node, _ = _edge(tensor, "register_reduce_hook")
    if not isinstance(node, AccumulationNode):
        raise PreconditionNotMetError("register_reduce_hook: the tensor must be a leaf. Use register_hook().")
    if node._reduce_hooks is None:
        node._reduce_hooks = {}
    return add_hook(node._reduce_hooks, hook, "register_reduce_hook")
