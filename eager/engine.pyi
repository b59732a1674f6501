from collections.abc import Callable
from typing import Any

from dygrad.eager.grad_node import GradNode
from dygrad.kernels.core.tensor import Tensor

def set_watcher(function: Callable[[GradNode, Any], None] | None) -> None: ...
def set_timer(function: Callable[[GradNode], Any] | None) -> None: ...
def run_backward(
    outputs: list[Tensor],
    seeds: list[Tensor | None],
    retain_graph: bool,
    create_graph: bool,
    inputs: list[Tensor] | None = None,
    stops: list[Tensor] | None = None,
    allow_unused: bool = False,
) -> Any: ...
