"""The op table. A family of ops enters it when it is first imported, which keeps `import dygrad` quick."""

import os
from functools import cache
from importlib import import_module
from types import ModuleType

from dygrad.kernels import ops
from dygrad.kernels.core import backends, flags, nan_check  # noqa: F401
from dygrad.kernels.core.op import OPS, Op
from dygrad.kernels.core.tensor import Tensor, operators
from dygrad.kernels.cpu import native
from dygrad.kernels.ops import indexing, logic, math, matmul  # noqa: F401
from dygrad.kernels.variant import INFERENCE_ONLY


def import_families(package: ModuleType, training: bool = True) -> None:
    skips_training = INFERENCE_ONLY or not training
    for file in sorted(os.listdir(package.__path__[0])):
        name, extension = os.path.splitext(file)
        # An editable install still sees the files that an inference-only build leaves out.
        trains = name.endswith("_grad") or name.startswith("optimizer")
        if extension == ".py" and not name.startswith("_") and not (trains and skips_training):
            import_module(f"{package.__name__}.{name}")


@cache
def all_ops(training: bool = True) -> dict[str, Op]:
    """The table, with every op in it; without `training`, at least with the forward ones."""
    import_families(ops, training)
    return OPS


native.register_kernels(OPS["copy"])
flags.define(
    "FLAGS_conv_winograd", True, "On the CPU, use Winograd's method for 3 x 3 kernels.", native.allow_winograd
)

for _name in dir(operators):
    if _name in OPS:
        setattr(operators, _name, OPS[_name])

Tensor.__getitem__ = indexing.get_item  # type: ignore[method-assign]
Tensor.__setitem__ = indexing.set_item  # type: ignore[method-assign]
