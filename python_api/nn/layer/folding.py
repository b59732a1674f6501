"""Layers that turn images into columns of windows, and back."""

from __future__ import annotations

from dygrad.kernels.core.tensor import Tensor
from dygrad.nn.functional._windows import Sizes
from dygrad.nn.functional.folding import fold, unfold
from dygrad.nn.layer.layers import Layer

__all__ = ["Fold", "Unfold"]


class _Folding(Layer):
    def __init__(
        self,
        kernel_sizes: Sizes,
        dilations: Sizes = 1,
        paddings: Sizes = 0,
        strides: Sizes = 1,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.kernel_sizes, self.dilations, self.paddings = kernel_sizes, dilations, paddings
        self.strides, self.name = strides, name

    def extra_repr(self) -> str:
        return (
            f"kernel_size={self.kernel_sizes}, dilation={self.dilations}, padding={self.paddings}, "
            f"stride={self.strides}"
        )


class Unfold(_Folding):
    """`functional.unfold` as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return unfold(input, self.kernel_sizes, self.strides, self.paddings, self.dilations)


class Fold(_Folding):
    """`functional.fold` as a layer."""

    def __init__(
        self,
        output_sizes: Sizes,
        kernel_sizes: Sizes,
        dilations: Sizes = 1,
        paddings: Sizes = 0,
        strides: Sizes = 1,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_sizes, dilations, paddings, strides, name)
        self.output_sizes = output_sizes

    def forward(self, input: Tensor) -> Tensor:
        return fold(input, self.output_sizes, self.kernel_sizes, self.strides, self.paddings, self.dilations)
