"""Averaging gradients across ranks: dense ones joined in buckets, and rows one by one."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dygrad._mpi import messages
from dygrad._mpi.channels import Channel
from dygrad._mpi.host import Array, full_precision, new_flat, view
from dygrad.autograd._engine import SelectedRows, get_gradient, is_cleared, set_gradient
from dygrad.distributed._groups import Group
from dygrad.distributed._nccl import NcclGroup
from dygrad.distributed._rows import all_reduce_rows, local_rows
from dygrad.kernels.core import dtype as dtypes
from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.dtype import DType
from dygrad.kernels.core.errors import PreconditionNotMetError
from dygrad.kernels.core.state import is_grad_enabled
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._normalization import computed_in
from dygrad.kernels.ops.copy import cast, concat, full, on_device
from dygrad.kernels.ops.view import as_strided, reshape

# A parameter's state on one rank is one integer: these bits, its gradient's dtype, and its size.
DENSE, ROWS, NEW, TRAINABLE, UNSENT, ON_GPU = 1, 2, 4, 8, 16, 32
_DTYPE_SHIFT, _SIZE_SHIFT = 8, 12
_CODES = {dtype: code << _DTYPE_SHIFT for code, dtype in enumerate(dtypes.ALL)}


def state_of(parameter: Tensor, is_new: bool, group: Group) -> int:
    gradient = None if is_cleared(parameter) else get_gradient(parameter)
    state = parameter._numel << _SIZE_SHIFT | NEW * is_new | TRAINABLE * (not parameter.stop_gradient)
    if parameter._device is not CPU and group._nccl.can_reduce(parameter, messages.AVG):
        state |= ON_GPU
    # The zeros that clear_grad() leaves must not make the rows of other ranks dense.
    if gradient is None or (not is_new and isinstance(gradient, Tensor) and not gradient.detach().any()):
        return state
    return state | _CODES[gradient.dtype] | (DENSE if isinstance(gradient, Tensor) else ROWS)


class GradientStates:
    """Every rank's state of every parameter. Decisions made from these are the same on all ranks."""

    def __init__(self, parts: Sequence[Array], names: Sequence[str], op: str) -> None:
        self.by_rank = states = np.stack(parts)
        self.any: list[int] = np.bitwise_or.reduce(states).tolist()
        self.all: list[int] = np.bitwise_and.reduce(states).tolist()
        sizes, codes = states >> _SIZE_SHIFT, states >> _DTYPE_SHIFT & 15
        differs = (sizes != sizes[0]) | ((codes != codes.max(0)) & (states & (DENSE | ROWS) > 0))
        if differs.any():
            name = names[int(differs.any(0).argmax())]
            raise PreconditionNotMetError(f"{op}: the gradient of {name} differs in size or dtype by rank.")

    def dtype(self, index: int) -> DType:
        return dtypes.ALL[self.any[index] >> _DTYPE_SHIFT & 15]

    def size(self, index: int) -> int:
        return self.any[index] >> _SIZE_SHIFT


class Bucket(NamedTuple):
    dtype: DType
    indices: list[int]
    offsets: list[int]  # one more than the indices
    on_gpus: bool

    def spans(self) -> Iterator[tuple[int, int, int]]:
        """Each parameter's index, with where its gradient starts and ends in the bucket."""
        return zip(self.indices, self.offsets, self.offsets[1:])


def in_buckets(
    indices: Iterable[int], states: GradientStates, limit: int, last_limit: int, has_nccl: bool
) -> list[Bucket]:
    """Cut `indices` into runs of one dtype and of up to `limit` bytes, ordered by their last members.

    Nothing is left to overlap with the last bucket, so it has a limit of its own.
    """
    runs: list[tuple[tuple[DType, bool], list[int]]] = []
    open_runs: dict[tuple[DType, bool], tuple[list[int], int]] = {}
    for index in reversed(list(indices)):
        kind = states.dtype(index), has_nccl and bool(states.all[index] & ON_GPU)
        needed = states.size(index) * kind[0].itemsize
        run, room = open_runs.get(kind, ([], 0))
        if not run or needed > room:
            run, room = [], limit if run else last_limit
            runs.append((kind, run))
        run.append(index)
        open_runs[kind] = run, room - needed
    return [
        Bucket(dtype, run, [0, *itertools.accumulate(map(states.size, run))], on_gpus)
        for (dtype, on_gpus), run in reversed(runs)
    ]


