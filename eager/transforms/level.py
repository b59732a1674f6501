"""A level is one open call of vmap or jvp. It keeps the tensors of its devices, and runs their ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, ClassVar

from dygrad.eager.function_node import through_function, with_history
from dygrad.eager.history import edge_of
from dygrad.eager.transforms import wrapping
from dygrad.eager.transforms.payloads import Payload, Payloads, escape_error, seen_through
from dygrad.eager.transforms.reverse import without_history
from dygrad.eager.transforms.stack import opened
from dygrad.kernels.core.device import Device
from dygrad.kernels.core.dtype import ALL, DType
from dygrad.kernels.core.errors import UnimplementedError
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.state import is_grad_enabled, set_grad_mode
from dygrad.kernels.core.tensor import Tensor, empty
from dygrad.kernels.dispatch.declare import for_every_op
from dygrad.kernels.dispatch.op import Op, as_composite
from dygrad.kernels.dispatch.procedure import Procedure
from dygrad.kernels.dispatch.write import assign
from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.ops.copy import clone, transfer
from dygrad.kernels.ops.view import bitcast


def written_through(tensor: Tensor, array: Tensor, lead: Shape, source: Any) -> Tensor:
    """Write to that part, and return the array, which is new if it had to move to the source's level."""
    if isinstance(source, Tensor) and source._device.level > array._device.level:
        array = array if wrapping.is_shared(tensor) else transfer(array, source._device)
    part = seen_through(tensor, array, lead)
    if part._storage is array._storage:
        assign(part, source)
    else:  # Its strides allow no such view.
        assign(array, written_through(tensor, clone(array), lead, source))
    return array


class Level(Payloads):
    kind: ClassVar[str]

    def __init__(self, lead: Shape = ()) -> None:
        if current_tracer() is not None:
            raise UnimplementedError(f"{self.kind} cannot be saved in a program. Save the function itself.")
        self.outer = opened.levels
        super().__init__(len(self.outer) + 1, lead)

    def __enter__(self) -> Any:
        """A level may be opened again, as backward does for a function that ran in it."""
        self.before, opened.levels = opened.levels, (*self.outer, self)
        return self

    def __exit__(self, *exception: object) -> None:
        opened.levels = self.before

    def device_for(self, real: Device) -> Device:
        return _device(self.kind, self.depth, real)

    def wrap(self, shape: Shape, value: Tensor, extra: Any, is_shared: bool = True) -> Tensor:
        """A tensor of this level. It needs a gradient if its parts do, so that ops on them are recorded."""
        tensor = empty(shape, value.dtype, self.device_for(value._device.real))
        tensor._storage.payload = Payload(self, value, extra)
        if is_shared:
            wrapping.share(tensor)
        edge = edge_of(value)
        if is_grad_enabled() and (edge or (isinstance(extra, Tensor) and edge_of(extra))):
            through_function(tensor, self.kind, [edge], partial(self.pass_gradient, extra is None))
        return tensor

    def pass_gradient(self, is_plain: bool, node: object, gradients: list[Any]) -> list[Any]:
        """For a backward inside the level that goes on through one of its inputs."""
        return gradients

    def store(self, out: Tensor, value: Any, extra: Any, operands: Sequence[Any] = ()) -> None:
        """Give `out` these parts, which broadcast to it, and are copied if they share an operand's memory."""
        raise NotImplementedError

    def run(self, op: Op, outs: tuple[Tensor, ...], args: tuple[Any, ...]) -> None:
        """The kernel of every op."""
        raise NotImplementedError

    def run_composite(self, op: Op, outs: tuple[Tensor, ...], args: tuple[Any, ...]) -> None:
        # A composite makes its buffers on the device of any one input.
        lifted = [
            self.wrap(x._shape, x, None, False)
            if isinstance(x, Tensor) and x._device.level < self.depth
            else x
            for x in args
        ]
        for out, result in zip(outs, as_composite(op, outs, tuple(lifted)), strict=True):
            self.store(out, *self.unwrap(result))

    def detached(self, payload: Payload) -> Payload:
        raise NotImplementedError

    def values_of(self, tensor: Tensor) -> Tensor:
        """For Python to read."""
        return self.unwrap(tensor)[0]

    def admit(self, target: Tensor, source: Tensor, op: str) -> Any:
        """Prepare a write of one of its tensors into a tensor from outside, and return what to write."""
        raise NotImplementedError

    def lowered_for(self, target: Tensor, source: Tensor, op: str) -> Any:
        value = self.unwrap(source)[0]
        is_higher = value._device.level > target._device.level
        return value._device.backend.admit(target, value, op) if is_higher else value


