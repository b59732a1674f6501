"""Automatic differentiation."""

import typing as _typing

from dygrad._binding import lazy as _lazy
from dygrad._binding.api import api as _api
from dygrad.autograd._backward import backward as backward, grad as grad, to_graphviz as to_graphviz
from dygrad.autograd._engine import (
    SelectedRows as SelectedRows,
    register_final_hook as register_final_hook,
    register_reduce_hook as register_reduce_hook,
    saved_tensors_hooks as saved_tensors_hooks,
)
from dygrad.autograd._grad_mode import (
    enable_grad as enable_grad,
    no_grad as no_grad,
    set_grad_enabled as set_grad_enabled,
)
from dygrad.autograd.py_layer import PyLayer as PyLayer, PyLayerContext as PyLayerContext
from dygrad.kernels.core.state import is_grad_enabled as is_grad_enabled

if _typing.TYPE_CHECKING:
    from dygrad.autograd._jacobian import hessian as hessian, jacobian as jacobian
    from dygrad.autograd._recompute import recompute as recompute

Function = PyLayer

_api(SelectedRows)
_api(PyLayerContext)


_LAZY = dict.fromkeys(["hessian", "jacobian"], f"{__name__}._jacobian") | {
    "recompute": f"{__name__}._recompute"
}
_lazy.finish_module(__name__, _LAZY, also=" ".join(_LAZY))
