"""The op table. A family of ops enters it when it is first imported, which keeps `import dygrad` quick."""

import os
from functools import cache
from importlib import import_module
from types import ModuleType

from dygrad.kernels import ops
from dygrad.kernels.core import flags
from dygrad.kernels.core.tensor import Tensor, operators
from dygrad.kernels.cpu import native
from dygrad.kernels.dispatch import nan_check  # noqa: F401
from dygrad.kernels.dispatch.declare import for_every_op
from dygrad.kernels.dispatch.fusion import scheduler  # noqa: F401
from dygrad.kernels.dispatch.op import OPS, Op, set_complex_forms
from dygrad.kernels.ops import indexing, logic, math, matmul  # noqa: F401


def import_families(package: ModuleType) -> None:
    for file in sorted(os.listdir(package.__path__[0])):
        name, extension = os.path.splitext(file)
        if extension == ".py" and not name.startswith("_"):
            import_module(f"{package.__name__}.{name}")


@cache
def all_ops() -> dict[str, Op]:
    """The table, with every op in it."""
    import_families(ops)
    return OPS


OPS.load_all = all_ops
set_complex_forms(cache(lambda op: import_module("dygrad.kernels.ops._complex_forms").FORMS.get(op.name)))
for_every_op(native.register_kernels)
flags.define(
    "FLAGS_conv_winograd", True, "On the CPU, use Winograd's method for 3 x 3 kernels.", native.allow_winograd
)

for _name in dir(operators):
    if _name in OPS:
        setattr(operators, _name, OPS[_name])

Tensor.__getitem__ = indexing.get_item  # type: ignore[method-assign]
Tensor.__setitem__ = indexing.set_item  # type: ignore[method-assign]
