"""Weight decay, for an optimizer's `weight_decay` or a ParamAttr's `regularizer`."""

from dygrad._binding.api import api
from dygrad._binding.numbers import real

__all__ = ["L1Decay", "L2Decay", "WeightDecayRegularizer"]


@api
class WeightDecayRegularizer:
    """A penalty whose gradient the optimizer adds to a parameter's, after clipping."""

    def __init__(self, coeff: float = 0.0) -> None:
        self._coeff = real(coeff, type(self).__name__, "coeff")

    def __repr__(self) -> str:
        return f"{type(self).__name__}, coeff={self._coeff:f}"


class L1Decay(WeightDecayRegularizer):
    """Adds `coeff * sign(parameter)` to the gradient."""


class L2Decay(WeightDecayRegularizer):
    """Adds `coeff * parameter` to the gradient."""
