"""Communication of tensors. Results are written in place, and no gradient travels between ranks.

With `sync_op=False` a call returns a Task at once. It sends what its tensors hold at the call, or what an
earlier task of the same channel writes to them.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from math import prod
from typing import Any, ClassVar, NoReturn
from weakref import WeakValueDictionary

import numpy as np

from dygrad._binding.api import api
from dygrad._binding.numbers import integer
from dygrad._mpi import messages
from dygrad._mpi.channels import Channel, MismatchError, Steps, Task
from dygrad._mpi.host import Array, as_tensor, describe, flat_values, overwriting
from dygrad._mpi.messages import handshake
from dygrad.autograd._engine import PyLayer, SelectedRows
from dygrad.distributed._groups import Group, checked, resolve
from dygrad.distributed._rows import all_reduce_rows, local_rows
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, PreconditionNotMetError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.write import assign, overlaps_itself, overwrite
from dygrad.kernels.ops.copy import clone


class ReduceOp:
    """How values are combined. For bool, SUM and MAX are `or`, and PROD and MIN are `and`."""

    SUM: ClassVar[int] = messages.SUM
    MAX: ClassVar[int] = messages.MAX
    MIN: ClassVar[int] = messages.MIN
    PROD: ClassVar[int] = messages.PROD
    AVG: ClassVar[int] = messages.AVG


_OP_NAMES = ("SUM", "MAX", "MIN", "PROD", "AVG")


def _reduction(name: str, tensor: Tensor | SelectedRows, op: object) -> str:
    """Checks the op, and describes the call."""
    if type(op) is not int or not 0 <= op < len(_OP_NAMES):
        raise InvalidArgumentError(f"{name}: op must be a member of ReduceOp, but it is {op!r}.")
    dtype = tensor.dtype
    is_inexact = dtype.is_floating_point or dtype.is_complex
    if (op == ReduceOp.AVG and not is_inexact) or (op in (ReduceOp.MAX, ReduceOp.MIN) and dtype.is_complex):
        raise InvalidTypeError(f"{name}: ReduceOp.{_OP_NAMES[op]} is not defined for {dtype.name}.")
    return f"({_OP_NAMES[op]}) of {describe(tensor)}"


def _target(tensor: object, op: str, arg: str = "tensor") -> Tensor:
    if isinstance(tensor, SelectedRows):  # It would be converted, and the write lost.
        raise InvalidTypeError(f"{op}: {arg} is a rows gradient, which only all_reduce can write to.")
    target = require_tensor(tensor, op, arg)
    if overlaps_itself(target):
        raise InvalidArgumentError(
            f"{op}: elements of {arg} share memory, so it cannot be written. Clone it."
        )
    return target


class _Replaced(PyLayer):
    """The history of a tensor whose values now come from other ranks."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, op: str) -> Tensor:
        ctx.op = op
        result: Tensor = clone(x)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> NoReturn:
        raise PreconditionNotMetError(
            f"backward: {ctx.op} replaced a tensor's values, and no gradient travels between ranks. Give "
            f"{ctx.op} a detach().clone(), or call it after backward."
        )


def _end_history(tensor: Tensor, op: str) -> None:
    """Makes backward through a tensor that `op` will write raise. The write may come in any grad mode."""
    if not (tensor.is_leaf or tensor.stop_gradient):
        with suppress(InvalidArgumentError):  # A view of a leaf changes with it, and so its history holds.
            assign(tensor, _Replaced.apply(tensor, op))


def _end_history_unless_summed(tensor: Tensor, channel: Channel, op: int, name: str) -> None:
    """As in Paddle, a loss that is summed or averaged still gives the gradient of this rank's loss."""
    if channel.peers and op not in (ReduceOp.SUM, ReduceOp.AVG):
        _end_history(tensor, name)


def _one_for_each(tensors: object, channel: Channel, like: Tensor | None, op: str, arg: str) -> list[Tensor]:
    if not isinstance(tensors, list | tuple):
        raise InvalidTypeError(f"{op}: {arg} must be a list of tensors, but it is {type(tensors).__name__}.")
    if len(tensors) != channel.size:
        raise InvalidArgumentError(
            f"{op}: {arg} must hold a tensor for each of the {channel.size} ranks, but it has {len(tensors)}."
        )
    for tensor in tensors:
        _target(tensor, op, f"each of {arg}")
        if like is not None and describe(tensor) != describe(like):
            raise InvalidArgumentError(
                f"{op}: each of {arg} must be {describe(like)}, but one is {describe(tensor)}."
            )
    return list(tensors)


