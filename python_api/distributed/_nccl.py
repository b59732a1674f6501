"""Reduction and broadcast from GPU to GPU, through CuPy's binding of NCCL.

A call goes to the default stream, as all GPU work does, and holds it up until every rank has made it.
So it is made only right after a handshake, since a rank that waits inside NCCL cannot time out or raise.
"""

import socket
import warnings
from importlib import import_module
from typing import Any

from dygrad._mpi import messages
from dygrad._mpi.channels import Channel, Steps
from dygrad._mpi.host import full_precision
from dygrad.kernels.core.device import Device
from dygrad.kernels.core.dtype import FLOATS, int32, int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._normalization import computed_in
from dygrad.kernels.ops.copy import cast, clone

KIND = "gpu"
_OPS = {messages.SUM: "SUM", messages.AVG: "SUM", messages.PROD: "PROD"}  # NCCL's MAX and MIN drop a NaN


class NcclGroup:
    """The NCCL communicator of a group. It is made when all members first bring a tensor on a GPU."""

    def __init__(self, channel: Channel, is_allowed: bool) -> None:
        self._channel, self._is_allowed = channel, is_allowed and channel.size > 1
        self._device: Device | None = None
        self._communicator: Any = None

    def supports(self, device: Device) -> bool:
        return self._is_allowed and device.kind == KIND and self._device in (None, device)

    def can_reduce(self, tensor: Tensor, op: int) -> bool:
        return self.supports(tensor._device) and op in _OPS and tensor.dtype in (*FLOATS, int32, int64)

    def connect(self, device: Device) -> Steps[bool]:
        """Call it if all members support their device. False on all if any lacks NCCL, or two share a GPU."""
        if self._communicator is not None:
            return True
        channel, index, gpu, identifier = self._channel, device.place.get_device_id(), None, None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # CuPy's advice on installing NCCL
            self._library = import_module("cupy.cuda.nccl")
        self._gpu = import_module("cupy.cuda").Device(index)
        if self._library.available:
            gpu = socket.gethostname(), self._gpu.pci_bus_id
            identifier = self._library.get_unique_id() if channel.rank == 0 else None
        gpus, identifiers = zip(*(yield from messages.all_gather_objects(channel, (gpu, identifier))))
        if None in gpus or len(set(gpus)) < channel.size:
            self._is_allowed = False
            return False
        with self._gpu:
            self._communicator = self._library.NcclCommunicator(channel.size, identifiers[0], channel.rank)
        self._device = device
        return True

    def all_reduce(self, tensor: Tensor, op: int) -> Tensor:
        """A new tensor. Half types travel as float32, or every hop would round them."""
        with full_precision():
            wide = computed_in(tensor.dtype)
            total = clone(tensor.detach()) if wide is tensor.dtype else cast(tensor.detach(), wide)
            total = total if total.is_contiguous() else clone(total)
            kind, how = (getattr(self._library, f"NCCL_{name}") for name in (wide.name.upper(), _OPS[op]))
            self._call("allReduce", total, total._numel, kind, how)
            total = total / self._channel.size if op == messages.AVG else total
            return total if wide is tensor.dtype else cast(total, tensor.dtype)

    def broadcast(self, tensor: Tensor, root: int) -> Tensor:
        """A new tensor."""
        copy = clone(tensor.detach())
        self._call("broadcast", copy, copy._numel * copy.dtype.itemsize, self._library.NCCL_UINT8, root)
        return copy

    def _call(self, name: str, tensor: Tensor, count: int, kind: int, argument: int) -> None:
        if count:
            address = import_module("dygrad.kernels.cuda.libraries.card").address(tensor)
            with self._gpu:
                getattr(self._communicator, name)(address, address, count, kind, argument, 0)
