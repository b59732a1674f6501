"""Averaging gradients across ranks: dense ones joined in buckets, and rows one by one."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dygrad._mpi import messages
from dygrad._mpi.channels import Channel, Task
from dygrad._mpi.host import Array, new_flat, view
from dygrad.autograd._engine import SelectedRows, get_gradient, set_gradient
from dygrad.distributed._groups import Group
from dygrad.distributed._rows import all_reduce_rows, local_rows
from dygrad.kernels.core import dtype as dtypes
from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.dtype import DType
from dygrad.kernels.core.errors import PreconditionNotMetError
from dygrad.kernels.core.state import is_grad_enabled
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.copy import cast, concat, full, on_device
from dygrad.kernels.ops.view import as_strided, reshape

# A parameter's state on one rank is one integer: these bits, its gradient's dtype, and its size.
DENSE, ROWS, NEW, TRAINABLE, UNSENT, ON_GPU = 1, 2, 4, 8, 16, 32
_DTYPE_SHIFT, _SIZE_SHIFT = 8, 12
_CODES = {dtype: code << _DTYPE_SHIFT for code, dtype in enumerate(dtypes.ALL)}


def state_of(parameter: Tensor, is_new: bool, group: Group) -> int:
    gradient = get_gradient(parameter)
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

    def spans(self) -> Iterator[tuple[int, int, int]]:
        """Each parameter's index, with where its gradient starts and ends in the bucket."""
        return zip(self.indices, self.offsets, self.offsets[1:])


def in_buckets(indices: Iterable[int], states: GradientStates, limit: int, last_limit: int) -> list[Bucket]:
    """Cut `indices` into runs of one dtype and of up to `limit` bytes, ordered by their last members.

    Nothing is left to overlap with the last bucket, so it has a limit of its own.
    """
    runs: list[tuple[DType, list[int]]] = []
    open_runs: dict[DType, tuple[list[int], int]] = {}
    for index in reversed(list(indices)):
        dtype = states.dtype(index)
        needed = states.size(index) * dtype.itemsize
        run, room = open_runs.get(dtype, ([], 0))
        if not run or needed > room:
            run, room = [], limit if run else last_limit
            runs.append((dtype, run))
        run.append(index)
        open_runs[dtype] = run, room - needed
    return [
        Bucket(dtype, run, [0, *itertools.accumulate(map(states.size, run))]) for dtype, run in reversed(runs)
    ]


def start_bucket(
    channel: Channel, op: str, bucket: Bucket, gradients: Sequence[Tensor | None]
) -> tuple[Task, Tensor]:
    """Starts to average a copy of the gradients, in the flat tensor that it returns. None counts as zeros."""
    flat, values = new_flat(bucket.offsets[-1], bucket.dtype)
    for gradient, start, end in zip(gradients, bucket.offsets, bucket.offsets[1:]):
        if gradient is None:
            values[start:end] = 0
        else:
            values[start:end].reshape(gradient._shape)[...] = view(on_device(gradient, CPU))
    return channel.start(op, messages.all_reduce(channel, values, messages.AVG, values)), flat


def unpack_bucket(bucket: Bucket, flat: Tensor, parameters: Sequence[Tensor], wanted: set[int]) -> None:
    """Set the gradients of the `wanted` parameters to views of `flat`."""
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
    on_gpus = [index for index in dense if states.all[index] & ON_GPU]
    if on_gpus and not channel.run(op, nccl.connect(parameters[on_gpus[0]]._device)):
        on_gpus = []
    on_host = sorted(set(dense) - set(on_gpus))
    for bucket in in_buckets(on_gpus, states, limit, limit):
        parts = []
        for index in bucket.indices:
            parameter = parameters[index]
            gradient = _dense(get_gradient(parameter), bucket.dtype)
            zeros = gradient is None
            gradient = full(parameter._shape, 0, bucket.dtype, parameter._device) if zeros else gradient
            parts.append(reshape(gradient.detach(), (parameter._numel,)))
        unpack_bucket(
            bucket, nccl.all_reduce(concat(*parts, 0), messages.AVG), parameters, set(bucket.indices)
        )
    for bucket in in_buckets(on_host, states, limit, limit):
        gradients = [_dense(get_gradient(parameters[index]), bucket.dtype) for index in bucket.indices]
        task, flat = start_bucket(channel, op, bucket, gradients)
        task.wait()
        unpack_bucket(bucket, flat, parameters, set(bucket.indices))
    for index in indices:
        if states.any[index] & (DENSE | ROWS) == ROWS:
            parameter, dtype = parameters[index], states.dtype(index)
            gradient = get_gradient(parameter)
            own = local_rows(gradient if isinstance(gradient, SelectedRows) else None, dtype)
            steps = all_reduce_rows(channel, own, messages.AVG, parameter._shape, dtype, parameter._device)
            _replace(parameter, channel.run(op, steps))
