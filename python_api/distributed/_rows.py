"""Sums of rows gradients across ranks, at the cost of the rows that were touched."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np

from dygrad.autograd._engine import SelectedRows
from dygrad.distributed import _messages
from dygrad.distributed._host import Array, as_tensor, flat_values, on
from dygrad.distributed._lanes import Lane, Steps
from dygrad.kernels.core.device import CPU, Device
from dygrad.kernels.core.dtype import DType
from dygrad.kernels.ops._normalization import computed_in

Rows = tuple[Array, Array]  # distinct indices, and their values, flat


def local_rows(gradient: SelectedRows | None, dtype: DType) -> Rows:
    """On the host, with each row once. Repeats of half types are summed and sent in float32."""
    wide = computed_in(dtype)
    if gradient is None:
        return np.empty(0, np.int64), np.empty(0, wide.numpy)
    rows = SelectedRows(on(gradient.indices, CPU), on(gradient.values.detach(), CPU), gradient.height)
    rows = (rows if wide is dtype else rows.astype(wide)).merged()
    return flat_values(rows.indices), flat_values(rows.values)


def all_reduce_rows(
    lane: Lane, own: Rows, op: int, shape: Sequence[int], dtype: DType, device: Device
) -> Steps[SelectedRows]:
    """The sum or the average, with each row once and in order."""
    width = prod(shape[1:])
    counts = [int(count[0]) for count in (yield from _messages.all_gather(lane, np.array([own[0].size])))]
    indices = yield from _messages.all_gather(lane, own[0], counts)
    values = yield from _messages.all_gather(lane, own[1], [count * width for count in counts])
    touched, slots = np.unique(np.concatenate(indices), return_inverse=True)
    total, start = np.zeros((touched.size, width), own[1].dtype), 0
    with np.errstate(all="ignore"):
        for count, part in zip(counts, values):
            total[slots[start : start + count]] += part.reshape(count, width)
            start += count
        if op == _messages.AVG:
            total /= lane.size
        total = total.astype(dtype.numpy, copy=False)
    rows = as_tensor(total, (touched.size, *shape[1:]), device)
    return SelectedRows(as_tensor(touched, touched.shape, device), rows, shape[0])
