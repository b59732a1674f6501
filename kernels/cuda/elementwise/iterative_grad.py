"""Training only. Launches the slope of a gamma draw."""

import struct

from dygrad.kernels.core.dtype import float64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.elementwise.iterative import calling, for_each_element
from dygrad.kernels.cuda.runtime.backend import KIND
from dygrad.kernels.dispatch.op import OPS

_SLOPE = calling("digamma", "elementwise/iterative_grad.cu", "gamma_slope<{}>")


def _gamma_slope(out: Tensor, a: Tensor, logs: Tensor, table: tuple[float, ...]) -> None:
    for_each_element(_SLOPE, out._numel, out, (a, logs), struct.pack(f"{len(table)}d", *table))


OPS["gamma_slope"].register(KIND, [float64], _gamma_slope)
