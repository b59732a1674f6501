"""Functions that act on a model's parameters."""

from dygrad.nn.utils._clip import clip_grad_norm_, clip_grad_value_

__all__ = ["clip_grad_norm_", "clip_grad_value_"]
