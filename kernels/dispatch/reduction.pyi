from collections.abc import Callable, Sequence
from typing import Any

from dygrad.kernels.core.dtype import DType
from dygrad.kernels.dispatch.op import TensorOp

class Reduction(TensorOp):
    result: Callable[[DType], DType] | None
    needs_elements: bool
    def __init__(
        self,
        name: str,
        dtypes: Sequence[DType],
        result: Callable[[DType], DType] | None,
        needs_elements: bool,
        composite: Callable[..., Any] | None,
    ) -> None: ...