def _store_joined(tensor: Tensor, parts: Sequence[Array]) -> None:
    with overwriting(tensor) as out:
        np.concatenate(parts, out=out)


def _receiver(
    out: object, channel: Channel, like: Tensor, op: str, arg: str
) -> Callable[[Sequence[Array]], None]:
    """A function that stores each rank's part in `out`: an empty list, a list of tensors, or one tensor."""
    if isinstance(out, Tensor):
        if out.dtype is not like.dtype or out._numel != channel.size * like._numel:
            raise InvalidArgumentError(
                f"{op}: {arg} must have room for exactly {channel.size} of {describe(like)}, but it is "
                f"{describe(out)}."
            )
        _end_history(out, op)
        return lambda parts: _store_joined(out, parts)
    shape, device = like._shape, like._device
    if isinstance(out, list) and not out:
        return lambda parts: out.extend([as_tensor(part, shape, device) for part in parts])
    targets = _one_for_each(out, channel, like, op, arg)
    for position, target in enumerate(targets):
        if target is not like or position != channel.rank or op == "alltoall":
            _end_history(target, op)

    def fill(parts: Sequence[Array]) -> None:
        # `[zeros] * n` holds one tensor n times, and the part of this rank may be a target's own memory.
        results, seen = [as_tensor(part, shape, device) for part in parts], set()
        for position, (target, result) in enumerate(zip(targets, results)):
            if id(target) in seen and isinstance(out, list):
                out[position] = result
            else:
                overwrite(target, result)
            seen.add(id(target))

    return fill


# The last task of each channel that writes to each storage. It keeps the storage alive until it has run.
_writers: WeakValueDictionary[tuple[Channel, int], Task] = WeakValueDictionary()


def _source(tensor: Tensor, channel: Channel, sync_op: bool) -> Tensor:
    """The tensor to send. An asynchronous call sends a copy, unless a pending task will write the tensor."""
    if sync_op or ((writer := _writers.get((channel, id(tensor._storage)))) and writer._steps is not None):
        return tensor
    copy: Tensor = clone(tensor.detach())
    return copy


def _start(
    channel: Channel, op: str, steps: Steps[None], sync_op: bool, out: Tensor | Sequence[Tensor] | None = None
) -> Task:
    task = channel.start(op, steps)
    if sync_op:
        task.wait()
    elif out is not None:
        for target in [out] if isinstance(out, Tensor) else out:
            _writers[channel, id(target._storage)] = task
    return task


@api
def all_reduce(
    tensor: Tensor, op: int = ReduceOp.SUM, group: Group | None = None, sync_op: bool = True
) -> Task:
    """Combine the ranks' tensors in place. Every rank gets the same bits.

    Args:
        tensor: This rank's values, which the result replaces. All ranks give the same shape and dtype.
        op: A `ReduceOp`, such as `SUM`, `AVG` or `MAX`.
        group: The ranks that take part, by default all.
        sync_op: Whether to wait for the result.

    Returns:
        A task. Without `sync_op`, call its `wait()` before using the result.

    Examples:
        >>> _ = dygrad.distributed.init_parallel_env()
        >>> count = dygrad.to_tensor([5])
        >>> _ = dygrad.distributed.all_reduce(count)
        >>> count.item() == 5 * dygrad.distributed.get_world_size()
        True
    """
    name, members = "all_reduce", resolve(group, "all_reduce")
    channel, nccl = members._channel, members._nccl
    if isinstance(tensor, SelectedRows):
        return _start(channel, name, _reduce_rows(channel, tensor, op), sync_op)
    details = _reduction(name, _target(tensor, name), op)
    _end_history_unless_summed(tensor, channel, op, name)
    source = _source(tensor, channel, sync_op)

    def steps() -> Steps[None]:
        votes = yield from handshake(channel, name, details, sync_op and nccl.can_reduce(tensor, op))
        if all(votes) and (yield from nccl.connect(tensor._device)):
            overwrite(tensor, nccl.all_reduce(tensor, op))
        elif channel.peers:
            with overwriting(tensor) as out:
                yield from messages.all_reduce(channel, flat_values(source), op, out)

    return _start(channel, name, steps(), sync_op, tensor)


