"""Sums of rows gradients across ranks, at the cost of the rows that were touched."""

from collections.abc import Sequence
from math import prod

import numpy as np

from dygrad._mpi import messages
from dygrad._mpi.channels import Channel, Steps
from dygrad._mpi.host import Array, flat_values, full_precision, new_flat
from dygrad.autograd._engine import SelectedRows
from dygrad.kernels.core.device import CPU, Device
from dygrad.kernels.core.dtype import DType, as_dtype
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._normalization import computed_in
from dygrad.kernels.ops.copy import cast, on_device
from dygrad.kernels.ops.view import reshape

Rows = tuple[Array, Array]  # distinct indices, and their values, flat


def local_rows(gradient: SelectedRows | None, dtype: DType) -> Rows:
    """On the host, with each row once. Repeats of half types are summed and sent in float32."""
    wide = computed_in(dtype)
    if gradient is None:
        return np.empty(0, np.int64), np.empty(0, wide.numpy)
    rows = SelectedRows(
        on_device(gradient.indices, CPU), on_device(gradient.values.detach(), CPU), gradient.height
    )
    with full_precision():
        rows = (rows if wide is dtype else rows.astype(wide)).merged()
    return flat_values(rows.indices), flat_values(rows.values)


def all_reduce_rows(
    channel: Channel, own: Rows, op: int, shape: Sequence[int], dtype: DType, device: Device
) -> Steps[SelectedRows]:
    """The sum or the average, with each row once."""
    counts = [int(count[0]) for count in (yield from messages.all_gather(channel, np.array([own[0].size])))]
    indices = yield from _joined(channel, own[0], counts)
    values = yield from _joined(channel, own[1], [count * prod(shape[1:]) for count in counts])
    with full_precision():
        rows = SelectedRows(indices, reshape(values, (sum(counts), *shape[1:])), shape[0]).merged()
        total = rows.values / channel.size if op == messages.AVG else rows.values
        total = total if total.dtype is dtype else cast(total, dtype)
    return SelectedRows(on_device(rows.indices, device), on_device(total, device), shape[0])


def _joined(channel: Channel, own: Array, counts: Sequence[int]) -> Steps[Tensor]:
    """All ranks' arrays, one after another."""
    tensor, array = new_flat(sum(counts), as_dtype(own.dtype))
    parts = np.split(array, np.cumsum(counts[:-1], dtype=np.int64))
    parts[channel.rank][...] = own
    yield from messages.all_gather_into(channel, own, parts)
    return tensor
