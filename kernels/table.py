"""Fills the op table: imports every family of ops, then gives each op its CPU kernels."""

import os
from importlib import import_module
from types import ModuleType

from dygrad.kernels import ops
from dygrad.kernels.core import backends, flags, nan_check  # noqa: F401
from dygrad.kernels.core.op import OPS
from dygrad.kernels.core.tensor import Tensor, operators
from dygrad.kernels.cpu import native
from dygrad.kernels.variant import INFERENCE_ONLY


def import_families(package: ModuleType) -> None:
    for file in sorted(os.listdir(package.__path__[0])):
        name, extension = os.path.splitext(file)
        # An editable install still sees the files that an inference-only build leaves out.
        trains = name.endswith("_grad") or name.startswith("optimizer")
        if extension == ".py" and not name.startswith("_") and not (trains and INFERENCE_ONLY):
            import_module(f"{package.__name__}.{name}")


import_families(ops)
native.register_kernels(OPS)
BUILT_IN_OPS = dict(OPS)  # without those that are declared later, such as the predictor's
flags.define(
    "FLAGS_conv_winograd", True, "On the CPU, use Winograd's method for 3 x 3 kernels.", native.allow_winograd
)

for _name in dir(operators):
    if _name in OPS:
        setattr(operators, _name, OPS[_name])

_indexing = import_module("dygrad.kernels.ops.indexing")
Tensor.__getitem__ = _indexing.get_item  # type: ignore[method-assign]
Tensor.__setitem__ = _indexing.set_item  # type: ignore[method-assign]
