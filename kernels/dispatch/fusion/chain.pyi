from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.op import Kernel, Op

class Value:
    op: Op | None
    kernel: Kernel | None
    tensor: Tensor | None
    output: Tensor | None
    number: float | None
    @property
    def operands(self) -> tuple[int, ...]: ...

class Chain:
    values: list[Value]
    numel: int
    consumer: Kernel | None
    consumer_op: Op | None
    consumer_args: tuple[object, ...]
