"""A recorded call of a PyLayer: the history of its outputs, and the run of its backward."""

from __future__ import annotations

from _thread import get_ident
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dygrad.eager.function_node import FunctionNode, record_write, stand_alone, through_function
from dygrad.eager.history import check_write, edge_of
from dygrad.eager.py_layer_context import PyLayerContext, Saved, no_second_derivative, without_derivative
from dygrad.kernels.core.errors import InvalidArgumentError, PreconditionNotMetError
from dygrad.kernels.core.nesting import leaves, replace_leaves, tensors_in
from dygrad.kernels.core.state import float_reads, is_grad_enabled
from dygrad.kernels.core.storage import newest_serial
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.copy import clone

OUTSIDE = (
    "computes outside the graph, such as with NumPy, item(), no_grad() or a new leaf. Write it in dygrad's "
    "ops, on the saved inputs and outputs."
)


class Call:
    """One recorded call. Its node holds it, so it holds neither the node nor the outputs."""

    def __init__(
        self,
        backward: Callable[..., Any],
        ctx: PyLayerContext,
        groups: list[list[Tensor]],
        inputs: list[Tensor],
    ) -> None:
        self.function, self.ctx, self.label = backward, ctx, ctx._label
        self.tensor_counts = list(map(len, groups))
        self.versions = [tensor._version for tensor in inputs]
        self.newest_before, self.reads_before = newest_serial(), float_reads()
        self.keeps_floats = self.inputs_vary = False
        self.output_nesting: Any = None

    def record(
        self, node: FunctionNode, arguments: tuple[Any, ...], inputs: list[Tensor], result: object
    ) -> Any:
        returned = self.note_result(arguments, result)
        written = self.written_inputs(inputs, returned, inputs)
        storages: set[int] = set()
        outputs = [self._own_output(tensor, id(tensor) in written, storages) for tensor in returned]
        constants = {*map(id, self.ctx._constants)}
        node._attach(outputs, [id(tensor) not in constants for tensor in returned])
        slots = {id(tensor): slot for slot, tensor in enumerate(returned) if not outputs[slot].stop_gradient}
        for saved in self.ctx._save_attributes():
            self._find_history(saved, inputs, slots, written, constants)
        self.ctx._constants = []
        for slot, tensor in enumerate(returned):
            if id(tensor) in written:
                record_write(tensor, outputs[slot])
                outputs[slot] = tensor
        remaining = iter(outputs)
        return replace_leaves(result, lambda _: next(remaining))

    def note_result(self, arguments: tuple[Any, ...], result: object) -> list[Tensor]:
        """Returns its tensors."""
        returned = tensors_in(result)
        if not returned:
            raise InvalidArgumentError(f"{self.label}: forward must return at least one tensor.")
        numbers = iter(range(len(returned)))
        top = result if isinstance(result, list | tuple) else (result,)
        self.output_nesting = [_slots_of(item, numbers) for item in top if tensors_in(item)]
        self.keeps_floats = float_reads() != self.reads_before and _keeps_floats(self.ctx, arguments)
        return returned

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
            saved.is_intermediate = self.is_own(tensor, inputs)

    def is_own(self, tensor: Tensor, inputs: list[Tensor]) -> bool:
        """Whether forward computed it, or made it as a view of an input."""
        return tensor._storage.serial > self.newest_before or (
            any(each._storage is tensor._storage and not each.stop_gradient for each in inputs)
            and not any(each is tensor for each in inputs)
        )

    def written_inputs(self, inputs: list[Tensor], returned: list[Tensor], seen: list[Tensor]) -> set[int]:
        """`seen` is what forward got for each input. Returns the ids of those that it wrote and returned."""
        changed = [
            (tensor, alias)
            for tensor, alias, old in zip(inputs, seen, self.versions, strict=True)
            if alias._version != old
        ]
        written = {id(alias) for _, alias in changed} & {*map(id, returned)}
        explained = {tensor._storage.serial for tensor, alias in changed if id(alias) in written}
        for tensor, alias in changed:
            is_computed = (not tensor.is_leaf and not tensor.stop_gradient) or varies(tensor)
            if id(alias) in written:
                check_write(tensor, self.label)
            elif is_computed and tensor._storage.serial not in explained:
                raise PreconditionNotMetError(
                    f"{self.label}: forward modified an input in place, so it must return that input."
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
        run = self._differentiable_backward if is_grad_enabled() else self._run
        return run(node, gradients)

    def _run(self, node: FunctionNode, gradients: list[Tensor | None]) -> list[Any]:
        thread = get_ident()
        ctx, old_values = self.ctx._as_forward_left_it(node)
        versions = [value._version for value in old_values]
        reads = float_reads()
        try:
            ctx._nodes[thread] = node
            result = self.function(ctx, *replace_leaves(self.output_nesting, gradients.__getitem__, int))
        finally:
            ctx._nodes.pop(thread, None)
            ctx._restored.pop(thread, None)
        if old_values and versions != [value._version for value in old_values]:
            raise lost_write(self.label)
        has_read = float_reads() != reads
        if (self.inputs_vary and (has_read or self.keeps_floats)) or (
            has_read and any(map(varies, gradients))
        ):
            raise no_second_derivative(self.label, OUTSIDE)
        return self.per_input(result)

    def _differentiable_backward(self, node: FunctionNode, gradients: list[Tensor | None]) -> list[Any]:
        """Under create_graph. A result whose history cannot be whole gets one that raises."""
        label = self.label
        # Once every gradient has a history, a result without one was computed outside the graph.
        gradients = [
            through_function(g._alias(), "seed", [], lambda *_: [])
            if g is not None and edge_of(g) is None and _is_inexact(g)
            else g
            for g in gradients
        ]
        sources = [edge for g in gradients if g is not None and (edge := edge_of(g))]
        reads = float_reads()
        results = self._run(node, gradients)
        left_graph = self.keeps_floats or float_reads() != reads

        def is_whole(result: Tensor) -> bool:
            if left_graph or (edge := edge_of(result)) is None:
                return not left_graph and is_zero(result)
            return not node._precedes_a_leaf(edge[0], {source for source, _ in sources})

        return [
            without_derivative(result, label, node._edges() + sources, OUTSIDE)
            if isinstance(result, Tensor) and not is_whole(result)
            else result
            for result in results
        ]

    def per_input(self, result: object) -> list[Any]:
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
                f"{self.label}: backward must return a gradient or None for each of the "
                f"{sum(counts)} tensors that forward was given, but it returned {len(flat)}."
            )
        return flat


def lost_write(label: str) -> PreconditionNotMetError:
    return PreconditionNotMetError(
        f"{label}: backward wrote to a tensor on ctx that has changed since forward, or belongs to a "
        "transform, so the write reached only a copy. Keep such state in an object, and put that on ctx."
    )


def varies(value: object) -> bool:
    """Whether it is a tensor with a tangent."""
    return isinstance(value, Tensor) and value._device.level > 0 and value._device.backend.varies(value)


def is_zero(tensor: Tensor) -> bool:
    values = tensor._device.backend.all_examples(tensor) if tensor._device.level else tensor
    return not (values != 0).any()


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
