from collections.abc import Callable
from typing import Any

from dygrad.kernels.core.op import Op

class Function:
    _function: Callable[..., Any]
    _op: Op | None
    def __init__(
        self,
        function: Callable[..., Any],
        op: Op | None,
        keywords: frozenset[str] | None,
        translate: Callable[..., Any] | None,
    ) -> None: ...
    def __call__(self, *args: Any, **keywords: Any) -> Any: ...
    def _wrap(self, decorator: Callable[[Callable[..., Any]], Callable[..., Any]]) -> None: ...
