"""CuPy's NCCL binding, played by MPI on the memory of the NumPy plug-in, which plays the card."""

import ctypes
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from unittest import mock

import numpy as np

import dygrad.distributed as dist
from tests.devices import numpy_device

# The values of nccl.h.
TYPES = {"UINT8": 1, "INT32": 2, "INT64": 4, "FLOAT32": 7, "FLOAT64": 8}
OPS = {"SUM": 0, "PROD": 1}


def _memory(address, count, datatype):
    dtype = np.dtype(next(name.lower() for name, code in TYPES.items() if code == datatype))
    return np.frombuffer((ctypes.c_char * (count * dtype.itemsize)).from_address(address), dtype)


@contextmanager
def installed(available=True, bus=None):
    """Gives a new group of all ranks, and the list of its calls to NCCL."""
    from mpi4py import MPI

    calls, world = [], MPI.COMM_WORLD

    class NcclCommunicator:
        def __init__(self, ndev, commId, rank):
            assert (ndev, commId, rank) == (world.size, b"from rank 0", world.rank)

        def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
            calls.append(("allReduce", datatype, stream))
            parts = world.allgather(_memory(sendbuf, count, datatype))
            _memory(recvbuf, count, datatype)[:] = (np.sum, np.prod)[op](parts, 0)

        def broadcast(self, sendbuff, recvbuff, count, datatype, root, stream):
            calls.append(("broadcast", datatype, stream))
            _memory(recvbuff, count, datatype)[:] = world.bcast(_memory(sendbuff, count, datatype), root)

    class Device(nullcontext):
        pci_bus_id = bus or f"0000:0{world.rank}:00.0"

    nccl = SimpleNamespace(available=available)
    if available:
        vars(nccl).update({f"NCCL_{name}": code for name, code in (TYPES | OPS).items()})
        nccl.NcclCommunicator, nccl.get_unique_id = NcclCommunicator, lambda: b"from rank %d" % world.rank

    def address(tensor):
        assert tensor.is_contiguous() and isinstance(tensor._storage.buffer, numpy_device.Buffer)
        return tensor._storage.buffer._bytes.ctypes.data + tensor._offset * tensor.dtype.itemsize

    modules = {
        "cupy.cuda": SimpleNamespace(Device=Device),
        "cupy.cuda.nccl": nccl,
        "dygrad.kernels.cuda.libraries.card": SimpleNamespace(address=address),
    }
    with (
        mock.patch.object(dist._nccl, "import_module", modules.get),
        mock.patch.object(dist._nccl, "KIND", "numpy"),
    ):
        yield dist.new_group(), calls
