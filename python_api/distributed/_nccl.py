"""Reduction and broadcast from GPU to GPU, through CuPy's binding of NCCL.

A call holds up its stream until every rank has made it, and a rank that waits there cannot time out or raise.
So the default stream takes a call, or waits for one, only after a handshake.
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
from dygrad.kernels.core.errors import ExternalError, HostFallbackWarning
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._normalization import computed_in
from dygrad.kernels.ops.copy import cast, clone

KIND = "gpu"
_OPS = {messages.SUM: "SUM", messages.AVG: "SUM", messages.PROD: "PROD"}  # NCCL's MAX and MIN drop a NaN
_CUDA_ERROR = 1  # ncclUnhandledCudaError, which is also how NCCL says that the card is full


class NcclGroup:
    """The NCCL communicator of a channel. It is made when all members first bring a tensor on a GPU."""

    def __init__(self, channel: Channel, is_allowed: bool) -> None:
        self._channel, self.is_wanted = channel, is_allowed and channel.size > 1
        self.obstacle = ""  # why it could not be made
        self.device: Any = None
        self._communicator: Any = None
        self._stream = 0
        self._warned: set[str] = set()

    def supports(self, device: Device) -> bool:
        return self.is_wanted and not self.obstacle and device.kind == KIND and self.device in (None, device)

    def can_reduce(self, tensor: Tensor, op: int) -> bool:
        return self.supports(tensor._device) and op in _OPS and tensor.dtype in (*FLOATS, int32, int64)

    def warn_of_host(self, device: Device, what: str, reason: str) -> None:
        """Once for each reason, unless the user has chosen MPI."""
        reason = self.obstacle or reason
        if self.is_wanted and device.kind == KIND and reason not in self._warned:
            self._warned.add(reason)
            warnings.warn(
                f"{what} on {device.name} go through the host, which is slow: {reason}. "
                "To choose that without this warning, set PADDLE_DISTRI_BACKEND=mpi.",
                HostFallbackWarning,
                stacklevel=2,
            )

    def connect(self, device: Device) -> Steps[bool]:
        """Call it if all members support their device. False on all if any lacks NCCL, or two share a GPU."""
        if self._communicator is not None:
            return True
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # CuPy's advice on installing NCCL
            self._library = import_module("cupy.cuda.nccl")
        self._gpu = import_module("cupy.cuda").Device(device.place.get_device_id())
        gpu = (socket.gethostname(), self._gpu.pci_bus_id) if self._library.available else None
        gpus = yield from messages.all_gather_objects(self._channel, gpu)
        if None in gpus:
            self.obstacle = "a rank lacks NCCL, which dygrad[cuda12] and dygrad[cuda13] install"
        elif len(set(gpus)) < len(gpus):
            self.obstacle = "NCCL needs a GPU of its own for each rank"
        elif (yield from self._start(device)) and (failure := (yield from self._start(device))):
            raise ExternalError(f"NCCL cannot start: {failure}. Run with NCCL_DEBUG=WARN to see why.")
        if self.obstacle:
            self.warn_of_host(device, "Tensors", "")
        return not self.obstacle

    def _start(self, device: Device) -> Steps[str]:
        """What went wrong on any rank, if anything."""
        channel, communicator, failure = self._channel, None, ""
        # Beforehand, since the others may wait inside NCCL for a rank that has run out of memory.
        device.backend.recover(MemoryError())
        identifier = self._library.get_unique_id() if channel.rank == 0 else None
        identifier = (yield from messages.all_gather_objects(channel, identifier))[0]
        try:
            with self._gpu:
                communicator = self._library.NcclCommunicator(channel.size, identifier, channel.rank)
        except self._library.NcclError as error:
            failure = str(error)
        failure = max((yield from messages.all_gather_objects(channel, failure)))
        if not failure:
            self._communicator, self.device = communicator, device
        return failure

    def all_reduce(self, tensor: Tensor, op: int) -> Tensor:
        """A new tensor. Half types travel as float32, or every hop would round them."""
        with full_precision():
            wide = computed_in(tensor.dtype)
            total = clone(tensor.detach()) if wide is tensor.dtype else cast(tensor.detach(), wide)
            total = total.contiguous()
            self._reduce(total, total.data_ptr(), op, 0)
            total = total / self._channel.size if op == messages.AVG else total
            return total if wide is tensor.dtype else cast(total, tensor.dtype)

    def start_sum(self, flat: Tensor) -> Any:
        """Sum in place, on a stream of its own. Kernels may use `flat` after the result's `wait()`."""
        transfers, address = self.device.backend.transfers, flat.data_ptr()
        self._stream = stream = self._stream or transfers.streams.create()
        return transfers.start(stream, lambda: self._reduce(flat, address, messages.SUM, stream), flat)

    def broadcast(self, tensor: Tensor, root: int) -> Tensor:
        """A new tensor."""
        copy = clone(tensor.detach()).contiguous()
        nbytes = copy._numel * copy.dtype.itemsize
        self._call("broadcast", copy.data_ptr(), nbytes, self._library.NCCL_UINT8, root, 0)
        return copy

    def _reduce(self, tensor: Tensor, address: int, op: int, stream: int) -> None:
        kind, how = (getattr(self._library, f"NCCL_{name}") for name in (tensor.dtype.name.upper(), _OPS[op]))
        self._call("allReduce", address, tensor._numel, kind, how, stream)

    def _call(self, name: str, address: int, count: int, kind: int, argument: int, stream: int) -> None:
        """NCCL allocates its buffers when they are first needed."""
        for is_last in (False, True) if count else ():
            try:
                with self._gpu:
                    getattr(self._communicator, name)(address, address, count, kind, argument, stream)
                return
            except self._library.NcclError as error:
                if is_last or error.status != _CUDA_ERROR:
                    raise ExternalError(
                        f"NCCL's {name} failed: {error}. Run with NCCL_DEBUG=WARN to see why."
                    ) from None
            self.device.backend.recover(MemoryError())
