"""Transforms of functions, with the names and arguments of torch.func. They nest in any order."""

from dygrad._binding import lazy as _lazy
from dygrad.func._derivatives import (
    grad as grad,
    grad_and_value as grad_and_value,
    jvp as jvp,
    vjp as vjp,
)
from dygrad.func._jacobians import hessian as hessian, jacfwd as jacfwd, jacrev as jacrev
from dygrad.func._layers import functional_call as functional_call, stack_module_state as stack_module_state
from dygrad.func._vmap import vmap as vmap

_lazy.finish_module(__name__)