def _reduce_rows(channel: Channel, rows: SelectedRows, op: int) -> Steps[None]:
    details, own = _reduction("all_reduce", rows, op), local_rows(rows, rows.dtype)
    if op not in (ReduceOp.SUM, ReduceOp.AVG):
        raise InvalidArgumentError(f"all_reduce: a rows gradient takes SUM or AVG, not {_OP_NAMES[op]}.")

    def steps() -> Steps[None]:
        yield from handshake(channel, "all_reduce", f"{details} as rows")
        result = yield from all_reduce_rows(channel, own, op, rows._shape, rows.dtype, rows._device)
        rows._pieces, rows._count = result._pieces, result._count

    return steps()


@api
def reduce(
    tensor: Tensor, dst: int, op: int = ReduceOp.SUM, group: Group | None = None, sync_op: bool = True
) -> Task:
    """Combine the ranks' tensors into that of rank `dst`. The others stay as they are."""
    name, members = "reduce", resolve(group, "reduce")
    channel, root = members._channel, members._position(dst, name, "dst")
    details = f"{_reduction(name, _target(tensor, name), op)} to rank {dst}"
    if channel.rank == root:
        _end_history_unless_summed(tensor, channel, op, name)
    source = _source(tensor, channel, sync_op)

    def steps() -> Steps[None]:
        yield from handshake(channel, name, details)
        if parts := (yield from messages.gather(channel, flat_values(source), root)):
            with overwriting(tensor) as out:
                messages.combine(parts, op, out)

    return _start(channel, name, steps(), sync_op, tensor if channel.rank == root else None)


