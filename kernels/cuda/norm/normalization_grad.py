"""Training only. Launches the gradients of the norms."""

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import by_dtype
from dygrad.kernels.cuda.elementwise.elementwise import dense, mixed
from dygrad.kernels.cuda.libraries.card import Argument, address
from dygrad.kernels.cuda.norm.lines import Bundles, channels_of
from dygrad.kernels.cuda.norm.normalization import Grouping, plan_rows
from dygrad.kernels.cuda.reduce.reduction import add_parts, partial_sums
from dygrad.kernels.cuda.runtime.backend import KIND, backend_of, scratch
from dygrad.kernels.dispatch.op import OPS

_ROWS, _AFFINE, _CHANNELS = (
    by_dtype("norm/normalization_grad.cu", name + "_grad<{}>", FLOATS)
    for name in ("rows", "affine", "channels")
)

Gradients = tuple[Tensor, Tensor, Tensor]  # of x, weight and bias


def _affine_grad(gradients: Gradients, channels: Bundles, *inputs: Argument) -> None:
    x_grad, *totals = gradients
    partials = [partial_sums(total, channels.parts) for total in totals]
    backend_of(x_grad).launch(
        _AFFINE[x_grad.dtype], channels.threads, channels.packed, *map(address, partials), *inputs
    )
    for total, parts in zip(totals, partials):
        add_parts(total, parts)


def _rows_grad(
    gradients: Gradients,
    g: Tensor,
    x: Tensor,
    weight: Tensor | None,
    grouping: Grouping,
    epsilon: float,
    centers: bool,
) -> None:
    (x_grad, weight_grad, _), (instances, groups, per_group, inner) = gradients, grouping
    if not x_grad._numel and not weight_grad._numel:
        return
    g, x, dtype, absent = dense(g), dense(x), x.dtype, mixed(None, x.dtype)
    found = scratch(x, weight_grad.dtype, instances * groups if weight_grad._numel else 0, 3)
    rows = address(found) if found._numel else 0
    inputs = address(g), address(x), mixed(weight, dtype), float(epsilon), int(bool(centers))
    backend_of(x).launch(_ROWS[dtype], *plan_rows(*grouping), address(x_grad), rows, *inputs)
    if weight_grad._numel:
        channels = channels_of((instances, groups * per_group, inner), 1)
        _affine_grad(gradients, channels, *inputs[:2], absent, rows, groups, per_group, absent, absent, 0.0)


def _layer_norm_grad(
    x_grad: Tensor,
    weight_grad: Tensor,
    bias_grad: Tensor,
    g: Tensor,
    x: Tensor,
    weight: Tensor | None,
    axis: int,
    epsilon: float,
    centers: bool,
    affine: bool,
) -> None:
    grouping = Grouping.of_layer(x._shape, axis)
    _rows_grad((x_grad, weight_grad, bias_grad), g, x, weight, grouping, epsilon, centers)


def _group_norm_grad(
    x_grad: Tensor,
    weight_grad: Tensor,
    bias_grad: Tensor,
    g: Tensor,
    x: Tensor,
    weight: Tensor | None,
    groups: int,
    epsilon: float,
) -> None:
    grouping = Grouping.of_groups(x._shape, groups)
    _rows_grad((x_grad, weight_grad, bias_grad), g, x, weight, grouping, epsilon, True)


def _batch_norm_grad(
    x_grad: Tensor,
    weight_grad: Tensor,
    bias_grad: Tensor,
    passed: Tensor,
    g: Tensor,
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight: Tensor | None,
    rectified: Tensor | None,
    axis: int,
    epsilon: float,
    fixed: bool,
) -> None:
    g, x, rectified = dense(g), dense(x), None if rectified is None else dense(rectified)
    channels, dtype, epsilon = channels_of(x._shape, int(axis)), x.dtype, float(epsilon)
    inputs = address(g), address(x), mixed(rectified, dtype)
    statistics = mixed(mean, dtype), mixed(variance, dtype)
    _affine_grad((x_grad, weight_grad, bias_grad), channels, *inputs, 0, 1, 1, *statistics, epsilon)
    outputs = address(x_grad), 0 if rectified is None else address(passed)
    sums = (0, 0) if fixed else (address(weight_grad), address(bias_grad))
    arguments = *outputs, *inputs, *statistics, mixed(weight, dtype), *sums, epsilon
    backend_of(x).launch(_CHANNELS[dtype], channels.threads, channels.packed, *arguments)


OPS["layer_norm_grad"].register(KIND, FLOATS, _layer_norm_grad)
OPS["group_norm_grad"].register(KIND, FLOATS, _group_norm_grad)
OPS["batch_norm_grad"].register(KIND, FLOATS, _batch_norm_grad)
