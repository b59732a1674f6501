"""Training only.

Launches the gradient of average pooling. That of max pooling is its composite's `index_add`.
"""

from typing import Any

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import by_dtype
from dygrad.kernels.cuda.composite import run_composite
from dygrad.kernels.cuda.conv.pooling import pack_averaging, pooling_windows
from dygrad.kernels.cuda.elementwise.elementwise import dense
from dygrad.kernels.cuda.libraries.card import address
from dygrad.kernels.cuda.runtime.backend import KIND, backend_of
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.ops._axes import Shape

_AVERAGE = by_dtype("conv/pooling_grad.cu", "avg_pool_grad<{}>", FLOATS)


def _avg_pool_grad(out: Tensor, g: Tensor, shape: Shape, *settings: Any) -> None:
    windows = pooling_windows(out._shape, g._shape, settings)
    transposed = pooling_windows(g._shape, out._shape, settings, True)
    if windows is None or transposed is None:
        run_composite("avg_pool_grad", (out,), g, shape, *settings)
        return
    g, count = dense(g), out._numel
    geometry = transposed.packed, windows.packed, pack_averaging(windows, settings)
    backend_of(g).launch(_AVERAGE[g.dtype], count, *geometry, count, address(out), address(g))


OPS["avg_pool_grad"].register(KIND, FLOATS, _avg_pool_grad)
