"""Reduction and broadcast from card to card, through CuPy's binding of NCCL.

A call goes to the default stream, as all GPU work does, and holds it up until every rank has made it.
So it is made only right after the ranks have met, where none can be left waiting beyond MPI's reach.
"""

from __future__ import annotations

import socket
import warnings
from importlib import import_module
from typing import Any

from dygrad.distributed import _messages
from dygrad.distributed._host import full_precision
from dygrad.distributed._lanes import Lane, Steps
from dygrad.kernels.core.device import Device
from dygrad.kernels.core.dtype import FLOATS, int32, int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._normalization import computed_in
from dygrad.kernels.ops.copy import cast, clone

KIND = "gpu"
_OPS = {_messages.SUM: "SUM", _messages.AVG: "SUM", _messages.PROD: "PROD"}  # NCCL's MAX and MIN drop a NaN


class Cards:
    """The NCCL communicator of a group. It is made when all members first bring a tensor on a GPU."""

    def __init__(self, lane: Lane, is_allowed: bool) -> None:
        self._lane, self._is_allowed = lane, is_allowed and lane.size > 1
        self._device: Device | None = None
        self._communicator: Any = None

    def may_serve(self, device: Device) -> bool:
        return self._is_allowed and device.kind == KIND and self._device in (None, device)

    def may_reduce(self, tensor: Any, op: int) -> bool:
        return self.may_serve(tensor._device) and op in _OPS and tensor.dtype in (*FLOATS, int32, int64)

    def connect(self, device: Device) -> Steps[bool]:
        """For when `may_serve` held on all members. False on all if any lacks NCCL, or two share a card."""
        if self._communicator is not None:
            return True
        lane, index, card, identifier = self._lane, device.place.get_device_id(), None, None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # CuPy's advice on installing NCCL
            self._nccl = import_module("cupy.cuda.nccl")
        self._card = import_module("cupy.cuda").Device(index)
        if self._nccl.available:
            card = socket.gethostname(), self._card.pci_bus_id
            identifier = self._nccl.get_unique_id() if lane.rank == 0 else None
        cards, identifiers = zip(*(yield from _messages.all_gather_objects(lane, (card, identifier))))
        if None in cards or len(set(cards)) < lane.size:
            self._is_allowed = False
            return False
        with self._card:
            self._communicator = self._nccl.NcclCommunicator(lane.size, identifiers[0], lane.rank)
        self._device = device
        return True

    def all_reduce(self, tensor: Tensor, op: int) -> Tensor:
        """A new tensor. Half types travel as float32, or every hop would round them."""
        with full_precision():
            wide = computed_in(tensor.dtype)
            total = clone(tensor.detach()) if wide is tensor.dtype else cast(tensor.detach(), wide)
            total = total if total.is_contiguous() else clone(total)
            kind, how = (getattr(self._nccl, f"NCCL_{name}") for name in (wide.name.upper(), _OPS[op]))
            self._call("allReduce", total, total._numel, kind, how)
            total = total / self._lane.size if op == _messages.AVG else total
            return total if wide is tensor.dtype else cast(total, tensor.dtype)

    def broadcast(self, tensor: Tensor, root: int) -> Tensor:
        """A new tensor."""
        copy = clone(tensor.detach())
        self._call("broadcast", copy, copy._numel * copy.dtype.itemsize, self._nccl.NCCL_UINT8, root)
        return copy

    def _call(self, name: str, tensor: Tensor, count: int, kind: int, argument: int) -> None:
        if count:
            address = import_module("dygrad.kernels.cuda.libraries.card").address(tensor)
            with self._card:
                getattr(self._communicator, name)(address, address, count, kind, argument, 0)
