"""Which value each tensor holds. A program has no writes, so a write gives its memory a new value."""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

from dygrad.jit._program import DEVICE, Value
from dygrad.jit._recording import Recording, UntraceableError, refusal_here
from dygrad.jit._walk import ShapeWalk
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.op import Op
from dygrad.kernels.core.storage import newest_serial
from dygrad.kernels.core.tensor import Tensor, empty
from dygrad.kernels.ops.copy import cast, clone, full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import index_put
from dygrad.kernels.ops.view import bitcast, broadcast, reshape

Constants = dict[tuple[Any, ...], Value]


def layout_key(tensor: Tensor) -> tuple[Any, ...]:
    """Equal for tensors that have the same elements of the same memory."""
    return tensor._storage.serial, tensor._offset, tensor._shape, tensor._strides, tensor.dtype


class _Block:
    """The memory that some tensors share, and the value of the tensor that it was made for."""

    def __init__(self, value: Value, outlives_call: bool = False) -> None:
        self.value, self.outlives_call = value, outlives_call
        # The blocks that are this same memory at some input sizes. A write to one leaves the others unknown.
        self.kin = [self]
        self.doubt: UntraceableError | None = None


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


class Memory:
    """Call its methods with no tracer set."""

    def __init__(self, recording: Recording, constants: Constants) -> None:
        self._recording, self._constants = recording, constants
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
        if key not in self._constants:
            self._constants[key] = Value.of(tensor.detach() if outlives_call else clone(tensor.detach()))
        value = self._constants[key]
        return self._hold(tensor, _Holding(_Block(value, outlives_call), (), value))

    def peek(self, tensor: Tensor) -> Value | None:
        """The value of a traced tensor; None for one that ops have not made or used."""
        is_traced = id(tensor) in self._holdings or tensor._storage.serial in self._traced_storages
        return self._refreshed(self._holding(tensor)) if is_traced else None

    def value_of(self, tensor: Tensor) -> Value:
        holding = self._holding(tensor)
        if holding.block.doubt is not None:
            self._recording.refuse_with(holding.block.doubt)
        return self._refreshed(holding)

    def _refreshed(self, holding: _Holding) -> Value:
        if holding.source is not holding.block.value:
            holding.source = holding.block.value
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
            self._hold(view, _Holding(parent.block, (*parent.links, link), value))

    def aliasing_varies(self, x: Tensor, op: Op | None = None, attrs: tuple[Any, ...] = ()) -> bool:
        """Whether the op, or with None contiguous(), gives a view of x at some sizes and a copy at others."""
        holding, recording = self._holding(x), self._recording
        if all(link.op is reshape for link in holding.links):
            return False

        def is_view(walk: ShapeWalk) -> bool:
            whole = walk.tensor(holding.block.value)
            view = empty(whole._shape, whole.dtype, walk.device)
            for link in holding.links:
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
        block.kin = self._holding(x).block.kin
        block.kin.append(block)
        if tensor._storage is not x._storage:
            self._traced_storages.add(tensor._storage.serial)
        self._hold(tensor, _Holding(block, (), value))

    def share(self, tensor: Tensor, source: Tensor) -> None:
        self._hold(tensor, self._holding(source))

    def write(self, target: Tensor, source: Any) -> None:
        """`source` is a value, or a number or formula, which broadcasts to the target."""
        old, holding = self.value_of(target), self._holding(target)
        if any(block.outlives_call for block in holding.block.kin):
            self._recording.refuse(
                "the model writes to a parameter, a buffer or another tensor that outlives the call",
                "A saved program has no state. Take the state as an input and return the new one, or write "
                "to a clone().",
            )
        if any(link.op is bitcast for link in holding.links):
            self._recording.refuse("the model writes to a view of another dtype", "Write to a clone().")
        new = self._fitted(source, old)
        if holding.links:
            whole = holding.block.value
            shape, count = self._recording.sizes_of(whole), self._count(whole)
            places = self._one(reshape, self._one(arange, count, int64, DEVICE), shape)
            flat = self._one(reshape, whole, (count,))
            flat = self._one(index_put, flat, self._through(holding.links, places), new, 0)
            holding.block.value = self._one(reshape, flat, shape)
        else:
            holding.block.value = new
        for block in holding.block.kin:
            if block is not holding.block:
                block.doubt = refusal_here(
                    "the model later uses a tensor that this write changes at some input sizes only",
                    "reshape() and contiguous() of a slice or a transpose share its memory only where they "
                    "can. Write to a clone().",
                )
        holding.value, holding.source = new, holding.block.value
        self._traced_storages.add(target._storage.serial)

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
            count = count * size if is_plain else self._recording.formula("mul", count, size)
        return count
