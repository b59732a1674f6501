"""A table of a model's layers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dygrad._binding.api import api
from dygrad.hapi.static_flops import Table
from dygrad.kernels.core.device import as_device
from dygrad.kernels.core.dtype import DTypeLike
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.state import set_grad_mode
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.copy import full
from dygrad.nn.layer.layers import Layer
from dygrad.static.input import InputSpec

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
        inputs: Sequence[object] = zeros_for(net, input_size, dtypes)
    else:
        inputs = [input]
    table = Table(("Layer (type)", "Input Shape", "Output Shape", "Param #"))

    def note(layer: Layer, arguments: object, result: object) -> None:
        count = sum(p.size for p in layer.parameters(include_sublayers=False))
        title = f"{type(layer).__name__}-{len(table.rows)}"
        table.add_row((title, _shapes(arguments), _shapes(result), f"{count:,}"))

    run_with_hooks(net, inputs, [(layer, note) for layer in net.sublayers() or [net]])
    total = sum(p.size for p in net.parameters())
    trainable = sum(p.size for p in net.parameters() if not p.stop_gradient)
    table.print_table()
    print(
        f"Total params: {total:,}\nTrainable params: {trainable:,}\n"
        f"Non-trainable params: {total - trainable:,}"
    )
    return {"total_params": total, "trainable_params": trainable}


def run_with_hooks(
    net: Layer, inputs: Sequence[object], hooks: list[tuple[Layer, Callable[..., None]]]
) -> None:
    """Call `net` in eval mode, with these hooks after their layers, and leave it as it was."""
    modes = [(layer, layer.training) for layer in net.sublayers(include_self=True)]
    handles = [layer.register_forward_post_hook(hook) for layer, hook in hooks]
    try:
        with Swapped((set_grad_mode, False)):
            net.eval()
            net(*inputs)
    finally:
        for handle in handles:
            handle.remove()
        for layer, training in modes:
            layer.training = training


def zeros_for(net: Layer, sizes: Any, dtypes: Any) -> list[Tensor]:
    device = next((p._device for p in net.parameters()), None)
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
