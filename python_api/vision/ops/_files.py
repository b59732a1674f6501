"""Files as tensors."""

import os

import numpy as np

from dygrad._binding.api import api
from dygrad._paths import as_path
from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.interop import from_numpy


@api
def read_file(filename: str | os.PathLike[str], name: str | None = None) -> Tensor:
    """The bytes of a file, as a uint8 vector on the CPU."""
    with open(as_path(filename, "read_file"), "rb") as file:
        return from_numpy(np.frombuffer(file.read(), np.uint8), None, CPU)
