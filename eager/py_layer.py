"""PyLayer: a function with a backward of the user's own."""

from __future__ import annotations

from _thread import get_ident
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from dygrad.eager.function_node import FunctionNode, record_write, stand_alone, with_history
from dygrad.eager.history import check_write, edge_of
from dygrad.eager.nesting import flattened, rebuilt, tensors_in
from dygrad.eager.tensor_wrapper import TensorWrapper, wrap
from dygrad.kernels.core.errors import InvalidArgumentError, PreconditionNotMetError
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.state import is_grad_enabled, set_grad_mode
from dygrad.kernels.core.storage import newest_serial
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.tracing import current_tracer
from dygrad.kernels.ops.copy import clone


class _Saved:
    """A saved tensor, and where its history is: an output's slot, or any other edge."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor: Tensor | None = tensor
        self.wrapper: TensorWrapper = wrap(tensor, 0, False)
        self.version = tensor._version
        self.edge = edge_of(tensor)
        self.slot: int | None = None

    def restore(self, label: str, node: FunctionNode | None) -> Tensor:
        tensor = self.wrapper.unwrap(label, "a saved tensor")
        return with_history(tensor, self.edge if self.slot is None or node is None else (node, self.slot))


class PyLayerContext:
    """Carries values from a PyLayer's forward to its backward. Any attribute may be set on it."""

    def __init__(self, label: str = "PyLayer", is_recorded: bool = True) -> None:
        self._label = label
        self._is_recorded = is_recorded
        self._saved: Any = ()
        self._saved_tensors: list[_Saved] = []
        self._constants: list[Tensor] = []
        self._materialize = True
        self._nodes: dict[int, FunctionNode] = {}  # by thread, while backward runs

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...

    def save_for_backward(self, *tensors: Any) -> None:
        """Keep tensors for backward, which fails if one is modified in place in between."""

        def save(tensor: Tensor) -> _Saved:
            self._saved_tensors.append(_Saved(tensor))
            return self._saved_tensors[-1]

        self._saved_tensors = []
        self._saved = rebuilt(tensors, save) if self._is_recorded else tensors

    def saved_tensor(self) -> Any:
        """What save_for_backward was given, as a tuple."""
        node = self._nodes.get(get_ident())
        return rebuilt(self._saved, lambda saved: saved.restore(self._label, node), _Saved)

    saved_tensors = property(saved_tensor)

    def mark_non_differentiable(self, *args: Tensor) -> None:
        """Make these outputs constants. Backward still gets an argument for each."""
        self._constants += tensors_in(args)

    def mark_not_inplace(self, *args: Tensor) -> None:
        """Say that forward returns these inputs unchanged. dygrad sees that from their versions."""

    def mark_dirty(self, *args: Tensor) -> None:
        """Say that forward modifies these inputs in place. dygrad sees that from their versions."""

    def set_materialize_grads(self, value: bool) -> None:
        """With False, backward gets None and not zeros for an output that was not used."""
        self._materialize = bool(value)

    def set_grad_in_dtype_consistent(self, flag: bool) -> None:
        """Backward always gets gradients in its outputs' dtypes, which both values allow."""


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
        inputs = list(tensors_in(arguments))
        is_recorded = is_grad_enabled() and any(edge_of(tensor) is not None for tensor in inputs)
        ctx = PyLayerContext(cls.__name__, is_recorded)
        ctx.needs_input_grad = tuple(
            is_recorded and any(not tensor.stop_gradient for tensor in tensors_in(arg)) for arg in arguments
        )
        call = _Call(cls, ctx, arguments, inputs) if is_recorded else None
        node = None if call is None else FunctionNode(cls.__name__, inputs, call.backward)
        with Swapped((set_grad_mode, False)):
            result = cls.forward(ctx, *args, **kwargs)
        if call is not None and node is not None:
            result = call.record(node, inputs, result)
        if (tracer := current_tracer()) is not None:
            tracer.custom_gradient(list(tensors_in(result)), f"the backward of {cls.__name__}", inputs)
        return result


class _Call:
    """One recorded call. Its node holds it, so it holds neither the node nor the outputs."""

    def __init__(
        self, layer: type[PyLayer], ctx: PyLayerContext, arguments: tuple[Any, ...], inputs: list[Tensor]
    ) -> None:
        self.layer, self.ctx = layer, ctx
        self.tensor_counts = [len(list(tensors_in(arg))) for arg in arguments]
        self.versions = [tensor._version for tensor in inputs]
        self.newest_before = newest_serial()
        self.output_nesting: Any = None

    def record(self, node: FunctionNode, inputs: list[Tensor], result: Any) -> Any:
        returned = list(tensors_in(result))
        if not returned:
            raise InvalidArgumentError(f"{self.layer.__name__}: forward must return at least one tensor.")
        written = self._written_inputs(inputs, returned)
        storages: set[int] = set()
        outputs = [self._own_output(tensor, id(tensor) in written, storages) for tensor in returned]
        constants = {*map(id, self.ctx._constants)}
        node._attach(outputs, [id(tensor) not in constants for tensor in returned])
        slots = {id(tensor): slot for slot, tensor in enumerate(returned) if not outputs[slot].stop_gradient}
        for saved in self.ctx._saved_tensors:
            if saved.edge is None or id(saved.tensor) in written:
                saved.slot = slots.get(id(saved.tensor))
            saved.tensor = None
        self.ctx._constants = []
        for slot, tensor in enumerate(returned):
            if id(tensor) in written:
                record_write(tensor, outputs[slot])
                outputs[slot] = tensor
        numbers = iter(range(len(returned)))
        top = result if isinstance(result, list | tuple) else (result,)
        self.output_nesting = [
            _slots_of(item, numbers) for item in top if next(tensors_in(item), None) is not None
        ]
        remaining = iter(outputs)
        return rebuilt(result, lambda _: next(remaining))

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
        self.ctx._nodes[get_ident()] = node
        try:
            result = self.layer.backward(self.ctx, *rebuilt(self.output_nesting, gradients.__getitem__, int))
        finally:
            self.ctx._nodes.pop(get_ident(), None)
        return self._per_input(result)

    def _per_input(self, result: Any) -> list[Any]:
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
        flat = flattened(given)
        if len(flat) != sum(counts):
            raise InvalidArgumentError(
                f"{self.layer.__name__}: backward must return a gradient or None for each of the "
                f"{sum(counts)} tensors that forward was given, but it returned {len(flat)}."
            )
        return flat


def _slots_of(value: Any, numbers: Iterator[int]) -> Any:
    """An output's slot, or a list of slots for a nested output."""
    return next(numbers) if isinstance(value, Tensor) else [next(numbers) for _ in tensors_in(value)]
