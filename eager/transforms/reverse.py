"""Reverse mode as a function. It needs no level: each call differentiates by nodes of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dygrad.eager.engine import run_backward
from dygrad.eager.function_node import FunctionNode, through_function, with_history
from dygrad.eager.history import edge_of
from dygrad.eager.start import load_rules
from dygrad.eager.transforms.payloads import settle
from dygrad.eager.transforms.wrapping import leads_outside
from dygrad.kernels.core.errors import PreconditionNotMetError
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.state import is_grad_enabled, set_grad_mode
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.copy import zeros_like

load_rules()


def _pass_on(node: object, gradients: list[Any]) -> list[Any]:
    return gradients


def _pinned(tensor: Tensor) -> Tensor:
    """The tensor with the history that it has now, whatever is written to it later."""
    return with_history(tensor._alias(), edge_of(tensor))


def without_history(tensor: Tensor) -> Tensor:
    device = tensor._device
    return device.backend.without_history(tensor) if device.level else tensor._alias()


class Pullback:
    """In its block, compute from `inputs`. Then give the results to `record`, and call it with cotangents."""

    def __init__(self, primals: Sequence[Tensor]) -> None:
        self.is_recorded = is_grad_enabled()  # by whatever lies outside
        self.first = FunctionNode("start", [], _pass_on)
        for x in primals if self.is_recorded else ():
            settle(x)
        edges = [edge_of(x) if self.is_recorded else None for x in primals]
        self.inputs = [
            through_function(x._alias(), "input", [edge], _pass_on) for x, edge in zip(primals, edges)
        ]
        self.sources = [_pinned(x) for x in self.inputs]
        self.versions = [(x, x._version, x._device) for x in self.inputs]
        self.recording = Swapped((set_grad_mode, True))

    def __enter__(self) -> Pullback:
        self.recording.__enter__()
        return self

    def __exit__(self, *exception: Any) -> None:
        self.recording.__exit__(*exception)

    def record(self, outputs: Sequence[Tensor]) -> None:
        for x, version, device in self.versions:
            # The caller's tensor shares the memory, but would get neither the history nor a tangent.
            if x._device is not device or (x._version != version and self.is_outer([x])):
                raise PreconditionNotMetError(
                    "the function modified an argument in place, and its values have a history outside the "
                    "function. Write to a clone()."
                )
        self.outputs = [_pinned(y) for y in outputs]
        self.has_outer_history = self.is_outer(outputs)

    def is_outer(self, tensors: Sequence[Tensor]) -> bool:
        """Whether anything outside the call could ask for a gradient through them."""
        edges = [edge for y in tensors if (edge := edge_of(y))]
        return self.is_recorded and leads_outside([node for node, _ in edges], self.first)

    def released(self, tensor: Tensor) -> Tensor:
        """A result for the caller, without a history that only this call could use. It may be sparse."""
        if not issubclass(type(tensor), Tensor) or edge_of(tensor) is None or self.is_outer([tensor]):
            return tensor
        return tensor._alias() if self.is_recorded else without_history(tensor)

    def __call__(
        self,
        cotangents: Sequence[Tensor | None],
        retain_graph: bool = False,
        create_graph: bool | None = None,
    ) -> list[Tensor]:
        """A cotangent of None is ones."""
        if create_graph is None:
            create_graph = is_grad_enabled() and (
                self.has_outer_history or any(g is not None and edge_of(g) for g in cotangents)
            )
        found = run_backward(
            self.outputs,
            list(cotangents),
            retain_graph or create_graph or self.has_outer_history,
            create_graph,
            self.sources,
            None,
            True,
        )
        return [
            zeros_like(x) if g is None else g if isinstance(g, Tensor) else g.to_dense()
            for x, g in zip(self.sources, found or ())
        ]