def connect(
    nccl: NcclGroup, channel: Channel, op: str, parameters: Sequence[Tensor], states: GradientStates
) -> bool:
    """Whether NCCL serves the parameters that all ranks have on GPUs."""
    first = next((parameter for parameter, state in zip(parameters, states.all) if state & ON_GPU), None)
    return first is not None and channel.run(op, nccl.connect(first._device))


Started = tuple[Any, Tensor]  # what to wait for, and the flat tensor that then holds the result


def start_bucket(
    channel: Channel, nccl: NcclGroup, op: str, bucket: Bucket, gradients: Sequence[Tensor | None]
) -> Started:
    """Starts to average a copy of the gradients. None counts as zeros."""
    spans = zip(gradients, bucket.offsets, bucket.offsets[1:])
    if bucket.on_gpus:
        parts = [
            full((end - start,), 0, bucket.dtype, nccl.device)
            if gradient is None
            else reshape(on_device(gradient.detach(), nccl.device), (end - start,))
            for gradient, start, end in spans
        ]
        with full_precision():
            flat = _dense(concat(*parts, 0), computed_in(bucket.dtype))
        return nccl.start_sum(flat), flat
    flat, values = new_flat(bucket.offsets[-1], bucket.dtype)
    for gradient, start, end in spans:
        if gradient is None:
            values[start:end] = 0
        else:
            values[start:end].reshape(gradient._shape)[...] = view(on_device(gradient, CPU))
    return channel.start(op, messages.all_reduce(channel, values, messages.AVG, values)), flat


def finish_bucket(
    bucket: Bucket, started: Started, ranks: int, parameters: Sequence[Tensor], wanted: set[int]
) -> None:
    """Set the gradients of the `wanted` parameters to views of the average."""
    task, flat = started
    task.wait()
    if bucket.on_gpus:
        with full_precision():
            flat = _dense(flat / ranks, bucket.dtype)
    for index, start, end in bucket.spans():
        if index in wanted:
            parameter = parameters[index]
            flat = on_device(flat, parameter._device)
            part = as_strided(flat, (end - start,), (1,), start)
            _replace(parameter, reshape(part, parameter._shape).detach())


def _replace(parameter: Tensor, average: Tensor | SelectedRows) -> None:
    if is_grad_enabled() and (local := get_gradient(parameter)) is not None and not local.stop_gradient:
        # Under create_graph: the average's values, and this rank's history. Averaging the gradients that
        # flow into that history then gives the derivative of the average.
        local = _dense(local, average.dtype)
        average = _dense(average, average.dtype) + (local - local.detach())
    set_gradient(parameter, average)


def _dense(gradient: Tensor | SelectedRows | None, dtype: DType) -> Any:
    gradient = gradient.to_dense() if isinstance(gradient, SelectedRows) else gradient
    return gradient if gradient is None or gradient.dtype is dtype else cast(gradient, dtype)


def average(
    group: Group,
    op: str,
    parameters: Sequence[Tensor],
    indices: Sequence[int],
    states: GradientStates,
    limit: int,
) -> None:
    """Average these gradients now. Call it right after the handshake that gathered `states`."""
    channel, nccl = group._channel, group._nccl
    dense = [index for index in indices if states.any[index] & DENSE]
    has_nccl = connect(nccl, channel, op, parameters, states)
    for bucket in in_buckets(dense, states, limit, limit, has_nccl):
        for index in () if bucket.on_gpus else bucket.indices:
            reason = "NCCL takes real gradients, on one GPU in every rank"
            nccl.warn_of_host(parameters[index]._device, "Gradients", reason)
        gradients = [_dense(get_gradient(parameters[index]), bucket.dtype) for index in bucket.indices]
        started = start_bucket(channel, nccl, op, bucket, gradients)
        finish_bucket(bucket, started, channel.size, parameters, set(bucket.indices))
    for index in indices:
        if states.any[index] & (DENSE | ROWS) == ROWS:
            parameter, dtype = parameters[index], states.dtype(index)
            nccl.warn_of_host(parameter._device, "Gradients", "an embedding with sparse=True gives rows")
            gradient = get_gradient(parameter)
            own = local_rows(gradient if isinstance(gradient, SelectedRows) else None, dtype)
            steps = all_reduce_rows(channel, own, messages.AVG, parameter._shape, dtype, parameter._device)
            _replace(parameter, channel.run(op, steps))
