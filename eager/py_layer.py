"""PyLayer: a function with a backward of the user's own."""

from __future__ import annotations

from _thread import get_ident
from collections.abc import Iterator
from typing import Any

import numpy as np

from dygrad.eager.function_node import FunctionNode, record_write, stand_alone, through_function
from dygrad.eager.history import check_write, edge_of
from dygrad.eager.py_layer_context import PyLayerContext, Saved, without_derivative
from dygrad.kernels.core.errors import InvalidArgumentError, PreconditionNotMetError
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.nesting import leaves, replace_leaves, tensors_in
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.state import float_reads, is_grad_enabled, set_grad_mode
from dygrad.kernels.core.storage import newest_serial
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.copy import clone

_OUTSIDE = (
    "computes outside the graph, such as with NumPy, item(), no_grad() or a new leaf. Write it in dygrad's "
    "ops, on the saved inputs and outputs."
)


class PyLayer:
    """Subclass this with static `forward(ctx, ...)` and `backward(ctx, ...)`, and call `apply(...)`.

    backward gets a gradient for each tensor that forward returned, and returns one, or None, for each tensor
    that forward was given.
    """

    @staticmethod
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("a PyLayer must define forward(ctx, ...)")

    @staticmethod
    def backward(ctx: Any, *args: Any) -> Any:
        raise NotImplementedError("a PyLayer must define backward(ctx, ...) to be differentiated")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run forward, and record backward as its gradient."""
        arguments = (*args, *kwargs.values())
        groups = [_inputs_in(argument) for argument in arguments]
        inputs = [tensor for group in groups for tensor in group]
        edges = [edge_of(tensor) for tensor in inputs] if is_grad_enabled() else []
        is_recorded = any(edges)
        ctx = PyLayerContext(cls.__name__, is_recorded)
        ctx.needs_input_grad = tuple(
            is_recorded and any(not tensor.stop_gradient for tensor in group) for group in groups
        )
        call = _Call(cls, ctx, groups, inputs) if is_recorded else None
        node = None if call is None else FunctionNode(cls.__name__, edges, call.backward)
        with Swapped((set_grad_mode, False)):
            result = cls.forward(ctx, *args, **kwargs)
        if call is not None and node is not None:
            result = call.record(node, arguments, inputs, result)
        if (tracer := current_tracer()) is not None:
            tracer.custom_gradient(tensors_in(result), f"the backward of {cls.__name__}", inputs)
        return result


class _Call:
    """One recorded call. Its node holds it, so it holds neither the node nor the outputs."""

    def __init__(
        self, layer: type[PyLayer], ctx: PyLayerContext, groups: list[list[Tensor]], inputs: list[Tensor]
    ) -> None:
        self.layer, self.ctx = layer, ctx
        self.tensor_counts = list(map(len, groups))
        self.versions = [tensor._version for tensor in inputs]
        self.newest_before, self.reads_before = newest_serial(), float_reads()
        self.keeps_floats = False
        self.output_nesting: Any = None

    def record(
        self, node: FunctionNode, arguments: tuple[Any, ...], inputs: list[Tensor], result: object
    ) -> Any:
        returned = tensors_in(result)
        if not returned:
            raise InvalidArgumentError(f"{self.layer.__name__}: forward must return at least one tensor.")
        written = self._written_inputs(inputs, returned)
        storages: set[int] = set()
        outputs = [self._own_output(tensor, id(tensor) in written, storages) for tensor in returned]
        constants = {*map(id, self.ctx._constants)}
        node._attach(outputs, [id(tensor) not in constants for tensor in returned])
        slots = {id(tensor): slot for slot, tensor in enumerate(returned) if not outputs[slot].stop_gradient}
        for saved in self.ctx._save_attributes():
            self._find_history(saved, inputs, slots, written, constants)
        self.keeps_floats = float_reads() != self.reads_before and _keeps_floats(self.ctx, arguments)
        self.ctx._constants = []
        for slot, tensor in enumerate(returned):
            if id(tensor) in written:
                record_write(tensor, outputs[slot])
                outputs[slot] = tensor
        numbers = iter(range(len(returned)))
        top = result if isinstance(result, list | tuple) else (result,)
        self.output_nesting = [_slots_of(item, numbers) for item in top if tensors_in(item)]
        remaining = iter(outputs)
        return replace_leaves(result, lambda _: next(remaining))

    def _find_history(
        self,
        saved: Saved,
        inputs: list[Tensor],
        slots: dict[int, int],
        written: set[int],
        constants: set[int],
    ) -> None:
        tensor, saved.tensor = saved.tensor, None
        assert tensor is not None
        saved.was_rewritten = tensor._version != saved.version
        if saved.edge is not None and id(tensor) not in written:
            return
        saved.slot = slots.get(id(tensor))
        if saved.slot is None and _is_inexact(tensor) and id(tensor) not in constants:
            saved.is_intermediate = tensor._storage.serial > self.newest_before or (
                any(each._storage is tensor._storage and not each.stop_gradient for each in inputs)
                and not any(each is tensor for each in inputs)
            )

    def _written_inputs(self, inputs: list[Tensor], returned: list[Tensor]) -> set[int]:
        changed = [
            tensor for tensor, old in zip(inputs, self.versions, strict=True) if tensor._version != old
        ]
        written = {*map(id, changed)} & {*map(id, returned)}
        explained = {tensor._storage.serial for tensor in changed if id(tensor) in written}
        for tensor in changed:
            if id(tensor) in written:
                check_write(tensor, self.layer.__name__)
            elif not tensor.is_leaf and not tensor.stop_gradient and tensor._storage.serial not in explained:
                raise PreconditionNotMetError(
                    f"{self.layer.__name__}: forward modified an input in place, "
                    "so it must return that input."
                )
        return written

    def _own_output(self, tensor: Tensor, is_written_input: bool, storages: set[int]) -> Tensor:
        """A tensor that can take this node as its history without changing what any other tensor means."""
        serial = tensor._storage.serial
        if is_written_input:
            return tensor.detach()
        if serial <= self.newest_before or serial in storages:
            return clone(tensor.detach())
        storages.add(serial)
        if not (tensor.stop_gradient and tensor.is_leaf):
            return tensor.detach()
        stand_alone(tensor)
        return tensor

    def backward(self, node: FunctionNode, gradients: list[Tensor | None]) -> list[Any]:
        if self.ctx._materialize:
            gradients = [
                node._zeros(slot) if given is None else given for slot, given in enumerate(gradients)
            ]
        return (
            self._differentiable_backward(node, gradients)
            if is_grad_enabled()
            else self._run(node, gradients)
        )

    def _run(self, node: FunctionNode, gradients: list[Tensor | None]) -> list[Any]:
        thread = get_ident()
        ctx, old_values = self.ctx._as_forward_left_it(node)
        versions = [value._version for value in old_values]
        try:
            ctx._nodes[thread] = node
            result = self.layer.backward(
                ctx, *replace_leaves(self.output_nesting, gradients.__getitem__, int)
            )
        finally:
            ctx._nodes.pop(thread, None)
            ctx._restored.pop(thread, None)
        if old_values and versions != [value._version for value in old_values]:
            raise PreconditionNotMetError(
                f"{self.layer.__name__}: backward wrote to a tensor on ctx that has changed since forward, "
                "so the write reached only a copy. Keep such state in an object, and put that on ctx."
            )
        return self._per_input(result)

    def _differentiable_backward(self, node: FunctionNode, gradients: list[Tensor | None]) -> list[Any]:
        """Under create_graph. A result whose history cannot be whole gets one that raises."""
        label = self.layer.__name__
        # Once every gradient has a history, a result without one was computed outside the graph.
        gradients = [
            through_function(g.detach(), "seed", [], lambda *_: [])
            if g is not None and g.stop_gradient and _is_inexact(g)
            else g
            for g in gradients
        ]
        sources = [edge for g in gradients if g is not None and (edge := edge_of(g))]
        reads = float_reads()
        results = self._run(node, gradients)
        left_graph = self.keeps_floats or float_reads() != reads

        def is_whole(result: Tensor) -> bool:
            if left_graph or (edge := edge_of(result)) is None:
                return not left_graph and not (result != 0).any()
            return not node._precedes_a_leaf(edge[0], {source for source, _ in sources})

        return [
            without_derivative(result, label, node._edges() + sources, _OUTSIDE)
            if isinstance(result, Tensor) and not is_whole(result)
            else result
            for result in results
        ]

    def _per_input(self, result: object) -> list[Any]:
        counts = [count for count in self.tensor_counts if count]
        given = list(result) if isinstance(result, list | tuple) else [result]
        pairs = list(zip(self.tensor_counts, given))
        if len(given) == len(self.tensor_counts) and all(count or item is None for count, item in pairs):
            # PyTorch's form has a None for each argument that is not a tensor.
            given = [item for count, item in pairs if count]
        if len(given) == len(counts):
            given = [
                [None] * count if item is None else item for count, item in zip(counts, given, strict=True)
            ]
        flat = leaves(given)
        if len(flat) != sum(counts):
            raise InvalidArgumentError(
                f"{self.layer.__name__}: backward must return a gradient or None for each of the "
                f"{sum(counts)} tensors that forward was given, but it returned {len(flat)}."
            )
        return flat


def _inputs_in(argument: object) -> list[Tensor]:
    """The tensors that backward answers for. An object that holds only constants is a setting."""
    tensors = tensors_in(argument)
    is_input = isinstance(argument, (Tensor, list, tuple, dict)) or any(not x.stop_gradient for x in tensors)
    return tensors if is_input else []


def _is_inexact(tensor: Tensor) -> bool:
    return tensor.dtype.is_floating_point or tensor.dtype.is_complex


def _keeps_floats(ctx: PyLayerContext, arguments: tuple[Any, ...]) -> bool:
    """Whether the context holds floats outside tensors, other than those that forward was given."""
    given = {*map(id, leaves(arguments))}
    return any(
        isinstance(value, float | complex | np.generic | np.ndarray)
        and np.asarray(value).dtype.kind in "fc"
        and id(value) not in given
        for value in leaves([vars(ctx), ctx._saved])
    )


def _slots_of(value: object, numbers: Iterator[int]) -> Any:
    """An output's slot, or a list of slots for a nested output."""
    return next(numbers) if isinstance(value, Tensor) else [next(numbers) for _ in tensors_in(value)]
