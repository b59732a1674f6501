from collections.abc import Callable
from typing import Any

from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.op import Op

_Formula = Callable[..., Any] | tuple[Op | str, ...]

REASONS: dict[str, str]

class Rule:
    op: Op
    formulas: tuple[Any, ...]
    joint: bool
    takes_complex: bool
    def apply_formula(
        self, position: int, g: Tensor, args: tuple[Any, ...], out: Tensor
    ) -> Tensor | None: ...

def unchanged(g: Tensor) -> Tensor: ...
def rule(op: Op, /, *, complex: bool = False, **formulas: _Formula | None) -> None: ...
def twin_rule(op: Op, formula: _Formula) -> None: ...
def joint_rule(op: Op, formula: Callable[..., Any], *, complex: bool = False) -> None: ...
def no_rule(op: Op, reason: str) -> None: ...
