from collections.abc import Callable, Sequence
from typing import Any

from dygrad.kernels.core.dtype import DType
from dygrad.kernels.core.op import Op, TensorOp

class General(Op):
    infer: Callable[..., Any]
    updates: bool
    def __init__(
        self,
        name: str,
        inputs: str,
        attrs: str,
        dtypes: Sequence[DType],
        infer: Callable[..., Any],
        composite: Callable[..., Any] | None,
        outputs: str,
        updates: bool,
    ) -> None: ...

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

class Matmul(TensorOp):
    def __init__(self, name: str, dtypes: Sequence[DType]) -> None: ...

class Procedure(Op):
    writes: tuple[str, ...]
    def __init__(
        self,
        name: str,
        params: str,
        dtypes: Sequence[DType],
        writes: str,
        composite: Callable[..., Any] | None,
    ) -> None: ...
