from collections.abc import Sequence

from dygrad.kernels.core.dtype import DType
from dygrad.kernels.dispatch.op import Op, TensorOp

class Matmul(TensorOp):
    def __init__(self, name: str, dtypes: Sequence[DType]) -> None: ...
    def record_layers(self, as_layer: Op, gradient_op: Op) -> None: ...
