from collections.abc import Callable, Sequence

import dygrad
from dygrad.distribution.distribution import (
    Distribution,
    same_kind,
    sum_last,
)
from dygrad.kernels.core.tensor import Tensor

__all__ = ["ExponentialFamily"]


class ExponentialFamily(Distribution):
    """A density of the form exp(t(x) . theta - F(theta) + k(x)), whose entropy and divergence follow from F.

    A subclass gives theta as the property `_natural_parameters`, F as `_log_normalizer(*theta)`, and the mean
    of k(x) as the property `_mean_carrier_measure`.
    """

    _log_normalizer: Callable[..., Tensor]

    @property
    def _natural_parameters(self) -> Sequence[Tensor]:
        raise self._lacks("_natural_parameters")

    @property
    def _mean_carrier_measure(self) -> Tensor | float:
        raise self._lacks("_mean_carrier_measure")

    def entropy(self) -> Tensor:
        return self._tangent([0.0] * len(self._natural_parameters)) - self._mean_carrier_measure

    def kl_divergence(self, other: Distribution) -> Tensor:
        other = same_kind(other, type(self))
        theirs = other._natural_parameters
        return other._log_normalizer(*theirs) - self._tangent(theirs)

    def _tangent(self, point: Sequence[Tensor | float]) -> Tensor:
        """The value at `point` of the plane that touches F at this distribution's parameters."""
        own = self._natural_parameters
        is_recorded = dygrad.is_grad_enabled() and not all(x.stop_gradient for x in own)
        # Copies of one shape, so that each gradient is a partial derivative for one member of the batch.
        copies = [x.clone() for x in dygrad.broadcast_tensors(list(own))]
        with dygrad.enable_grad():
            copies = [x.requires_grad_() if x.grad_fn is None else x for x in copies]
            height = self._log_normalizer(*copies)
            slopes = dygrad.grad(height, copies, create_graph=is_recorded)
        total = height if is_recorded else height._alias()
        for start, end, slope in zip(own, point, slopes, strict=True):
            assert isinstance(slope, Tensor)
            total = total + sum_last((end - start) * slope, slope.ndim - height.ndim)
        return total
