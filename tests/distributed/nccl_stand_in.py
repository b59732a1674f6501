"""CuPy's NCCL binding, played by MPI on the memory of the NumPy plug-in, which plays the card."""

import ctypes
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from unittest import mock

import numpy as np

import dygrad.distributed as dist
from dygrad.kernels.core.device import as_device
from dygrad.kernels.cuda.runtime.transfers import Transfers
from tests.cuda.emulator.streams import Streams
from tests.devices import numpy_device

# The values of nccl.h.
TYPES = {"UINT8": 1, "INT32": 2, "INT64": 4, "FLOAT32": 7, "FLOAT64": 8}
OPS = {"SUM": 0, "PROD": 1}


def _memory(address, count, datatype):
    dtype = np.dtype(next(name.lower() for name, code in TYPES.items() if code == datatype))
    return np.frombuffer((ctypes.c_char * (count * dtype.itemsize)).from_address(address), dtype)


class NcclError(RuntimeError):
    def __init__(self, status):
        self.status = status


@contextmanager
def installed(available=True, bus=None, failures=(), of_world=False):
    """Gives a group of all ranks, and the list of its calls to NCCL.

    `failures` names calls that run out of memory, once for each time that they are named. A sum on another
    stream is NaN until the default stream waits for it.
    """
    from mpi4py import MPI

    calls, world, failures = [], MPI.COMM_WORLD, list(failures)
    backend, streams = as_device("numpy").backend, Streams(0)
    streams.time = backend.plugin.calls.total

    def may_fail(name):
        if name in failures:
            failures.remove(name)
            raise NcclError(1)

    class NcclCommunicator:
        def __init__(self, ndev, commId, rank):
            assert (ndev, commId, rank) == (world.size, b"from rank 0", world.rank)
            self.ranks = world.Dup()
            may_fail("init")

        def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
            may_fail("allReduce")
            calls.append(("allReduce", datatype, stream))
            own, out = _memory(sendbuf, count, datatype).copy(), _memory(recvbuf, count, datatype)
            parts = np.empty((world.size, count), own.dtype)
            request = self.ranks.Iallgather(own, parts)
            out.view(np.uint8)[:] = 0xFF

            def finish():
                request.Wait()
                assert (out.view(np.uint8) == 0xFF).all(), "the memory was reused during the sum"
                out[:] = (np.sum, np.prod)[op](parts, 0)

            streams.enqueue(stream, finish)

        def broadcast(self, sendbuff, recvbuff, count, datatype, root, stream):
            calls.append(("broadcast", datatype, stream))
            _memory(recvbuff, count, datatype)[:] = self.ranks.bcast(_memory(sendbuff, count, datatype), root)

    class Device(nullcontext):
        pci_bus_id = bus or f"0000:0{world.rank}:00.0"

    nccl = SimpleNamespace(available=available)
    if available:
        vars(nccl).update({f"NCCL_{name}": code for name, code in (TYPES | OPS).items()})
        nccl.NcclError = NcclError
        nccl.NcclCommunicator, nccl.get_unique_id = NcclCommunicator, lambda: b"from rank %d" % world.rank

    modules = {"cupy.cuda": SimpleNamespace(Device=Device), "cupy.cuda.nccl": nccl}
    added = {"transfers": Transfers(streams, None), "recover": lambda error: calls.append(("recover",))}
    group = dist.init_parallel_env() if of_world else dist.new_group()
    fresh = dist._nccl.NcclGroup(group._channel, True)
    with (
        mock.patch.object(dist._nccl, "import_module", modules.get),
        mock.patch.object(dist._nccl, "KIND", "numpy"),
        mock.patch.object(numpy_device.Buffer, "ptr", property(lambda x: x._bytes.ctypes.data), create=True),
        mock.patch.dict(vars(backend), added),
        mock.patch.object(group, "_nccl", fresh),
        mock.patch.object(group._channel, "nccl", fresh),
    ):
        yield group, calls
