from collections.abc import Callable, Sequence
from typing import Any

from dygrad.kernels.core.dtype import DType
from dygrad.kernels.dispatch.op import Op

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
