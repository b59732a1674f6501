"""Counts a model's multiply-adds by Paddle's rules, so that figures from the two can be compared.

Each rule is a hook that adds to its layer's buffer `total_ops`. Projects import them, and add their own.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dygrad import nn
from dygrad._binding.api import api
from dygrad.hapi.model_summary import run_with_hooks, zeros_for
from dygrad.hapi.static_flops import Table
from dygrad.kernels.core.errors import InvalidTypeError
from dygrad.kernels.core.nesting import tensors_in
from dygrad.kernels.core.tensor import Tensor
from dygrad.tensor import to_tensor

__all__ = ["flops"]

Rule = Callable[..., None]
Inputs = Sequence[Tensor]
_BUFFERS = ("input_shape", "output_shape", "total_params", "total_ops")


def count_convNd(m: Any, x: Inputs, y: Tensor) -> None:
    each = m._in_channels // m._groups * math.prod(m.weight.shape[2:]) + (m.bias is not None)
    m.total_ops += y.size * each


def count_linear(m: Any, x: Inputs, y: Tensor) -> None:
    m.total_ops += y.size * m.weight.shape[0]


def count_bn(m: Any, x: Inputs, y: Tensor) -> None:
    m.total_ops += 2 * y.size


def count_avgpool(m: Any, x: Inputs, y: Tensor) -> None:
    m.total_ops += y.size


def count_adap_avgpool(m: Any, x: Inputs, y: Tensor) -> None:
    window = math.prod(before // after for before, after in zip(x[0].shape, y.shape) if after)
    m.total_ops += y.size * (window + 1)


def count_zero_ops(m: Any, x: Inputs, y: Tensor) -> None:
    """For a layer that is known to be free."""


count_leaky_relu = count_avgpool


def count_parameters(m: Any, x: Inputs, y: object) -> None:
    m.total_params[0] = sum(p.size for p in m.parameters())


def count_io_info(m: Any, x: Inputs, y: object) -> None:
    for name, value in (("input_shape", x), ("output_shape", y)):
        m.register_buffer(name, to_tensor(next((list(t.shape) for t in tensors_in(value)), []), "int64"))


register_hooks: dict[type[nn.Layer], Rule] = {
    getattr(nn, name): rule
    for rule, names in [
        (count_convNd, "Conv1D Conv2D Conv3D Conv1DTranspose Conv2DTranspose Conv3DTranspose"),
        (count_linear, "Linear"),
        (count_bn, "BatchNorm BatchNorm2D"),
        (count_avgpool, "AvgPool1D AvgPool2D AvgPool3D LeakyReLU"),
        (count_adap_avgpool, "AdaptiveAvgPool1D AdaptiveAvgPool2D AdaptiveAvgPool3D"),
        (count_zero_ops, "Dropout ReLU ReLU6"),
    ]
    for name in names.split()
}


@api
def flops(
    net: nn.Layer,
    input_size: Sequence[int],
    custom_ops: Mapping[type[nn.Layer], Rule] | None = None,
    print_detail: bool = False,
) -> int:
    """Print and return the multiply-adds of one call of `net`, counted over the layers without sublayers.

    `custom_ops` gives a class of layer its rule, a function of (layer, inputs, output) that adds to
    `layer.total_ops`. A layer without a rule counts as zero.
    """
    if not isinstance(net, nn.Layer):
        raise InvalidTypeError(f"flops: net must be a Layer, but is a {type(net).__name__}.")
    (inputs,) = zeros_for(net, [input_size], [None])
    return dynamic_flops(net, inputs, custom_ops, print_detail)


def dynamic_flops(
    model: nn.Layer,
    inputs: Tensor,
    custom_ops: Mapping[type[nn.Layer], Rule] | None = None,
    print_detail: bool = False,
) -> int:
    """As `flops`, on a given input."""
    rules = {**register_hooks, **(custom_ops or {})}
    leaves = [layer for layer in model.sublayers(include_self=True) if not layer.sublayers()]
    hooks = []
    for layer in leaves:
        for name in _BUFFERS[2:]:
            layer.register_buffer(name, to_tensor([0]))
        hooks += [
            (layer, rule)
            for rule in (rules.get(type(layer), count_zero_ops), count_parameters, count_io_info)
        ]
    try:
        run_with_hooks(model, [inputs], hooks)
    finally:
        counts: list[list[Any]] = [[layer._buffers.pop(name, None) for name in _BUFFERS] for layer in leaves]
    table, total_ops, total_params = (
        Table(("Layer Name", "Input Shape", "Output Shape", "Params", "Flops")),
        0,
        0,
    )
    for layer, (before, after, params, ops) in zip(leaves, counts):
        if before is not None:
            table.add_row((layer.full_name(), before.tolist(), after.tolist(), int(params), int(ops)))
            total_ops, total_params = total_ops + int(ops), total_params + int(params)
    if print_detail:
        table.print_table()
    if unknown := sorted({type(layer).__name__ for layer in leaves if type(layer) not in rules}):
        print(f"Counted as zero, for want of a rule: {', '.join(unknown)}")
    print(f"Total Flops: {total_ops}     Total Params: {total_params}")
    return total_ops
