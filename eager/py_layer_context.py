"""What a PyLayer keeps for backward, and the history that each kept tensor has there."""

from __future__ import annotations

import copy
from _thread import get_ident
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from dygrad.eager.function_node import FunctionNode, through_function, with_history
from dygrad.eager.grad_node import GradNode
from dygrad.eager.history import edge_of
from dygrad.eager.regions import elements_of
from dygrad.eager.tensor_wrapper import wrap
from dygrad.kernels.core.errors import PreconditionNotMetError
from dygrad.kernels.core.nesting import replace_leaves, tensors_in
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.state import is_grad_enabled, swap_saver
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.copy import full

INTERMEDIATE = (
    "uses a tensor that forward computed, and that has no history. Save the inputs and compute it again in "
    "backward, or return it as an output. If it is a constant, pass it to ctx.mark_non_differentiable()."
)


def no_second_derivative(label: str, reason: str, method: str = "backward") -> PreconditionNotMetError:
    return PreconditionNotMetError(f"{label}: it has no second derivative, because its {method} {reason}")


def without_derivative(
    tensor: Tensor,
    label: str,
    edges: Sequence[tuple[GradNode, int] | None],
    reason: str,
    method: str = "backward",
) -> Tensor:
    """The values of `tensor`, which depend on `edges` in a way that the graph does not know."""

    def refuse(node: FunctionNode, gradients: list[Tensor | None]) -> NoReturn:
        raise no_second_derivative(label, reason, method)

    if tensor._device.level:  # As an operand, the refusal is also in the history outside the transform.
        zero = full((), 0, tensor.dtype, tensor._device.real)
        return tensor + through_function(zero, label, edges, refuse)
    return through_function(tensor.detach(), label, edges, refuse)


class Saved:
    """A kept tensor, and where its history is: an output's slot, any other edge, or unknown."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor: Tensor | None = tensor  # until forward ends
        self.wrapper = wrap(tensor, 0, False)
        self.version = tensor._version
        self.edge = edge_of(tensor)
        self.slot: int | None = None
        self.is_intermediate = self.was_rewritten = False

    def check_unchanged(self, label: str) -> None:
        if self.was_rewritten:
            raise PreconditionNotMetError(
                f"{label}: a tensor was modified in place after forward saved it, so it is unclear which "
                "values backward needs. Save it after the write, or save a clone() before."
            )

    def restore(self, label: str, node: FunctionNode | None) -> Tensor:
        self.check_unchanged(label)
        tensor = self.wrapper.unwrap(label, "a saved tensor")
        if self.is_intermediate and node is not None and is_grad_enabled():
            return without_derivative(tensor, label, node._edges(), INTERMEDIATE)
        return with_history(tensor, self.edge if self.slot is None or node is None else (node, self.slot))


class PyLayerContext:
    """Carries values from a PyLayer's forward to its backward. Any attribute may be set on it."""

    # Slots, so that `__dict__` holds just what the user set.
    __slots__ = (
        *(
            "__dict__",
            "__weakref__",
            "_attributes",
            "_constants",
            "_is_inside_transform",
            "_is_recorded",
            "_label",
            "_materialize",
        ),
        *("_nodes", "_restored", "_saved", "_saved_for_forward", "_saved_tensors", "needs_input_grad"),
    )

    def __init__(self, label: str = "PyLayer", is_recorded: bool = True) -> None:
        self._label = label
        self._is_recorded, self._is_inside_transform = is_recorded, False
        self._saved: Any = ()
        self._saved_for_forward: Any = None
        self._saved_tensors: list[Saved] = []
        self._attributes: list[tuple[Tensor, Saved]] = []
        self._constants: list[Tensor] = []
        self._materialize = True
        # By thread, while backward runs: its node, and what saved_tensor() gave.
        self._nodes: dict[int, FunctionNode] = {}
        self._restored: dict[int, Any] = {}

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: object) -> None: ...

    def save_for_backward(self, *tensors: object) -> None:
        """Keep tensors for backward, which gets the values that they have now."""

        def save(tensor: Tensor) -> Saved:
            self._saved_tensors.append(Saved(tensor))
            return self._saved_tensors[-1]

        self._saved_tensors = []
        self._saved = replace_leaves(tensors, save) if self._is_recorded else tensors

    def save_for_forward(self, *tensors: object) -> None:
        """Keep tensors for jvp, where saved_tensor() gives them in place of those for backward."""
        if self._is_inside_transform:
            self._saved_for_forward = replace_leaves(tensors, Saved)

    def saved_tensor(self) -> Any:
        """What save_for_backward was given, as a tuple."""
        thread = get_ident()
        if thread in self._restored:
            return self._restored[thread]
        node = self._nodes.get(thread)
        restored = replace_leaves(self._saved, lambda saved: saved.restore(self._label, node), Saved)
        if node is not None:
            self._restored[thread] = restored
        return restored

    saved_tensors = property(saved_tensor)

    def mark_non_differentiable(self, *args: Tensor) -> None:
        """Make these outputs or saved tensors constants. Backward still gets an argument per output."""
        self._constants += tensors_in(args)

    def mark_not_inplace(self, *args: Tensor) -> None:
        """Declare that forward returns these inputs unchanged. It is optional, as dygrad detects that."""

    def mark_dirty(self, *args: Tensor) -> None:
        """Declare that forward changes these inputs in place. It is optional, as dygrad detects that."""

    def set_materialize_grads(self, value: bool) -> None:
        """With False, backward gets None and not zeros for an output that was not used."""
        self._materialize = bool(value)

    def set_grad_in_dtype_consistent(self, flag: bool) -> None:
        """Has no effect, since backward always gets gradients in the dtypes of the outputs."""

    def _save_attributes(self) -> list[Saved]:
        """Save the tensors among the attributes too. Returns all that is saved."""
        if vars(self):
            with Swapped((swap_saver, None)):  # The attribute holds the memory anyway.
                self._attributes = [(tensor, Saved(tensor)) for tensor in tensors_in(vars(self))]
        return self._saved_tensors + [saved for _, saved in self._attributes]

    def _as_forward_left_it(self, node: FunctionNode) -> tuple[PyLayerContext, list[Tensor]]:
        """This context or, if its tensors have changed, a copy with the saved ones; and those old values."""
        replaced, old_values = {}, []
        for tensor, saved in self._attributes:
            value = saved.restore(self._label, node)
            if value._storage is not tensor._storage:
                old_values.append(value)
            elif elements_of(value) == elements_of(tensor) and (
                not is_grad_enabled() or edge_of(value) == edge_of(tensor)
            ):
                continue
            replaced[id(tensor)] = value
        if not replaced:
            return self, old_values
        twin = copy.copy(self)
        vars(twin).update(replace_leaves(vars(self), lambda tensor: replaced.get(id(tensor), tensor)))
        return twin, old_values
