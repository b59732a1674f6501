"""Functions that act on a model's parameters."""

from dygrad.nn.utils._clip import clip_grad_norm_, clip_grad_value_
from dygrad.nn.utils._reparametrize import remove_weight_norm, spectral_norm, weight_norm

__all__ = ["clip_grad_norm_", "clip_grad_value_", "remove_weight_norm", "spectral_norm", "weight_norm"]
