"""Functions that act on a model's parameters."""

from dygrad._binding import lazy as _lazy
from dygrad.nn.utils._clip import clip_grad_norm_ as clip_grad_norm_, clip_grad_value_ as clip_grad_value_
from dygrad.nn.utils._reparametrize import (
    remove_weight_norm as remove_weight_norm,
    spectral_norm as spectral_norm,
    weight_norm as weight_norm,
)
from dygrad.nn.utils._vectors import (
    parameters_to_vector as parameters_to_vector,
    vector_to_parameters as vector_to_parameters,
)

_lazy.finish_module(__name__)
