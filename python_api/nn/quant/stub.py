"""A mark for a place in a model at which values are to be observed or quantized."""

from __future__ import annotations

from typing import Any

from dygrad.kernels.core.tensor import Tensor
from dygrad.nn.layer.layers import Layer

__all__ = ["QuanterStub", "Stub"]


class Stub(Layer):
    """Returns its input. PTQ and QAT put `observer` here, or else the configured one for activations."""

    def __init__(self, observer: Any = None) -> None:
        super().__init__()
        self._observer = observer

    def forward(self, input: Tensor) -> Tensor:
        return input


class QuanterStub(Layer):
    """The layer that replaces a `Stub` in a quantized model."""

    def __init__(self, layer: Stub, q_config: Any) -> None:
        super().__init__()
        factory = layer._observer or q_config.activation
        self._observer = None if factory is None else factory._instance(layer)

    def forward(self, input: Tensor) -> Tensor:
        return input if self._observer is None else self._observer(input)
