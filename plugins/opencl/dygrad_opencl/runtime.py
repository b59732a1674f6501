"""The queue, the programs, and the record of an index that was out of range."""

from __future__ import annotations

import os
import struct
import threading
from importlib.resources import files
from typing import Any

import numpy as np
import pyopencl as cl

from dygrad.errors import OutOfRangeError, UnavailableError

# A name's position is its constant in the OpenCL sources, as in FLOAT32 and OP_ADD.
DTYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64")
MAP_OPS = (
    *("add", "subtract", "multiply", "divide", "floor_divide", "pow", "where", "bitwise_and", "bitwise_xor"),
    *("equal", "less_than", "floor", "sqrt", "exp", "log", "sin", "cos", "erfc"),
    # The rest are not required. Each replaces a composite of several launches.
    *("negative", "abs", "maximum", "minimum", "tanh", "bitwise_or"),
    *("not_equal", "less_equal", "greater_than", "greater_equal"),
)
INDEX_OPS = ("take", "index_add", "index_put")

# PoCL compiles a kernel again for each size of work group.
_GROUP = 64
_MAX_GROUPS = 1000
_STATUS_WORDS = 5
_OUT_OF_MEMORY = (
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.OUT_OF_RESOURCES,
    cl.status_code.OUT_OF_HOST_MEMORY,
)


def number(value: int) -> bytes:
    """A `long` argument."""
    return struct.pack("q", value)


class Runtime:
    def __init__(self, device: cl.Device) -> None:
        self.device = device
        self.has_float64 = "cl_khr_fp64" in device.extensions
        self._context = cl.Context([device])
        self._queue = cl.CommandQueue(self._context)
        self._process = os.getpid()
        self._group = min(_GROUP, device.max_work_group_size)
        self._programs: dict[str | None, cl.Program] = {}
        self._kernels: dict[tuple[str | None, str], cl.Kernel] = {}
        self._lock = threading.RLock()
        # Its words are named in common.cl.
        self.status = self.allocate(8 * _STATUS_WORDS)
        cl.enqueue_copy(self.queue, self.status, np.zeros(_STATUS_WORDS, np.int64))
        self._checks = self._checks_seen = 0

    @property
    def queue(self) -> cl.CommandQueue:
        if os.getpid() != self._process:
            raise UnavailableError(
                "an OpenCL device cannot be used after a fork. Keep the child's tensors on the CPU, or start "
                "it with the 'spawn' method."
            )
        return self._queue

    def allocate(self, nbytes: int) -> cl.Buffer:
        if nbytes > self.device.max_mem_alloc_size:
            raise MemoryError
        try:
            # Drivers put off allocating until the first use, which is too late to empty the cache and retry.
            # PoCL does so even after a migration, and then aborts. So a CPU's buffers ask for host memory.
            flags = cl.mem_flags.READ_WRITE
            if self.device.type & cl.device_type.CPU:
                flags |= cl.mem_flags.ALLOC_HOST_PTR
            buffer = cl.Buffer(self.queue.context, flags, max(nbytes, 1))
            cl.enqueue_migrate_mem_objects(self.queue, [buffer], cl.mem_migration_flags.CONTENT_UNDEFINED)
        except cl.Error as error:
            if error.code in _OUT_OF_MEMORY:
                self.queue.finish()  # Queued work keeps dropped buffers alive.
                raise MemoryError from error
            raise
        return buffer

    def launch(self, compute_type: str | None, name: str, count: int, *args: Any) -> None:
        """Run `count` items of a kernel of compute.cl for that type, or of move.cl for None."""
        if count == 0:
            return
        queue, size = self.queue, min(-(-count // self._group), _MAX_GROUPS) * self._group
        args = number(count), *args
        with self._lock:
            kernel = self._kernels.get((compute_type, name))
            if kernel is None:
                kernel = self._kernels[compute_type, name] = cl.Kernel(self._program(compute_type), name)
                # Told which arguments are bytes, pyopencl sets them all in one call, ten times as fast.
                kernel.set_arg_types([np.void if isinstance(arg, bytes) else None for arg in args])
            kernel(queue, (size,), (self._group,), *args)

    def _program(self, compute_type: str | None) -> cl.Program:
        if compute_type not in self._programs:
            names = ("common.cl", "compute.cl" if compute_type else "move.cl")
            lines = [
                f"enum {{ {', '.join(name.upper() for name in DTYPES)} }};",
                f"enum {{ {', '.join('OP_' + name.upper() for name in MAP_OPS)} }};",
                *[(files(__package__) / name).read_text("utf-8") for name in names],
            ]
            options = [f"-DHAS_FLOAT64={self.has_float64:d}"]
            if compute_type:
                options += [f"-DT={compute_type}", f"-DIS_FLOAT={compute_type != 'long':d}"]
            if self.device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
                options.append("-cl-fp32-correctly-rounded-divide-sqrt")
            self._programs[compute_type] = cl.Program(self._context, "\n".join(lines)).build(["-w", *options])
        return self._programs[compute_type]

    def checked_launch(self, check: tuple[Any, ...], work: tuple[Any, ...]) -> None:
        """Launch an index check, and then work that does nothing if that check failed."""
        with self._lock:
            self._checks += 1
            self.launch(None, "check_index", *check, self.status, number(self._checks))
            self.launch(*work, self.status, number(self._checks))

    def raise_index_error(self) -> None:
        """Report, once, the first bad index since the last report."""
        with self._lock:
            if self._checks == self._checks_seen:
                return
            status = np.empty(_STATUS_WORDS, np.int64)
            cl.enqueue_copy(self.queue, status, self.status)
            self._checks_seen = self._checks
            failed, op, index, size, _ = status.tolist()
            if failed:
                cl.enqueue_copy(self.queue, self.status, np.zeros(_STATUS_WORDS, np.int64))
                raise OutOfRangeError(
                    f"{INDEX_OPS[op]}: index {index} is out of range for an axis of size {size}. An "
                    "OpenCL device reports this when a value is next read, so the call may be earlier."
                )
