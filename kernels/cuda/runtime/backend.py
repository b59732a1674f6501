"""One card, as the engine and the launchers see it."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dygrad.kernels.core.device import as_device
from dygrad.kernels.core.dtype import DType, bfloat16, int64
from dygrad.kernels.core.errors import NotFoundError, OutOfRangeError, ResourceExhaustedError
from dygrad.kernels.core.tensor import Tensor, empty
from dygrad.kernels.cuda.catalogue import Kernel
from dygrad.kernels.cuda.libraries.card import Argument, Card, Launch, address
from dygrad.kernels.cuda.runtime.layouts import MAX_THREADS, power_of_two, words

KIND = "gpu"

# Far more than a card runs at once, and within ROCm's limit of 2^32 threads in a grid.
MAX_BLOCKS = 1 << 20


class Backend:
    def __init__(self, index: int) -> None:
        self.card = Card(index)
        self.allocate, self.upload = self.card.allocate, self.card.upload
        self.fence = getattr(self.card, "fence", None)  # see BlockAllocator
        self.description, self.total_memory, self.capability = self.card.properties()
        self._loaded: dict[Kernel, Launch] = {}
        self._fault: Tensor | None = None  # the Fault of indices.cuh
        self._may_have_faulted = False
        self._reporters: list[str] = []
        self._calls = itertools.count(1)

    def download(self, buffer: Any, offset: int, data: np.ndarray[Any, Any]) -> None:
        self.card.download(buffer, offset, data)
        self._raise_fault()

    def synchronize(self) -> None:
        self.card.synchronize()
        self._raise_fault()

    def library_call(
        self, function: str | Callable[..., Any], outputs: Tensor | Sequence[Tensor], *args: Any
    ) -> None:
        """Fill `outputs` from a NumPy name, such as "linalg.solve", or from `function(cupy, *args)`."""
        outputs = [outputs] if isinstance(outputs, Tensor) else outputs
        if any(isinstance(arg, Tensor) and arg.dtype is bfloat16 for arg in (*outputs, *args)):
            raise NotFoundError(
                f"{function} has no kernel for bfloat16 on gpu. Cast the inputs with astype()."
            )
        try:
            self.card.library_call(function, outputs, args)
        except MemoryError:  # the library's own workspace cannot come from the engine's cache
            outputs[0]._device.allocator.empty_cache()
            try:
                self.card.library_call(function, outputs, args)
            except MemoryError as error:
                raise ResourceExhaustedError(f"a library call has no room to work in: {error}") from None

    def launch(self, kernel: Kernel, threads: int, *args: Argument) -> None:
        """Run at least `threads` threads, or as many as a grid holds. Blocks are a power of two."""
        if threads <= 0:
            return
        function = self._loaded.get(kernel)
        if function is None:
            function = self._loaded[kernel] = self.card.load(kernel)
        if threads >= MAX_THREADS:
            function(min(-(-threads // MAX_THREADS), MAX_BLOCKS), MAX_THREADS, args)
        else:
            function(1, max(power_of_two(threads), 32), args)

    def fault_address(self) -> int:
        if self._fault is None:
            fault = empty((4,), int64, as_device(f"{KIND}:{self.card.index}"))
            self.upload(fault._storage.buffer, np.zeros(32, np.uint8))
            self._fault = self._fault if self._fault is not None else fault  # another thread may be first
        return address(self._fault)

    def indices(self, op: str, index: Tensor, size: int, wraps: bool) -> bytes:
        """The Indices of indices.cuh, for all the launches of one call."""
        if op not in self._reporters:
            self._reporters.append(op)
        report = self.fault_address(), self._reporters.index(op) + 1, next(self._calls)
        return words(address(index), index.dtype is int64, size, -size if wraps else 0, *report)

    def launch_checking(self, kernel: Kernel, threads: int, *args: Argument) -> None:
        """Launch a kernel that may meet a bad index."""
        self.launch(kernel, threads, *args)
        self._may_have_faulted = True

    def _raise_fault(self) -> None:
        if not self._may_have_faulted or self._fault is None:
            return
        self._may_have_faulted = False
        buffer, record = self._fault._storage.buffer, np.empty(32, np.uint8)
        self.card.download(buffer, 0, record)
        reporter, index, size, _ = record.view(np.int64).tolist()
        if reporter:
            self.upload(buffer, np.zeros(8, np.uint8))
            raise OutOfRangeError(
                f"{self._reporters[reporter - 1]}: index {index} is out of range for an axis of size {size}. "
                f"This happened earlier: {KIND}:{self.card.index} reports it when it is next waited for, and "
                "has skipped any optimizer steps since. To find the line, run on the CPU."
            )


def backend_of(tensor: Tensor) -> Backend:
    backend: Any = tensor._device.backend
    return backend


def scratch(like: Tensor, dtype: DType, *shape: int) -> Tensor:
    """Uninitialised. It must be referenced until the last kernel that uses it has been launched."""
    return empty(shape, dtype, like._device)
