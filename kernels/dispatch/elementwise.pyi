from collections.abc import Callable, Sequence
from typing import Any

from dygrad.kernels.core.dtype import DType
from dygrad.kernels.dispatch.op import TensorOp

class Elementwise(TensorOp):
    body: str
    integer_body: str | None
    operands: tuple[str, ...]
    result: DType | None
    integer_check: Callable[..., None] | None
    def __init__(
        self,
        name: str,
        inputs: str,
        dtypes: Sequence[DType],
        body: str,
        integer_body: str | None,
        result: DType | None,
        composite: Callable[..., Any] | None,
    ) -> None: ...
