"""The hint for `p -= step` under no_grad(), which binds the name to a new tensor and leaves p as it is.

Only Parameter has these methods, so an ordinary `a += b` pays nothing.
"""

import sys
import warnings
from collections.abc import Callable
from typing import Any

from dygrad.kernels.core.state import is_grad_enabled
from dygrad.nn.parameter import Parameter

_hinted: set[tuple[str, int]] = set()


def _hinting(sign: str, method: str) -> Callable[[Parameter, Any], Any]:
    def augmented(self: Parameter, other: object) -> Any:
        if not is_grad_enabled():
            caller = sys._getframe(1)
            if (line := (caller.f_code.co_filename, caller.f_lineno)) not in _hinted:
                _hinted.add(line)
                warnings.warn(
                    f"`p {sign}= x` makes a new tensor, as in Paddle, so the parameter {self.name} keeps its "
                    f"values. To change them, use p.{method}(x); otherwise write `p = p {sign} x`.",
                    stacklevel=2,
                )
        return NotImplemented  # Python then uses the plain operator.

    return augmented


for _name, _sign, _method in [
    ("add", "+", "add_"),
    ("sub", "-", "subtract_"),
    ("mul", "*", "multiply_"),
    ("truediv", "/", "divide_"),
    ("floordiv", "//", "floor_divide_"),
    ("mod", "%", "remainder_"),
    ("pow", "**", "pow_"),
]:
    setattr(Parameter, f"__i{_name}__", _hinting(_sign, _method))
