from collections.abc import Callable
from typing import Any

from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.dispatch.precision import Precision

class Function:
    _function: Callable[..., Any]
    __name__: str
    _op: Op | None
    _precision: Precision | None
    _owns_errors: bool
    def __init__(
        self,
        function: Callable[..., Any],
        op: Op | None,
        keywords: frozenset[str],
        translate: Callable[..., Any] | None,
        precision: Precision | None,
        owns_errors: bool,
    ) -> None: ...
    def __call__(self, *args: Any, **keywords: Any) -> Any: ...
