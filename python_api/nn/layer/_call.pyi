from collections.abc import Callable
from typing import Any

class CallableLayer:
    _forward_pre_hooks: dict[int, Callable[..., Any]]
    _forward_post_hooks: dict[int, Callable[..., Any]]
    def __call__(self, *inputs: Any, **kwargs: Any) -> Any: ...
