"""Training only. Launches the gradient of the sum over a lattice's paths."""

from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import by_dtype
from dygrad.kernels.cuda.elementwise.elementwise import copy, dense
from dygrad.kernels.cuda.lattice.lattice import DTYPES, over_lattices
from dygrad.kernels.cuda.runtime.backend import KIND
from dygrad.kernels.dispatch.op import OPS

_GRADIENT = by_dtype("lattice/lattice_grad.cu", "path_sum_grad<{}>", DTYPES)


def _path_sum_grad(out: Tensor, g: Tensor, *inputs: Tensor) -> None:
    copy(out, 0.0)
    over_lattices(_GRADIENT[out.dtype], out._shape[0] + 1, (out, dense(g)), *inputs)


OPS["path_sum_grad"].register(KIND, DTYPES, _path_sum_grad)
