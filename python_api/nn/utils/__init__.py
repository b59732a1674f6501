"""Functions that act on a model's parameters."""

from dygrad._binding import lazy as _lazy
from dygrad.nn.utils._clip import clip_grad_norm_, clip_grad_value_
from dygrad.nn.utils._reparametrize import remove_weight_norm, spectral_norm, weight_norm
from dygrad.nn.utils._vectors import parameters_to_vector, vector_to_parameters

__all__ = [
    "parameters_to_vector",
    "vector_to_parameters",
    "clip_grad_norm_",
    "clip_grad_value_",
    "remove_weight_norm",
    "spectral_norm",
    "weight_norm",
]

_lazy.finish_module(__name__)
