"""Training only. Launches a linear layer's weight gradient, whose product also sums the bias's."""

import math

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.elementwise.elementwise import dense
from dygrad.kernels.cuda.libraries.cublas_lt import EPILOGUE_BGRADA, EPILOGUE_BGRADB
from dygrad.kernels.cuda.matmul.matmul import multiply, multiply_with
from dygrad.kernels.cuda.reduce.reduction import sum_into
from dygrad.kernels.cuda.runtime.backend import KIND
from dygrad.kernels.cuda.runtime.layouts import merged_axes
from dygrad.kernels.dispatch.fusion.scheduler import restrided
from dygrad.kernels.dispatch.op import OPS


def _as_matrix(x: Tensor) -> Tensor:
    if len(merged_axes(x._shape[:-1], x._strides[:-1])) > 1:
        x = dense(x)
    (_, (step,)), *_ = merged_axes(x._shape[:-1], x._strides[:-1])
    return restrided(x, (math.prod(x._shape[:-1]), x._shape[-1]), (step, x._strides[-1]))


def _linear_grad(weight_grad: Tensor, bias_grad: Tensor, x: Tensor, g: Tensor, transposed: bool) -> None:
    x, g = _as_matrix(x), _as_matrix(g)
    left, right, epilogue = (g, x, EPILOGUE_BGRADB) if transposed else (x, g, EPILOGUE_BGRADA)
    if not multiply_with(epilogue, bias_grad, weight_grad, left, right, (True, False), 1.0):
        multiply(weight_grad, left, right, (True, False), 1.0, 0.0)
        sum_into(bias_grad, g, (0,))


OPS["linear_grad"].register(KIND, FLOATS, _linear_grad)
