"""The gradient of distances. Its composite gives the higher orders."""

from dygrad.kernels.core.dtype import float32, float64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops._gradients import check_gradient
from dygrad.kernels.ops.copy import cast
from dygrad.kernels.ops.distances import centred, infer_distances, over_differences
from dygrad.kernels.ops.math import sign
from dygrad.kernels.ops.reduction import sum


def _infer(g: Tensor, x: Tensor, y: Tensor, p: float, by_products: bool) -> Spec:
    check_gradient("distances_grad", g, *infer_distances(x, y, p, by_products))
    return (*g._shape[:-1], x._shape[-1]), x.dtype


def _distances_grad(g: Tensor, x: Tensor, y: Tensor, p: float, by_products: bool) -> Tensor:
    def weighted(gaps: Tensor, rows: slice) -> Tensor:
        return sum(g[..., rows, :, None] * (sign(gaps) if p == 1 else gaps), -2, False)

    if p == 1 or not by_products:
        return over_differences(weighted, x, y)
    g, (x, y) = cast(g, float64), centred(x, y)
    return x * sum(g, -1, True) - g @ y


# The gradient of x. For p=2, g has been divided by the distances.
distances_grad = general(
    "distances_grad",
    "g, x, y",
    "p, by_products",
    (float32, float64),
    infer=_infer,
    composite=_distances_grad,
    training=True,
)
