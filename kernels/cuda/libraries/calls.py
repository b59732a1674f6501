"""What all calls into the driver and the libraries share."""

import ctypes
import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from dygrad.kernels.core import flags
from dygrad.kernels.core.errors import (
    DygradError,
    ExternalError,
    PreconditionNotMetError,
    ResourceExhaustedError,
)

DATA_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 14}  # cudaDataType
COMPUTE_32F, COMPUTE_64F, COMPUTE_32F_FAST_TF32 = 68, 70, 77

Result = TypeVar("Result")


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


def on_card(backend: Any, function: Callable[..., Result], *args: Any) -> Result:
    """Call a library now, with the back end's card current, and once more if it had no memory."""
    results: list[Result] = []
    backend.call(lambda: results.append(function(*args)))
    return results[0]


def compute_type(dtype: str) -> int:
    """What cuBLAS sums a product in."""
    if dtype == "float32" and flags.get("FLAGS_cublas_allow_tf32"):
        return COMPUTE_32F_FAST_TF32
    return COMPUTE_64F if dtype == "float64" else COMPUTE_32F
