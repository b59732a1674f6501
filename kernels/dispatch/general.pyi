from collections.abc import Callable, Sequence
from typing import Any

from dygrad.kernels.core.dtype import DType
from dygrad.kernels.dispatch.op import Op

class General(Op):
    infer: Callable[..., Any]
    updates: bool
    copies_views: bool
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
