"""PyTorch's place for a few functions."""

from dygrad.tensor import expm1, logsumexp, softmax

__all__ = ["expm1", "logsumexp", "softmax"]
