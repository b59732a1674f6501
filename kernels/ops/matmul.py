"""The one matrix product, which also serves linear, addmm and baddbmm."""

from dygrad.kernels.core.dtype import FLOATS, int32, int64
from dygrad.kernels.dispatch.declare import declare
from dygrad.kernels.dispatch.matmul import Matmul
from dygrad.kernels.dispatch.precision import HALF

matmul = declare(Matmul("matmul", (int32, int64, *FLOATS)), precision=HALF)
