"""Which value each tensor holds. A program has no writes, so a write gives its memory a new value.

A value also stands for its history. So a tensor from detach() has a block of its own on the same memory, and
a write that records no history gives a value whose gradient is rerouted to the old one.
"""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

from dygrad._capture.recording import DATA, Recording, UntraceableError, is_inexact, refusal_here
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.state import is_grad_enabled
from dygrad.kernels.core.storage import newest_serial
from dygrad.kernels.core.tensor import Tensor, empty
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.graph.program import DEVICE, Value
from dygrad.kernels.graph.walk import ShapeWalk
from dygrad.kernels.ops.copy import cast, clone, full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import index_put
from dygrad.kernels.ops.rerouting import reroute
from dygrad.kernels.ops.view import bitcast, broadcast, reshape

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
        # The blocks that are this same memory at some input sizes. A write to one leaves the others unknown.
        self.kin = [self]
        self.doubt: UntraceableError | None = None
        self.is_written = self.is_stopped = False
        self.places: Value | None = None  # the flat position of each element
        # A detached block lies at `links` in the memory of `root`, and is right while that holds `seen`.
        self.root, self.seen = self, value
        self.links: tuple[_Link, ...] = ()


class _Link(NamedTuple):
    """A view op, as one link from a block to a tensor on it."""

    op: Op
    attrs: tuple[Any, ...]
    results: int
    which: int


class _Holding:
    """`value` is right as long as the block's value is `source`."""

    def __init__(self, block: _Block, links: tuple[_Link, ...], value: Value) -> None:
        self.block, self.links, self.value, self.source = block, links, value, block.value
        self._is_stopped = False

    @property
    def is_stopped(self) -> bool:
        """Whether stop_gradient hides a history, which it can also bring back."""
        return self._is_stopped if self.links else self.block.is_stopped

    @is_stopped.setter
    def is_stopped(self, value: bool) -> None:
        if self.links:
            self._is_stopped = value
        else:
            self.block.is_stopped = value


