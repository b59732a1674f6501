"""Functions of layers, with PyTorch's parameters and layouts."""

from typing import Any

from dygrad._binding.api import api
from dygrad._binding.arguments import Integers
from dygrad.kernels.core.tensor import Tensor
from dygrad.nn import functional as own
from dygrad.tensor import softmax, swapaxes, t

__all__ = ["linear", "pad", "scaled_dot_product_attention", "softmax", "unfold"]


@api(aliases=False)
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`, where `weight` is [out, in]."""
    return own.linear(input, t(weight), bias)


@api(aliases=False)
def pad(input: Tensor, pad: Integers, mode: str = "constant", value: float = 0.0) -> Tensor:
    """`nn.functional.pad`, where the pairs always start from the last axis."""
    return own.pad(input, pad, mode, value, pad_from_left_axis=False)


@api(aliases=False)
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`nn.functional.scaled_dot_product_attention` over [batch, head, position, width]."""
    query, key, value = (swapaxes(x, -3, -2) for x in (query, key, value))
    out = own.scaled_dot_product_attention(
        query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
    )
    return swapaxes(out, -3, -2)


@api(aliases=False)
def unfold(
    input: Tensor, kernel_size: Integers, dilation: Integers = 1, padding: Integers = 0, stride: Integers = 1
) -> Tensor:
    """`nn.functional.unfold` in PyTorch's order of arguments."""
    sizes: tuple[Any, ...] = (kernel_size, stride, padding, dilation)
    return own.unfold(input, *[size.tolist() if isinstance(size, Tensor) else size for size in sizes])
