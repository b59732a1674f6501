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
    """Weight decay that adds `coeff * parameter` to the gradient, after any clipping.

    Give it to an optimizer as `weight_decay`, or to a `ParamAttr` as `regularizer`.

    Args:
        coeff: The coefficient.

    Examples:
        >>> w = dygrad.ones([1], requires_grad=True)
        >>> (0 * w).backward()
        >>> dygrad.optimizer.SGD(1.0, [w], dygrad.regularizer.L2Decay(0.25)).step()
        >>> w.tolist()
        [0.75]
    """
