"""Automatic differentiation."""

from dygrad._binding import lazy as _lazy
from dygrad._binding.api import api as _api
from dygrad.autograd._backward import backward, grad, to_graphviz
from dygrad.autograd._engine import (
    SelectedRows,
    register_final_hook,
    register_reduce_hook,
    saved_tensors_hooks,
)
from dygrad.autograd._grad_mode import enable_grad, no_grad, set_grad_enabled
from dygrad.autograd._jacobian import hessian, jacobian
from dygrad.autograd._recompute import recompute
from dygrad.autograd.py_layer import PyLayer, PyLayerContext
from dygrad.kernels.core.state import is_grad_enabled

Function = PyLayer

_api(SelectedRows)
_api(PyLayerContext)

__all__ = [
    "Function",
    "PyLayer",
    "PyLayerContext",
    "SelectedRows",
    "backward",
    "enable_grad",
    "grad",
    "hessian",
    "is_grad_enabled",
    "jacobian",
    "no_grad",
    "recompute",
    "register_final_hook",
    "register_reduce_hook",
    "saved_tensors_hooks",
    "set_grad_enabled",
    "to_graphviz",
]

_lazy.finish_module(__name__)
