"""Functions on tensors, by family. As in Paddle, the module can also be called to make a tensor."""

import sys
import typing as _typing
from types import ModuleType

from dygrad._binding import lazy as _lazy, numpy_methods as _numpy
from dygrad.kernels.core.dtype import DTypeLike
from dygrad.kernels.core.place import PlaceLike
from dygrad.kernels.core.tensor import Tensor
from dygrad.tensor import _values
from dygrad.tensor.conversion import *
from dygrad.tensor.creation import *
from dygrad.tensor.joining import *
from dygrad.tensor.linalg import *
from dygrad.tensor.logic import *
from dygrad.tensor.manipulation import *
from dygrad.tensor.math import *
from dygrad.tensor.ops import *
from dygrad.tensor.random import *
from dygrad.tensor.ranges import *
from dygrad.tensor.reduction import *
from dygrad.tensor.search import *
from dygrad.tensor.slicing import *

if _typing.TYPE_CHECKING:
    from dygrad.linalg._solvers import inverse as inverse
    from dygrad.tensor._algorithms.draws import *
    from dygrad.tensor._norms import norm as norm
    from dygrad.tensor._rare.digits import *
    from dygrad.tensor._rare.draws import *
    from dygrad.tensor._rare.rebinding import *
    from dygrad.tensor._rare.spellings import *
    from dygrad.tensor._rare.tuples import *
    from dygrad.tensor.arrangement import *
    from dygrad.tensor.complexes import *
    from dygrad.tensor.diagonals import *
    from dygrad.tensor.differences import *
    from dygrad.tensor.placement import *
    from dygrad.tensor.products import *
    from dygrad.tensor.repetition import *
    from dygrad.tensor.routing import *
    from dygrad.tensor.sampling import *
    from dygrad.tensor.scattering import *
    from dygrad.tensor.sets import *
    from dygrad.tensor.sorting import *
    from dygrad.tensor.special import *
    from dygrad.tensor.stat import *

# A type checker cannot follow a computed list, and with none it sees every name above.
if not _typing.TYPE_CHECKING:
    __all__ = [
        name
        for family, module in sys.modules.copy().items()
        if family.startswith(f"{__name__}.") and not family.startswith(f"{__name__}._")
        for name in module.__all__
    ]


class _CallableModule(ModuleType):
    def __call__(
        self,
        data: object,
        dtype: DTypeLike | None = None,
        device: PlaceLike | None = None,
        requires_grad: bool = False,
        pin_memory: bool = False,
    ) -> Tensor:
        return to_tensor(data, dtype, device, not requires_grad)


sys.modules[__name__].__class__ = _CallableModule

_lazy.finish_module(__name__, _lazy.MODULE_OF)
