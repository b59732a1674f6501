"""Brings batches to their device."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from dygrad.kernels.core.device import CPU, Device
from dygrad.kernels.core.tensor import Tensor, empty
from dygrad.kernels.dispatch.interop import from_numpy, host_view
from dygrad.kernels.ops.copy import on_device


def _moved(data: Any, device: Device) -> Tensor:
    return on_device(data, device) if isinstance(data, Tensor) else from_numpy(data, None, device)


def placed(batch: object, device: Device, move: Callable[[Any, Device], Tensor] = _moved) -> Any:
    """Unlike `map_leaves`, this turns tuples into lists and mappings into dicts, as Paddle does."""
    if type(batch) is list:
        return [x if type(x) is Tensor and x._device is device else placed(x, device, move) for x in batch]
    if isinstance(batch, Tensor) or (isinstance(batch, np.ndarray) and batch.dtype.kind not in "OSUMm"):
        return move(batch, device)
    if isinstance(batch, (list, tuple)):
        fields = [placed(field, device, move) for field in batch]
        return type(batch)(*fields) if hasattr(batch, "_fields") else fields
    if isinstance(batch, (dict, Mapping)):
        return {key: placed(field, device, move) for key, field in batch.items()}
    return batch


class UploadsAhead:
    """Keeps `depth` batches on their way to a GPU. An error is raised in the place of its batch."""

    def __init__(self, batches: Iterator[Any], device: Device, depth: int) -> None:
        self._batches, self._device, self._depth = batches, device, depth
        self._started: deque[tuple[Any, list[Any]]] = deque()
        self._error: Exception | None = None

    def next(self) -> Any:
        while self._error is None and len(self._started) <= self._depth:
            try:
                self._start(next(self._batches))
            except Exception as error:
                self._error = StopIteration() if isinstance(error, StopIteration) else error
        if not self._started:
            try:
                raise self._error or StopIteration
            finally:
                self._error = None  # Its traceback holds this object.
        batch, uploads = self._started.popleft()
        for upload in uploads:
            upload.wait()
        return batch

    def _start(self, batch: object) -> None:
        uploads: list[Any] = []

        def start(data: Any, device: Device) -> Tensor:
            if isinstance(data, Tensor):
                if data._device is not CPU or not data.stop_gradient:
                    return on_device(data, device)
                values, dtype = host_view(data), data.dtype
            else:  # Most arrays need no conversion, and so no copy before the one to pinned memory.
                sample = from_numpy(np.empty(0, data.dtype), None, CPU)
                if sample.dtype.numpy != data.dtype:
                    data = host_view(sample := from_numpy(data, None, CPU))
                values, dtype = np.asarray(data), sample.dtype
            out = empty(values.shape, dtype, device)
            if values.size:
                flat = values.ravel().view(np.uint8)
                uploads.append(device.backend.transfers.start_upload(out._storage.buffer, flat, out._storage))
            return out

        self._started.append((placed(batch, self._device, start), uploads))
