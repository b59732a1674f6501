"""What all calls into the driver and the libraries share."""

import ctypes
import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from dygrad.kernels.core.errors import (
    DygradError,
    ExternalError,
    PreconditionNotMetError,
    ResourceExhaustedError,
)


class Native(NamedTuple):
    """A C function of integers and pointers. It returns 0, or a status that `error` makes an exception."""

    address: int
    error: Callable[[int], BaseException]
    keeps: object = None


def native(function: Any, error: Callable[[int], BaseException], keeps: object = None) -> Native:
    """For a function of ctypes."""
    return Native(ctypes.cast(function, ctypes.c_void_p).value or 0, error, (function, keeps))


Function = Native | Callable[..., object]

_PROCESS = os.getpid()


def refuse_forked() -> None:
    if os.getpid() != _PROCESS:
        raise PreconditionNotMetError(
            "the GPU cannot be used here: this process was forked after its parent had opened the GPU, as a "
            "DataLoader's workers are. Keep a dataset's tensors on the CPU (Tensor.cpu()), and move each "
            "batch in the main process. Start other processes with the 'spawn' method."
        )


def card_error(text: str) -> DygradError:
    """The typed error for what the driver or a library said."""
    # cuBLAS says that it is not initialized when it has no memory to start in.
    if re.search("OUT_OF_MEMORY|MemoryAllocation|ALLOC_FAILED|CUBLAS_STATUS_NOT_INITIALIZED", text):
        return ResourceExhaustedError(f"the GPU has no memory left for its driver or a library: {text}")
    if re.search("illegal|misaligned|launch.?fail", text, re.IGNORECASE):
        return ExternalError(
            f"a GPU kernel failed, perhaps an earlier one: {text}. This process cannot use the GPU again. "
            "To find the op, run with CUDA_LAUNCH_BLOCKING=1."
        )
    return ExternalError(f"the GPU's driver or a library failed: {text}")