class Memory:
    """Call its methods with no tracer set."""

    def __init__(self, recording: Recording, sources: Sources, has_gradients: bool) -> None:
        self._recording, self._sources, self._has_gradients = recording, sources, has_gradients
        self._unknown_storages = set(sources.kept)  # whose values differ from call to call
        self._detached_values: dict[Value, Value] = {}
        self._first_serial = newest_serial() + 1
        self._traced_storages: set[int] = set()
        self._holdings: dict[int, tuple[Any, _Holding]] = {}

    def _hold(self, tensor: Tensor, holding: _Holding) -> _Holding:
        key, holdings = id(tensor), self._holdings
        holdings[key] = weakref.ref(tensor, lambda _: holdings.pop(key, None)), holding
        return holding

    def _holding(self, tensor: Tensor) -> _Holding:
        if id(tensor) in self._holdings:
            return self._holdings[id(tensor)][1]
        serial = tensor._storage.serial
        if serial in self._traced_storages:
            self._recording.refuse(
                "a tensor was made from a traced one by something other than an op, such as backward",
                "A saved program holds a forward pass only.",
            )
        outlives_call = serial < self._first_serial
        key = layout_key(tensor) if outlives_call else (tensor._shape, tensor.dtype, tensor.numpy().tobytes())
        constants, recording = self._sources.constants, self._recording
        if key not in constants:
            constants[key] = Value.of(tensor.detach() if outlives_call else clone(tensor.detach()))
        value = constants[key]
        holding = self._hold(tensor, _Holding(_Block(value, outlives_call), (), value))
        if serial in self._unknown_storages:
            recording.depends_on[value] = DATA
        if self._has_gradients and outlives_call and is_inexact(value.dtype):
            recording.differentiable.add(value)
            if key in self._sources.parameters:
                holding.is_stopped = tensor.stop_gradient
                if self._sources.parameters[key]:
                    recording.refusals[value] = "a parameter's hook"
            elif not (tensor.is_leaf or tensor.stop_gradient):
                recording.refusals[value] = "the history of a tensor that was computed outside forward"
        return holding

    def is_traced(self, tensor: Tensor) -> bool:
        return tensor._storage.serial in self._traced_storages

    def hide(self, tensor: Tensor) -> None:
        """Treat the tensor's values as those of an input, which the model cannot read."""
        self._unknown_storages.add(tensor._storage.serial)

    def note_kept(self) -> None:
        for reference, holding in list(self._holdings.values()):
            tensor, root = reference(), holding.block.root
            if (
                tensor is not None
                and self.is_traced(tensor)
                and self._recording.depends_on.get(root.value) == DATA
            ):
                self._sources.kept.add(tensor._storage.serial)

    def peek(self, tensor: Tensor) -> Value | None:
        """The value of a traced tensor; None for one that ops have not made or used."""
        is_known = id(tensor) in self._holdings or self.is_traced(tensor)
        is_known = is_known or tensor._storage.serial in self._unknown_storages
        return self._refreshed(self._holding(tensor)) if is_known else None

    def value_of(self, tensor: Tensor) -> Value:
        holding = self._holding(tensor)
        if holding.block.root.doubt is not None:
            self._recording.refuse_with(holding.block.root.doubt)
        return self._refreshed(holding)

    def operand(self, tensor: Tensor) -> Value:
        """The value as an op would get it now: with its history only if that op would record it."""
        value = self.value_of(tensor)
        return value if is_grad_enabled() and not self._holding(tensor).is_stopped else self._detached(value)

    def _detached(self, value: Value) -> Value:
        if value in self._recording.differentiable and value not in self._detached_values:
            self._detached_values[value] = self._one(bitcast, value, value.dtype)
        return self._detached_values.get(value, value)

    def _with_history(self, value: Value, history: Value | None) -> Value:
        value = self._detached(value)
        return self._one(reroute, value, history, "") if history in self._recording.differentiable else value

    def _refreshed(self, holding: _Holding) -> Value:
        block = holding.block
        if block.root is not block and block.seen is not block.root.value:
            block.seen = block.root.value
            block.value = self._with_history(self._through(block.links, block.seen), block.value)
        if holding.source is not block.value:
            holding.source = block.value
            holding.value = self._through(holding.links, holding.source)
        return holding.value

    def _through(self, links: tuple[_Link, ...], value: Value) -> Value:
        for link in links:
            value = self._recording.add(link.op, (value, *link.attrs), link.results)[link.which]
        return value

    def add(self, tensor: Tensor, value: Value) -> None:
        self._traced_storages.add(tensor._storage.serial)
        self._hold(tensor, _Holding(_Block(value), (), value))

    def add_views(
        self, views: tuple[Tensor, ...], values: tuple[Value, ...], x: Tensor, op: Op, attrs: tuple[Any, ...]
    ) -> None:
        parent = self._holding(x)
        for which, (view, value) in enumerate(zip(views, values)):
            link = _Link(op, attrs, len(views), which)
            holding = self._hold(view, _Holding(parent.block, (*parent.links, link), value))
            is_cut = not is_grad_enabled() and parent.value in self._recording.differentiable
            holding.is_stopped = is_cut or (parent.is_stopped and bool(parent.links))

    def aliasing_varies(self, x: Tensor, op: Op | None = None, attrs: tuple[Any, ...] = ()) -> bool:
        """Whether the op, or with None contiguous(), gives a view of x at some sizes and a copy at others."""
        holding, recording = self._holding(x), self._recording
        root, links = holding.block.root, holding.block.links + holding.links
        if not recording.walks or all(link.op is reshape for link in links):
            return False

        def is_view(walk: ShapeWalk) -> bool:
            whole = walk.tensor(root.value)
            if holding.block is root and not root.is_written and whole.is_contiguous():
                view = walk.tensor(holding.value)  # made by these same links, of which there may be many
            else:
                view = empty(whole._shape, whole.dtype, walk.device)
                for link in links:
                    made = link.op(view, *walk.resolve(link.attrs))
                    view = made[link.which] if type(made) is tuple else made
            return (
                view.is_contiguous()
                if op is None
                else op(view, *walk.resolve(attrs))._storage is view._storage
            )

        return len({is_view(walk) for walk in (recording.sample, *recording.witnesses())}) > 1

    def add_possible_alias(self, tensor: Tensor, value: Value, x: Tensor) -> None:
        block = _Block(value)
        block.kin = self._holding(x).block.root.kin
        block.kin.append(block)
        if tensor._storage is not x._storage:
            self._traced_storages.add(tensor._storage.serial)
        self._hold(tensor, _Holding(block, (), value))

    def share(self, tensor: Tensor, source: Tensor) -> None:
        self._hold(tensor, self._holding(source))

    def detach(self, tensor: Tensor, source: Tensor, history: Value | None = None) -> None:
        """`tensor` has the memory of `source`, and the history of a value or none."""
        self._alias(tensor, source, self._with_history(self._refreshed(self._holding(source)), history))

    def _alias(self, tensor: Tensor, source: Tensor, value: Value) -> None:
        holding, block = self._holding(source), _Block(value)
        block.root, block.links = holding.block.root, holding.block.links + holding.links
        block.seen = block.root.value
        self._hold(tensor, _Holding(block, (), value))

    def follow_stop_gradient(self, tensor: Tensor) -> None:
        holding = self._holding(tensor)
        is_new_leaf = tensor.is_leaf and (bool(holding.links) or not holding.block.outlives_call)
        if holding.is_stopped and not tensor.stop_gradient and is_new_leaf:
            self.detach(tensor, tensor)
        else:
            holding.is_stopped = tensor.stop_gradient

    def refuse_gradient(self, tensor: Tensor, inputs: list[Value], what: str, is_input: bool) -> None:
        """From here on the tensor's history leads to `inputs`, but backward cannot follow it."""
        value = self._one(reroute, self.value_of(tensor), *inputs, what)
        if is_input:
            self.write(tensor, value)
        else:
            self._alias(tensor, tensor, value)

    def write(self, target: Tensor, source: Any) -> None:
        """`source` is a value, or a number or size expression, which broadcasts to the target."""
        old, holding = self.value_of(target), self._holding(target)
        block, root = holding.block, holding.block.root
        if any(other.outlives_call for other in root.kin):
            self._recording.refuse(
                "the model writes to a parameter, a buffer or another tensor that outlives the call",
                "A saved program has no state. Take the state as an input and return the new one, or write "
                "to a clone().",
            )
        if any(link.op is bitcast for link in block.links + holding.links):
            self._recording.refuse("the model writes to a view of another dtype", "Write to a clone().")
        new = self._fitted(source, old)
        history = self._detached(block.value) if block.is_stopped else block.value
        if is_grad_enabled():
            block.value, block.is_stopped, holding.is_stopped = (
                self._put(block, history, holding.links, new),
                False,
                False,
            )
        else:
            block.value = self._with_history(
                self._put(block, self._detached(history), holding.links, new), history
            )
        if is_grad_enabled() or block.value not in self._recording.differentiable:
            holding.value, holding.source = new, block.value
        if root is not block:
            whole = self._put(root, self._detached(root.value), block.links, self._detached(block.value))
            block.seen = root.value = self._with_history(whole, root.value)
        root.is_written = True
        for other in root.kin:
            if other is not root:
                other.doubt = refusal_here(
                    "the model later uses a tensor that this write changes at some input sizes only",
                    "reshape() and contiguous() of a slice or a transpose share its memory only where they "
                    "can. Write to a clone().",
                )
        self._traced_storages.add(target._storage.serial)

    def _put(self, block: _Block, whole: Value, links: tuple[_Link, ...], part: Value) -> Value:
        """`whole`, with `part` in the place that the links lead to."""
        if not links:
            return part
        if block.places is None:
            shape, count = self._recording.sizes_of(whole), self._count(whole)
            block.places = self._one(reshape, self._one(arange, count, int64, DEVICE), shape)
        places = block.places
        shape, count = self._recording.sizes_of(places), self._count(places)
        flat = self._one(
            index_put, self._one(reshape, whole, (count,)), self._through(links, places), part, 0
        )
        return self._one(reshape, flat, shape)

    def _fitted(self, source: Any, like: Value) -> Value:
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
