from collections.abc import Callable
from typing import Any, ParamSpec, Protocol, TypeVar

_Inputs = ParamSpec("_Inputs")
_Output = TypeVar("_Output", covariant=True)

class _HasForward(Protocol[_Inputs, _Output]):
    def forward(self, *inputs: _Inputs.args, **kwargs: _Inputs.kwargs) -> _Output: ...

class CallableLayer:
    _forward_pre_hooks: dict[int, Callable[..., Any]]
    _forward_post_hooks: dict[int, Callable[..., Any]]
    def __call__(
        self: _HasForward[_Inputs, _Output], *inputs: _Inputs.args, **kwargs: _Inputs.kwargs
    ) -> _Output: ...