@api
def reduce_scatter(
    tensor: Tensor,
    tensor_list: list[Tensor],
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Combine entry i of every rank's `tensor_list` into the `tensor` of the group's i-th rank."""
    name, channel = "reduce_scatter", resolve(group, "reduce_scatter")._channel
    details = _reduction(name, _target(tensor, name), op)
    sources = _one_for_each(tensor_list, channel, tensor, name, "tensor_list")
    _end_history(tensor, name)
    sources = [_source(source, channel, sync_op) for source in sources]

    def steps() -> Steps[None]:
        yield from handshake(channel, name, details)
        with overwriting(tensor) as out:
            messages.combine((yield from messages.all_to_all(channel, [*map(flat_values, sources)])), op, out)

    return _start(channel, name, steps(), sync_op, tensor)


@api
def broadcast(tensor: Tensor, src: int, group: Group | None = None, sync_op: bool = True) -> Task:
    """Give every rank the values of rank `src`."""
    name, members = "broadcast", resolve(group, "broadcast")
    channel, nccl, root = members._channel, members._nccl, members._position(src, name, "src")
    details = f"of {describe(_target(tensor, name))} from rank {src}"
    if channel.rank != root:
        _end_history(tensor, name)
    source = _source(tensor, channel, sync_op) if channel.rank == root else tensor

    def steps() -> Steps[None]:
        votes = yield from handshake(channel, name, details, sync_op and nccl.supports(tensor._device))
        if all(votes) and (yield from nccl.connect(tensor._device)):
            result = nccl.broadcast(tensor, root)
            if channel.rank != root:
                overwrite(tensor, result)
        elif channel.rank == root:
            yield from messages.broadcast(channel, flat_values(source), root)
        else:
            with overwriting(tensor) as out:
                yield from messages.broadcast(channel, out, root)

    return _start(channel, name, steps(), sync_op, None if channel.rank == root else tensor)


@api
def all_gather(
    tensor_list: list[Tensor], tensor: Tensor, group: Group | None = None, sync_op: bool = True
) -> Task:
    """Give every rank the tensors of all ranks, in rank order.

    Args:
        tensor_list: An empty list to add them to, or one with a tensor to fill for each rank.
        tensor: This rank's values. All ranks give the same shape and dtype.
        group: The ranks that take part, by default all.
        sync_op: Whether to wait for the result.

    Returns:
        A task. Without `sync_op`, call its `wait()` before using the result.

    Examples:
        >>> _ = dygrad.distributed.init_parallel_env()
        >>> parts = []
        >>> _ = dygrad.distributed.all_gather(parts, dygrad.to_tensor([1, 2]))
        >>> dygrad.stack(parts).tolist()  # a row for each rank
        [[1, 2]]
    """
    name, channel = "all_gather", resolve(group, "all_gather")._channel
    tensor = require_tensor(tensor, name, "tensor")
    receive = _receiver(tensor_list, channel, tensor, name, "tensor_list")
    source = _source(tensor, channel, sync_op)

    def steps() -> Steps[None]:
        yield from handshake(channel, name, f"of {describe(tensor)}")
        receive((yield from messages.all_gather(channel, flat_values(source))))

    return _start(channel, name, steps(), sync_op, tensor_list)


@api
def gather(
    tensor: Tensor,
    gather_list: list[Tensor] | None = None,
    dst: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """`all_gather` for rank `dst` alone."""
    name, members = "gather", resolve(group, "gather")
    channel, root = members._channel, members._position(dst, name, "dst")
    tensor = require_tensor(tensor, name, "tensor")
    receive = _receiver(gather_list, channel, tensor, name, "gather_list") if channel.rank == root else None
    source = _source(tensor, channel, sync_op)

    def steps() -> Steps[None]:
        yield from handshake(channel, name, f"of {describe(tensor)} to rank {dst}")
        parts = yield from messages.gather(channel, flat_values(source), root)
        if receive is not None:
            receive(parts)

    return _start(channel, name, steps(), sync_op, gather_list if channel.rank == root else None)


@api
def scatter(
    tensor: Tensor,
    tensor_list: Sequence[Tensor] | None = None,
    src: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Give the group's i-th rank entry i of the `tensor_list` of rank `src`."""
    name, members = "scatter", resolve(group, "scatter")
    channel, root, tensor = members._channel, members._position(src, name, "src"), _target(tensor, name)
    sources = _one_for_each(tensor_list, channel, tensor, name, "tensor_list") if channel.rank == root else []
    _end_history(tensor, name)
    sources = [_source(source, channel, sync_op) for source in sources]

    def steps() -> Steps[None]:
        yield from handshake(channel, name, f"of {describe(tensor)} from rank {src}")
        with overwriting(tensor) as out:
            yield from messages.scatter(channel, [*map(flat_values, sources)], out, root)

    return _start(channel, name, steps(), sync_op, tensor)


@api
def alltoall(
    out_tensor_list: list[Tensor],
    in_tensor_list: list[Tensor],
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Send entry i of `in_tensor_list` to the group's i-th rank, and receive entry i of the other from it."""
    name, channel = "alltoall", resolve(group, "alltoall")._channel
    first = _one_for_each(in_tensor_list, channel, None, name, "in_tensor_list")[0]
    sources = _one_for_each(in_tensor_list, channel, first, name, "in_tensor_list")
    receive = _receiver(out_tensor_list, channel, first, name, "out_tensor_list")
    sources = [_source(source, channel, sync_op) for source in sources]

    def steps() -> Steps[None]:
        yield from handshake(channel, name, f"of {describe(first)}")
        receive((yield from messages.all_to_all(channel, [*map(flat_values, sources)])))

    return _start(channel, name, steps(), sync_op, out_tensor_list)


def _split_counts(tensor: Tensor, sizes: Sequence[int] | None, parts: int, arg: str) -> list[int]:
    """The number of elements in each part, where `sizes` are along the first axis."""
    name, height = "alltoall_single", tensor._shape[0] if tensor.ndim else -1
    rows = [integer(size, name, arg, 0) for size in sizes] if sizes else [max(height, 0) // parts] * parts
    if len(rows) != parts or sum(rows) != height:
        raise InvalidArgumentError(
            f"{name}: {arg} must cut the first axis of {tensor.shape} in {parts} parts, but it is {sizes}."
        )
    return [count * prod(tensor._shape[1:]) for count in rows]


@api
def alltoall_single(
    out_tensor: Tensor,
    in_tensor: Tensor,
    in_split_sizes: list[int] | None = None,
    out_split_sizes: list[int] | None = None,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """`alltoall` on parts of the first axis, which are equal unless their sizes are given."""
    name, channel = "alltoall_single", resolve(group, "alltoall_single")._channel
    source, target = require_tensor(in_tensor, name, "in_tensor"), _target(out_tensor, name, "out_tensor")
    if source.dtype is not target.dtype:
        raise InvalidTypeError(
            f"{name}: in_tensor is {describe(source)}, but out_tensor is {describe(target)}."
        )
    sent = _split_counts(source, in_split_sizes, channel.size, "in_split_sizes")
    expected = _split_counts(target, out_split_sizes, channel.size, "out_split_sizes")
    _end_history(target, name)
    source = _source(source, channel, sync_op)

    def steps() -> Steps[None]:
        yield from handshake(channel, name, f"of {source.dtype.name}")
        plans = np.array((yield from messages.all_gather(channel, np.array([*sent, *expected], np.int64))))
        for sender, receiver in np.argwhere(plans[:, : channel.size] != plans[:, channel.size :].T):
            raise MismatchError(
                f"{name}: rank {channel.members[sender]} sends {plans[sender, receiver]} elements to rank "
                f"{channel.members[receiver]}, which expects {plans[receiver, channel.size + sender]}."
            )
        parts = np.split(flat_values(source), list(itertools.accumulate(sent))[:-1])
        _store_joined(target, (yield from messages.all_to_all(channel, parts, expected)))

    return _start(channel, name, steps(), sync_op, target)


def _point_to_point(
    name: str, tensor: Tensor, other: object, is_sender: bool, group: object, sync_op: bool
) -> Task:
    members, arg = resolve(group, name), "dst" if is_sender else "src"
    peer = members._position(other, name, arg)
    if peer == members.rank:
        raise InvalidArgumentError(f"{name}: {arg} must be another rank, but it is this one, {other}.")
    channel = members._pair(*((members.rank, peer) if is_sender else (peer, members.rank)))
    if is_sender:
        tensor = _source(tensor, channel, sync_op)
    else:
        _end_history(tensor, name)

    def steps() -> Steps[None]:
        yield from messages.handshake_with(channel, peer, name, describe(tensor))
        if is_sender:
            yield from messages.exchange(channel, {peer: flat_values(tensor)}, {})
        else:
            with overwriting(tensor) as out:
                yield from messages.exchange(channel, {}, {peer: out})

    return _start(channel, name, steps(), sync_op)


@api
def send(tensor: Tensor, dst: int = 0, group: Group | None = None, sync_op: bool = True) -> Task:
    """Send a tensor to rank `dst`. This ends when that rank has received it."""
    return _point_to_point("send", require_tensor(tensor, "send", "tensor"), dst, True, group, sync_op)


@api
def recv(tensor: Tensor, src: int = 0, group: Group | None = None, sync_op: bool = True) -> Task:
    """Fill a tensor with what rank `src` sends."""
    return _point_to_point("recv", _target(tensor, "recv"), src, False, group, sync_op)


@api
def isend(tensor: Tensor, dst: int, group: Group | None = None) -> Task:
    """`send`, without waiting."""
    return send(tensor, dst, group, False)


@api
def irecv(tensor: Tensor, src: int | None = None, group: Group | None = None) -> Task:
    """`recv`, without waiting. `src` must be given."""
    return _point_to_point("irecv", _target(tensor, "irecv"), src, False, group, False)


@api
def barrier(group: Group | None = None) -> None:
    """Wait until every rank of the group has come here. Outside the group it does nothing."""
    if group is None or checked(group, "barrier").is_member():
        channel = resolve(group, "barrier")._channel
        channel.run("barrier", handshake(channel, "barrier"))


@api
def wait(tensor: Tensor, group: Group | None = None, use_calc_stream: bool = True) -> None:
    """Finish all that was started in the group with `sync_op=False`, and so whatever writes to `tensor`."""
    require_tensor(tensor, "wait", "tensor")
    if group is None or checked(group, "wait").is_member():
        members = resolve(group, "wait")
        members._channel.engine.drain([members._channel, *members._pairs.values()])
