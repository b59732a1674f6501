"""Which value each tensor holds. A program has no writes, so a write gives its memory a new value.

A tensor is a chain of view ops on a block of memory. After a write to the block, the chain is recorded again.

A value also stands for its autograd history. So a tensor from detach() has a block of its own on the same
memory, and a write that records no history gives a value whose gradient is rerouted to the old one.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from dygrad._capture.recording import DATA, Recording, UntraceableError, is_inexact, refusal_here, untraced
from dygrad.kernels.core.device import current_device
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.state import is_grad_enabled
from dygrad.kernels.core.storage import newest_serial
from dygrad.kernels.core.tensor import Tensor, empty
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.graph.program import DEVICE, Value
from dygrad.kernels.graph.walk import ShapeWalk
from dygrad.kernels.ops.copy import cast, clone, full, on_device
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import index_put
from dygrad.kernels.ops.rerouting import reroute
from dygrad.kernels.ops.view import bitcast, broadcast, reshape
from dygrad.kernels.variant import INFERENCE_ONLY

Key = tuple[Any, ...]


class Sources(NamedTuple):
    """What all traces of a model know of the tensors that no op of theirs made."""

    constants: dict[Key, Value]
    parameters: dict[Key, bool]  # the trainable ones, and whether each has a gradient hook
    kept: set[int]  # the storages that an earlier trace computed from its inputs, and the model still holds


def layout_key(tensor: Tensor) -> Key:
    """Equal for tensors that have the same elements of the same memory."""
    return tensor._storage.serial, tensor._offset, tensor._shape, tensor._strides, tensor.dtype


class _Block:
    """The memory that some tensors share, and the value of the tensor that it was made for."""

    def __init__(self, value: Value, outlives_call: bool = False) -> None:
        self.value, self.outlives_call = value, outlives_call
        # The blocks that are this same memory at some input sizes. After a write to one, a use of another
        # raises its `refusal`.
        self.possible_aliases = [self]
        self.refusal: UntraceableError | None = None
        self.is_written = self.is_stopped = False
        self.positions: Value | None = None  # the flat position of each element
        # A detached block lies at `chain` in the memory of `root`, and is up to date with `root_value`.
        self.root, self.root_value = self, value
        self.chain: tuple[_ViewOp, ...] = ()


class _ViewOp(NamedTuple):
    """A call of a view op, and the one of its `results` that is meant."""

    op: Op
    attrs: tuple[Any, ...]
    results: int
    which: int


class _View:
    """What a tensor holds. `value` is up to date as long as the block's value is `source`."""

    def __init__(self, block: _Block, chain: tuple[_ViewOp, ...], value: Value) -> None:
        self.block, self.chain, self.value, self.source = block, chain, value, block.value
        self._is_stopped = False

    @property
    def is_stopped(self) -> bool:
        """Whether stop_gradient hides a history, which it can also bring back."""
        return self._is_stopped if self.chain else self.block.is_stopped

    @is_stopped.setter
    def is_stopped(self, value: bool) -> None:
        if self.chain:
            self._is_stopped = value
        else:
            self.block.is_stopped = value


