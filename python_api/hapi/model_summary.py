"""A table of a model's layers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from dygrad._binding.api import api
from dygrad.kernels.core.device import Device, as_device
from dygrad.kernels.core.dtype import DTypeLike
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.state import set_grad_mode
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.copy import full
from dygrad.nn.layer.layers import Layer

__all__ = ["summary"]


@api
def summary(
    net: Layer,
    input_size: Any = None,
    dtypes: DTypeLike | Sequence[DTypeLike] | None = None,
    input: object = None,
) -> dict[str, int]:
    """Run `net` once in eval mode, print each layer's shapes, and return the counts of parameters.

    Give either `input`, or `input_size`: a shape or an InputSpec, or a list of them. Unknown sizes become 1.
    """
    if not isinstance(net, Layer):
        raise InvalidTypeError(f"summary: net must be a Layer, but is a {type(net).__name__}.")
    if input is None:
        if input_size is None:
            raise InvalidArgumentError("summary: give input_size or input.")
        inputs: Sequence[object] = _zeros(
            input_size, dtypes, next((p._device for p in net.parameters()), None)
        )
    else:
        inputs = [input]
    rows = [("Layer (type)", "Input Shape", "Output Shape", "Param #")]

    def note(layer: Layer, arguments: object, result: object) -> None:
        count = sum(p.size for p in layer.parameters(include_sublayers=False))
        title = f"{type(layer).__name__}-{len(rows)}"
        rows.append((title, str(_shapes(arguments)), str(_shapes(result)), f"{count:,}"))

    modes = [(layer, layer.training) for layer in net.sublayers(include_self=True)]
    hooks = [layer.register_forward_post_hook(note) for layer in net.sublayers() or [net]]
    try:
        with Swapped((set_grad_mode, False)):
            net.eval()
            net(*inputs)
    finally:
        for hook in hooks:
            hook.remove()
        for layer, training in modes:
            layer.training = training
    total = sum(p.size for p in net.parameters())
    trainable = sum(p.size for p in net.parameters() if not p.stop_gradient)
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ["   ".join(cell.ljust(width) for cell, width in zip(row, widths)) for row in rows]
    rule = "-" * len(lines[0])
    print(lines[0], rule, *lines[1:], rule, sep="\n")
    print(
        f"Total params: {total:,}\nTrainable params: {trainable:,}\n"
        f"Non-trainable params: {total - trainable:,}"
    )
    return {"total_params": total, "trainable_params": trainable}


def _zeros(sizes: Any, dtypes: Any, device: Device | None) -> list[Tensor]:
    from dygrad.static import InputSpec

    if isinstance(sizes, int):
        sizes = [sizes]
    if isinstance(sizes, InputSpec) or not any(isinstance(s, (list, tuple, InputSpec)) for s in sizes):
        sizes = [sizes]
    if not isinstance(dtypes, (list, tuple)):
        dtypes = [dtypes] * len(sizes)
    if len(dtypes) != len(sizes):
        raise InvalidArgumentError(
            f"summary: input_size has {len(sizes)} inputs, but dtypes has {len(dtypes)}."
        )
    specs = [s if isinstance(s, InputSpec) else InputSpec(s, dtype) for s, dtype in zip(sizes, dtypes)]
    return [full(tuple(map(abs, spec.shape)), 0, spec.dtype, as_device(device)) for spec in specs]


def _shapes(value: object) -> Any:
    if isinstance(value, Mapping):
        value = list(value.values())
    return (
        [_shapes(item) for item in value] if isinstance(value, (list, tuple)) else getattr(value, "shape", [])
    )
