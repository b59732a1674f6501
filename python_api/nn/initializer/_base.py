"""The base class of the initializers, and the global choice of one."""

from __future__ import annotations

import warnings

from dygrad._binding.api import api
from dygrad.kernels.core.errors import InvalidTypeError, UnimplementedError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.write import overwrite


@api
class Initializer:
    """Fills a tensor in place, with no history. A subclass overrides `forward`."""

    _was_given_a_weight = False

    @property
    def _op(self) -> str:
        return type(self).__name__

    def __call__(self, param: Tensor, block: None = None) -> None:
        self.forward(require_tensor(param, self._op, "param"), block)

    def forward(self, var: Tensor, block: None = None) -> None:
        """Fill `var` in place."""
        if self._was_given_a_weight:
            raise InvalidTypeError(f"{self._op}: its settings must be numbers, but one is a tensor.")
        overwrite(var, self._values(var))

    def _is_misused(self, first: object) -> bool:
        """Scripts write Normal(weight, std=0.01) and drop the result. In Paddle that does nothing."""
        if isinstance(first, Tensor) and first._numel != 1:
            self._was_given_a_weight = True
            warnings.warn(
                f"{self._op}(tensor) does not initialize the tensor. {self._op}()(tensor) does.", stacklevel=3
            )
        return self._was_given_a_weight

    def _values(self, like: Tensor) -> object:
        """A number, or a tensor or array in the shape of `like`."""
        raise UnimplementedError(f"{self._op} does not define forward().")


_global: dict[bool, Initializer | None] = {False: None, True: None}  # by is_bias


def global_initializer(is_bias: bool) -> Initializer | None:
    return _global[bool(is_bias)]


@api
def set_global_initializer(weight_init: Initializer | None, bias_init: Initializer | None = None) -> None:
    """Replace the layers' own defaults for later parameters. A ParamAttr still wins. None restores them."""
    for arg, value in (("weight_init", weight_init), ("bias_init", bias_init)):
        if value is not None and not isinstance(value, Initializer):
            raise InvalidTypeError(
                f"set_global_initializer: {arg} must be an Initializer or None, but is {value!r}."
            )
    _global.update({False: weight_init, True: bias_init})