class Memory:
    """Call its methods with no tracer set."""

    def __init__(self, recording: Recording, sources: Sources, has_gradients: bool) -> None:
        self._recording, self._sources, self._has_gradients = recording, sources, has_gradients
        self.device = current_device()  # the program's one device, which a constant is moved to
        self._unknown_storages = set(sources.kept)  # whose values differ from call to call
        self._detached_values: dict[Value, Value] = {}
        self._first_serial = newest_serial() + 1
        self._traced_storages: set[int] = set()
        self._views: dict[int, tuple[Any, _View]] = {}

    def _track(self, tensor: Tensor, view: _View) -> _View:
        key, views = id(tensor), self._views
        views[key] = weakref.ref(tensor, lambda _: views.pop(key, None)), view
        self._show_history(tensor, view.value)
        return view

    def _show_history(self, tensor: Tensor, value: Value) -> None:
        """With no autograd to set stop_gradient, a model that asks before it adds a hook would skip that."""
        if INFERENCE_ONLY and value in self._recording.differentiable and not self._outlives_call(tensor):
            tensor.stop_gradient = False

    def _outlives_call(self, tensor: Tensor) -> bool:
        return tensor._storage.serial < self._first_serial and not self.is_traced(tensor)

    def _view_of(self, tensor: Tensor) -> _View:
        if id(tensor) in self._views:
            return self._views[id(tensor)][1]
        serial = tensor._storage.serial
        if serial in self._traced_storages:
            self._recording.refuse(
                "a tensor was made from a traced one by something other than an op, such as backward",
                "A saved program holds a forward pass only.",
            )
        outlives_call = self._outlives_call(tensor)
        key = layout_key(tensor) if outlives_call else (tensor._shape, tensor.dtype, tensor.numpy().tobytes())
        constants, recording = self._sources.constants, self._recording
        if key not in constants:
            own = tensor.detach()
            constants[key] = Value.of(own if outlives_call else on_device(clone(own), self.device))
        value = constants[key]
        view = self._track(tensor, _View(_Block(value, outlives_call), (), value))
        if serial in self._unknown_storages:
            recording.depends_on[value] = DATA
        if self._has_gradients and outlives_call and is_inexact(value.dtype):
            recording.differentiable.add(value)
            if key in self._sources.parameters:
                view.is_stopped = tensor.stop_gradient
                if self._sources.parameters[key]:
                    recording.refusals[value] = "a parameter's hook"
            elif not (tensor.is_leaf or tensor.stop_gradient):
                recording.refusals[value] = "the history of a tensor that was computed outside forward"
        return view

    @contextmanager
    def inner(self) -> Iterator[None]:
        """A block that records an inner graph, whose values no outer tensor may come to hold."""
        with untraced():
            for _, view in list(self._views.values()):
                if view.block.root.value in self._recording.sample.tensors:
                    self._refreshed(view)
        detached = dict(self._detached_values)
        try:
            yield
        finally:
            self._detached_values = detached

    def is_traced(self, tensor: Tensor) -> bool:
        return tensor._storage.serial in self._traced_storages

    def hide(self, tensor: Tensor) -> None:
        """Treat the tensor's values as those of an input, which the model cannot read."""
        self._unknown_storages.add(tensor._storage.serial)

    def note_kept(self) -> None:
        for reference, view in list(self._views.values()):
            tensor, dependence = reference(), self._recording.depends_on.get(view.block.root.value)
            if tensor is not None and self.is_traced(tensor) and dependence == DATA:
                self._sources.kept.add(tensor._storage.serial)

    def peek(self, tensor: Tensor) -> Value | None:
        """The value of a traced tensor; None for one that ops have not made or used."""
        is_known = id(tensor) in self._views or self.is_traced(tensor)
        is_known = is_known or tensor._storage.serial in self._unknown_storages
        return self._refreshed(self._view_of(tensor)) if is_known else None

    def value_of(self, tensor: Tensor) -> Value:
        view = self._view_of(tensor)
        if view.block.root.refusal is not None:
            self._recording.refuse_with(view.block.root.refusal)
        if view.value.constant is None and view.value not in self._recording.sample.tensors:
            self._recording.refuse(
                "the model uses a tensor from inside a branch or a loop that was not returned from it",
                "Return it from the branch, or make it one of the loop's variables.",
            )
        return self._refreshed(view)

    def operand(self, tensor: Tensor) -> Value:
        """The value as an op would get it now: with its history only if that op would record it."""
        value = self.value_of(tensor)
        return value if is_grad_enabled() and not self._view_of(tensor).is_stopped else self._detached(value)

    def _detached(self, value: Value) -> Value:
        if value in self._recording.differentiable and value not in self._detached_values:
            self._detached_values[value] = self._one(bitcast, value, value.dtype)
        return self._detached_values.get(value, value)

    def _with_history(self, value: Value, history: Value | None) -> Value:
        value = self._detached(value)
        return self._one(reroute, value, history, "") if history in self._recording.differentiable else value

    def _refreshed(self, view: _View) -> Value:
        block = view.block
        if block.root is not block and block.root_value is not block.root.value:
            block.root_value = block.root.value
            block.value = self._with_history(self._through(block.chain, block.root_value), block.value)
        if view.source is not block.value:
            view.source = block.value
            view.value = self._through(view.chain, view.source)
        return view.value

    def _through(self, chain: tuple[_ViewOp, ...], value: Value) -> Value:
        for op, attrs, results, which in chain:
            value = self._recording.add(op, (value, *attrs), results)[which]
        return value

    def add(self, tensor: Tensor, value: Value) -> None:
        self._traced_storages.add(tensor._storage.serial)
        self._track(tensor, _View(_Block(value), (), value))

    def add_views(
        self, tensors: Sequence[Tensor], values: Sequence[Value], x: Tensor, op: Op, attrs: tuple[Any, ...]
    ) -> None:
        parent = self._view_of(x)
        is_cut = not is_grad_enabled() and parent.value in self._recording.differentiable
        for which, (tensor, value) in enumerate(zip(tensors, values)):
            chain = *parent.chain, _ViewOp(op, attrs, len(tensors), which)
            view = self._track(tensor, _View(parent.block, chain, value))
            view.is_stopped = is_cut or (parent.is_stopped and bool(parent.chain))

    def aliasing_varies(self, x: Tensor, op: Op | None = None, attrs: tuple[Any, ...] = ()) -> bool:
        """Whether the op, or with None contiguous(), gives a view of x at some sizes and a copy at others."""
        view, recording = self._view_of(x), self._recording
        root, chain = view.block.root, view.block.chain + view.chain
        if not recording.probes or all(each.op is reshape for each in chain):
            return False

        def is_view(walk: ShapeWalk) -> bool:
            whole = walk.tensor(root.value)
            if view.block is root and not root.is_written and whole.is_contiguous():
                part = walk.tensor(view.value)  # made by this same chain, which may be long
            else:
                part = empty(whole._shape, whole.dtype, walk.device)
                for each in chain:
                    made = each.op(part, *walk.resolve(each.attrs))
                    part = made[each.which] if type(made) is tuple else made
            if op is None:
                return part.is_contiguous()
            return op(part, *walk.resolve(attrs))._storage is part._storage

        return len({is_view(walk) for walk in (recording.sample, *recording.probes)}) > 1

    def add_possible_alias(self, tensor: Tensor, value: Value, x: Tensor) -> None:
        block = _Block(value)
        block.possible_aliases = self._view_of(x).block.root.possible_aliases
        block.possible_aliases.append(block)
        if tensor._storage is not x._storage:
            self._traced_storages.add(tensor._storage.serial)
        self._track(tensor, _View(block, (), value))

    def share(self, tensor: Tensor, source: Tensor) -> None:
        self._track(tensor, self._view_of(source))

    def detach(self, tensor: Tensor, source: Tensor, history: Value | None = None) -> None:
        """`tensor` has the memory of `source`, and the history of a value or none."""
        self._alias(tensor, source, self._with_history(self._refreshed(self._view_of(source)), history))

    def _alias(self, tensor: Tensor, source: Tensor, value: Value) -> None:
        view, block = self._view_of(source), _Block(value)
        block.root, block.chain = view.block.root, view.block.chain + view.chain
        block.root_value = block.root.value
        self._track(tensor, _View(block, (), value))

    def follow_stop_gradient(self, tensor: Tensor) -> None:
        view = self._view_of(tensor)
        is_new_leaf = tensor.is_leaf and (bool(view.chain) or not view.block.outlives_call)
        if view.is_stopped and not tensor.stop_gradient and is_new_leaf:
            self.detach(tensor, tensor)
        else:
            view.is_stopped = tensor.stop_gradient

    def refuse_gradient(self, tensor: Tensor, inputs: list[Value], what: str, is_input: bool) -> None:
        """From here on the tensor's history leads to `inputs`, but backward cannot follow it."""
        value = self._one(reroute, self.value_of(tensor), *inputs, what)
        if is_input:
            self.write(tensor, value)
        else:
            self._alias(tensor, tensor, value)

    def write(self, target: Tensor, source: object) -> None:
        """`source` is a value, or a number or size expression, which broadcasts to the target."""
        old, view = self.value_of(target), self._view_of(target)
        block, root = view.block, view.block.root
        if any(other.outlives_call for other in root.possible_aliases):
            self._recording.refuse(
                "the model writes to a parameter, a buffer or another tensor that outlives the call",
                "A saved program has no state. Take the state as an input and return the new one, or write "
                "to a clone().",
            )
        if target._storage.serial < self._recording.first_serial:
            self._recording.refuse(
                "a branch or a loop writes to a tensor from outside it",
                "Write to a clone() and return that, or make the tensor one of the loop's variables.",
            )
        if any(each.op is bitcast for each in block.chain + view.chain):
            self._recording.refuse("the model writes to a view of another dtype", "Write to a clone().")
        new = self._fitted(source, old)
        history = self._detached(block.value) if block.is_stopped else block.value
        if is_grad_enabled():
            block.value = self._put(block, history, view.chain, new)
            block.is_stopped = view.is_stopped = False
        else:
            written = self._put(block, self._detached(history), view.chain, new)
            block.value = self._with_history(written, history)
        if is_grad_enabled() or block.value not in self._recording.differentiable:
            view.value, view.source = new, block.value
        if root is not block:
            whole = self._put(root, self._detached(root.value), block.chain, self._detached(block.value))
            block.root_value = root.value = self._with_history(whole, root.value)
        root.is_written = True
        for other in root.possible_aliases:
            if other is not root:
                other.refusal = refusal_here(
                    "the model later uses a tensor that this write changes for some inputs only",
                    "reshape() and contiguous() of a slice or a transpose share its memory only where they "
                    "can, and x[i] with a tensor i does not in a program. Write to a clone(), or to x "
                    "itself, as in x[i, j] = value.",
                )
        self._traced_storages.add(target._storage.serial)
        self._show_history(target, block.value)

    def _put(self, block: _Block, whole: Value, chain: tuple[_ViewOp, ...], part: Value) -> Value:
        """`whole`, with `part` in the place that the chain leads to."""
        if not chain:
            return part
        if block.positions is None:
            numbers = self._one(arange, self._count(whole), int64, DEVICE)
            block.positions = self._one(reshape, numbers, self._recording.sizes_of(whole))
        flat = self._one(reshape, whole, (self._count(block.positions),))
        flat = self._one(index_put, flat, self._through(chain, block.positions), part, 0)
        return self._one(reshape, flat, self._recording.sizes_of(block.positions))

    def _fitted(self, source: object, like: Value) -> Value:
        shape = self._recording.sizes_of(like)
        if type(source) is not Value:
            return self._one(full, shape, source, like.dtype, DEVICE)
        if extra := max(len(source.shape) - len(shape), 0):
            source = self._one(reshape, source, self._recording.sizes_of(source)[extra:])
        if source.dtype is not like.dtype:
            source = self._one(cast, source, like.dtype)
        is_same = source.shape == like.shape and None not in like.shape
        return source if is_same else self._one(broadcast, source, shape)

    def _one(self, op: Op, *args: Any) -> Value:
        return self._recording.add(op, args)[0]

    def _count(self, value: Value) -> Any:
        count: Any = 1
        for size in self._recording.sizes_of(value):
            is_plain = type(count) is type(size) is int
            count = count * size if is_plain else self._recording.expr("mul", count, size)
        return count
