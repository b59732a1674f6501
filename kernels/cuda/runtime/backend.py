"""One card, as the engine and the launchers see it."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from dygrad.kernels.core.device import Device, as_device
from dygrad.kernels.core.dtype import DType, bfloat16, int64
from dygrad.kernels.core.errors import NotFoundError, OutOfRangeError, ResourceExhaustedError
from dygrad.kernels.core.tensor import Tensor, empty
from dygrad.kernels.cuda.catalogue import Kernel
from dygrad.kernels.cuda.libraries.calls import DATA_TYPES, Function, compute_type, refuse_forked
from dygrad.kernels.cuda.libraries.card import Argument, Card, Loaded, address
from dygrad.kernels.cuda.libraries.streams import Streams
from dygrad.kernels.cuda.runtime.allocators import new_allocator
from dygrad.kernels.cuda.runtime.layouts import MAX_THREADS, power_of_two, words
from dygrad.kernels.cuda.runtime.program import Program
from dygrad.kernels.cuda.runtime.replay import fresh_number
from dygrad.kernels.cuda.runtime.transfers import Transfers
from dygrad.kernels.dispatch.fusion.scheduler import hand_over
from dygrad.kernels.ops.view import subscript

KIND = "gpu"

# Far more than a card runs at once, and within ROCm's limit of 2^32 threads in a grid.
MAX_BLOCKS = 1 << 20

_BUFFER_POINTER, _BUFFER_SIZE = 1, 2  # CU_LAUNCH_PARAM_*
_GEMM_DEFAULT = -1

Result = TypeVar("Result")
Reporter = str | tuple[str, type[Exception]]  # an op that takes indices, or a check's message and error


class Backend:
    """In a dry run, launchers get a Recorder in its place. `actual` is the real one in both."""

    def __init__(self, index: int) -> None:
        self.card, self.actual = Card(index), self
        self.transfers = Transfers(Streams(index), self.card.upload)
        self.allocate, self.upload = self.card.allocate, self.transfers.upload
        self.new_allocator = partial(new_allocator, card=self.card)
        self.description, self.total_memory, self.capability = self.card.properties()
        self._loaded: dict[Kernel, Loaded] = {}
        self._fault: Tensor | None = None  # the Fault of indices.cuh
        self._may_have_faulted = False
        self._reporters: list[Reporter] = []

    @cached_property
    def device(self) -> Device:
        return as_device(f"{KIND}:{self.card.index}")

    def needs_python(self) -> None:
        """A launcher says that what it does next cannot be replayed."""

    def with_room(self, function: Callable[..., Result], *args: Any) -> Result:
        """Call the driver or a library, whose own memory cannot come from the engine's cache."""
        try:
            return function(*args)
        except MemoryError as error:
            self.recover(error)
        try:
            return function(*args)
        except ResourceExhaustedError:
            raise
        except MemoryError as error:
            raise ResourceExhaustedError(f"a library call has no room to work in: {error}") from None

    def recover(self, error: BaseException) -> None:
        """Make room for a second try, or raise an error that room would not mend."""
        if not isinstance(error, MemoryError):
            raise error
        self.actual.device.allocator.empty_cache()
        self.actual.card.empty_pool()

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
        self.with_room(self.card.library_call, function, outputs, args)

    def launch(self, kernel: Kernel, threads: int, *args: Argument) -> None:
        """Run at least `threads` threads, or as many as a grid holds. Blocks are a power of two."""
        if threads <= 0:
            return
        card, loaded = self.actual.card, self._loaded.get(kernel)
        if loaded is None:
            loaded = self._loaded.setdefault(kernel, self.with_room(card.load, kernel))
        blocks = min(-(-threads // MAX_THREADS), MAX_BLOCKS)
        size = MAX_THREADS if threads >= MAX_THREADS else max(power_of_two(threads), 32)
        packed = loaded.pack(args)
        extra = _BUFFER_POINTER, packed, _BUFFER_SIZE, (len(packed),), card.end_of_extra
        # No shared memory beyond the static, the default stream, and no array of single arguments.
        self._issue(card.launch_kernel, (loaded.handle, blocks, 1, 1, size, 1, 1, 0, 0, 0, extra))

    def hand_over(self, out: Tensor, source: Tensor) -> None:
        """A launcher's last act for `out`, whose values lie as in `source`. See "Note: reordered tensors"."""
        hand_over(out, source)

    def call(self, function: Function, *args: int | bytes) -> None:
        """Call a library with this card current. Bytes are passed by a pointer to a copy."""
        self._issue(function, args)

    def _issue(self, function: Function, args: Sequence[Any]) -> None:
        refuse_forked()
        program = Program()
        program.add(*self.card.selection)
        program.add(function, args)
        program.plan().run(self.device)

    def gemm(
        self,
        dtype: str,
        sizes: tuple[int, int, int, int],
        alpha: float,
        a: tuple[int, bool, int, int],
        b: tuple[int, bool, int, int],
        beta: float,
        c: int,
    ) -> None:
        """c = alpha * a @ b + beta * c in column-major order, summed in float32 or float64.

        `sizes` is (batches, m, n, k). An operand is (address, transposed, leading dimension, batch stride).
        """
        function, handle = self.with_room(self.actual.card.blas)
        batches, m, n, k = sizes
        kind, is_double = DATA_TYPES[dtype], dtype == "float64"
        with np.errstate(over="ignore"):
            factors = np.array([alpha, beta], np.float64 if is_double else np.float32)
        self.call(
            *(function, handle, a[1], b[1], m, n, k, factors[:1].tobytes()),
            *(a[0], kind, a[2], a[3]),
            *(b[0], kind, b[2], b[3]),
            factors[1:].tobytes(),
            *(c, kind, m, m * n),
            *(batches, compute_type(dtype), _GEMM_DEFAULT),
        )

    def fault_address(self) -> int:
        if self._fault is None:
            fault = empty((4,), int64, self.device)
            self.upload(fault._storage.buffer, np.zeros(32, np.uint8))
            self._fault = self._fault if self._fault is not None else fault  # another thread may be first
        return address(self._fault)

    def reporter(self, source: Reporter) -> int:
        """The number by which a Fault names it."""
        if source not in self._reporters:
            self._reporters.append(source)
        return self._reporters.index(source) + 1

    def has_faulted(self) -> Tensor | None:
        """Whether an error waits to be reported, as a 0-d tensor. None if there can be none."""
        return subscript(self._fault, (0,)) != 0 if self._may_have_faulted else None

    def indices(self, op: str, index: Tensor, size: int, wraps: bool) -> bytes:
        """The Indices of indices.cuh, for all the launches of one call."""
        report = self.fault_address(), self.reporter(op), self._call_number()
        return words(address(index), index.dtype is int64, size, -size if wraps else 0, *report)

    def launch_checking(self, kernel: Kernel, threads: int, *args: Argument) -> None:
        """Launch a kernel that may meet a bad index."""
        self.launch(kernel, threads, *args)
        self._expect_fault()

    def _call_number(self) -> int:
        return fresh_number()

    def _expect_fault(self) -> None:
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
            source = self._reporters[reporter - 1]
            if isinstance(source, str):
                source = (
                    f"{source}: index {index} is out of range for an axis of size {size}.",
                    OutOfRangeError,
                )
            raise source[1](
                f"{source[0]} This happened earlier: {KIND}:{self.card.index} reports it when it is next "
                "waited for, and has skipped any optimizer steps since. To find the line, run on the CPU."
            )


def not_replayed(launcher: Callable[..., None]) -> Callable[..., None]:
    """For one that computes numbers which differ at each call, and hands them to a Launcher by value."""
    vars(launcher)["is_replayed"] = False
    return launcher


def backend_of(tensor: Tensor) -> Backend:
    backend: Any = tensor._device.backend
    return backend


def scratch(like: Tensor, dtype: DType, *shape: int) -> Tensor:
    """Uninitialised. It must be referenced until the last kernel that uses it has been launched."""
    return empty(shape, dtype, like._device)