def level_of(device: Device) -> Level:
    levels = opened.levels
    if device.level > len(levels) or levels[device.level - 1].kind != device.kind:
        raise escape_error(device.kind)
    return levels[device.level - 1]


class _Backend:
    """What tensors and the dispatcher ask of a virtual device."""

    def __init__(self, kind: str, level: int, real: Device) -> None:
        self.kernel_table, self.level, self.real = kind, level, real

    def standing_for(self, real: Device) -> Device:
        return _device(self.kernel_table, self.level, real)

    def varies(self, tensor: Tensor) -> bool:
        """Whether it has a tangent, at this level or below."""
        payload = tensor._storage.payload
        return payload is not None and (
            isinstance(payload.extra, Tensor)
            or bool(payload.value._device.level and payload.value._device.backend.varies(payload.value))
        )

    def real_parts(self, tensor: Tensor) -> list[Tensor]:
        """Its values for the whole batch, and then its tangents."""
        parts = [x for x in level_of(tensor._device).unwrap(tensor) if isinstance(x, Tensor)]
        return [real for x in parts for real in (x._device.backend.real_parts(x) if x._device.level else [x])]

    def saved_by(self, saver: Callable[[Tensor], Any], tensor: Tensor) -> Callable[[str, str], Tensor]:
        """As `saver(tensor)`. The saver gets the real parts, which hold the memory."""
        level, shape = level_of(tensor._device), tensor._shape

        def kept(part: Any) -> Callable[[str, str], Any]:
            if not isinstance(part, Tensor):
                return lambda op, name: part
            edge, alias = edge_of(part), part._alias()
            restore = part._device.backend.saved_by(saver, alias) if part._device.level else saver(alias)
            return lambda op, name: with_history(restore(op, name), edge)

        with Swapped((set_grad_mode, True)):
            value, extra = map(kept, level.unwrap(tensor))
        return lambda op, name: level.wrap(shape, value(op, name), extra(op, name))._alias()

    def detached(self, tensor: Tensor) -> Tensor:
        level = level_of(tensor._device)
        return self.with_payload(tensor, level.detached(level.payload_of(tensor)))

    def without_history(self, tensor: Tensor) -> Tensor:
        """At every level. Unlike `detached`, it keeps its tangents."""
        level = level_of(tensor._device)
        payload = level.payload_of(tensor)
        value, extra = (
            without_history(x) if isinstance(x, Tensor) else x for x in (payload.value, payload.extra)
        )
        return self.with_payload(tensor, Payload(level, value, extra))

    def with_payload(self, tensor: Tensor, payload: Payload) -> Tensor:
        alias = tensor._alias()
        storage = empty(wrapping.whole_of(tensor)._shape, tensor.dtype, tensor._device)._storage
        storage.payload = payload
        wrapping.set_storage(alias, storage)
        wrapping.share(alias)
        wrapping.share(tensor)
        return alias

    def detach_in_place(self, tensor: Tensor) -> None:
        wrapping.set_storage(tensor, self.detached(tensor)._storage)
        wrapping.leave_base(tensor)

    def bitcast(self, tensor: Tensor, dtype: DType) -> Tensor:
        level = level_of(tensor._device)
        value, extra = level.unwrap(self.detached(tensor))
        value = bitcast(value, dtype)
        return level.wrap(value._shape[value.ndim - tensor.ndim :], value, extra)

    def values_of(self, tensor: Tensor) -> Tensor:
        return level_of(tensor._device).values_of(tensor)

    def all_examples(self, tensor: Tensor) -> Tensor:
        """Its values on the real device, after an axis for each batch that it differs across."""
        while tensor._device.level:
            tensor = level_of(tensor._device).unwrap(tensor._alias())[0]
        return tensor

    def admit(self, target: Tensor, source: Tensor, op: str) -> Any:
        return level_of(source._device).admit(target, source, op)


@cache
def _device(kind: str, level: int, real: Device) -> Device:
    return Device(real.place, _Backend(kind, level, real), listed=False)


def _kernel(op: Op, inputs: int | None, *args: Any) -> None:
    count = 1 if inputs is None else len(args) - inputs
    level_of(args[0]._device).run(op, args[:count], args[count:])


def _copy_kernel(out: Tensor, source: Any) -> None:
    level = level_of(out._device)
    parts = level.unwrap(source)
    level.store(out, *parts, parts)


def register_kernels(kind: str) -> None:
    def register(op: Op) -> None:
        if op is assign:
            op.register(kind, ALL, _copy_kernel)
        elif not isinstance(op, Procedure):
            op.register(kind, ALL, partial(_kernel, op, None if op.variadic else len(op.inputs + op.attrs)))

    for_every_op(register)
