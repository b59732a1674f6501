"""The one matrix product, which also serves linear, addmm and baddbmm."""

from dygrad.kernels.core.declare import declare
from dygrad.kernels.core.dtype import FLOATS, int32, int64
from dygrad.kernels.core.general import Matmul

matmul = declare(Matmul("matmul", (int32, int64, *FLOATS)))
