"""Attention under FlashAttention's names. It runs the kernel of scaled_dot_product_attention."""

from __future__ import annotations

from dygrad._binding.api import api
from dygrad._binding.arguments import Integers
from dygrad.kernels.core.errors import InvalidArgumentError, UnimplementedError
from dygrad.kernels.core.layout import parse_ints
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops.view import reshape, subscript, transpose
from dygrad.nn.functional.sdpa import attend, attention_dropout, scaled_dot_product_attention

__all__ = ["flash_attention", "flash_attn_qkvpacked", "scaled_dot_product_attention"]


@api
def flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    *,
    fixed_seed_offset: Integers | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
    softmax_scale: float | None = None,
) -> tuple[Tensor, Tensor | None]:
    """Attention over [batch, position, head, width], and the weights if `return_softmax`, or else None.

    `fixed_seed_offset`, two integers, fixes the dropout mask.
    """
    op, random_key = "flash_attention", None
    if rng_name and dropout and training:
        raise UnimplementedError(f"{op}: there are no named generators. Use fixed_seed_offset, not rng_name.")
    if fixed_seed_offset is not None:
        words = parse_ints(fixed_seed_offset, op, "fixed_seed_offset")
        if len(words) != 2:
            raise InvalidArgumentError(
                f"{op}: fixed_seed_offset must be two integers, but it is {list(words)}."
            )
        random_key = words[0] % 2**64, words[1] % 2**64
    settings = attention_dropout(dropout, training, op, "dropout", random_key)
    return attend(op, query, key, value, None, softmax_scale, causal, settings, return_softmax)


@api
def flash_attn_qkvpacked(
    qkv: Tensor,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    *,
    fixed_seed_offset: Integers | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor | None]:
    """As flash_attention, on [batch, position, group + 2, key head, width]: queries, then key and value."""
    shape = require_tensor(qkv, "flash_attn_qkvpacked", "qkv")._shape
    if len(shape) != 5 or shape[2] < 3:
        raise InvalidArgumentError(
            "flash_attn_qkvpacked: qkv must be [batch, position, at least 3, head, width], but it is "
            f"{qkv.shape}."
        )
    every = slice(None)
    queries, key, value = (subscript(qkv, (every, every, part)) for part in (slice(-2), -2, -1))
    query = reshape(transpose(queries, (0, 1, 3, 2, 4)), (*shape[:2], (shape[2] - 2) * shape[3], shape[4]))
    return flash_attention(
        query,
        key,
        value,
        dropout,
        causal,
        return_softmax,
        fixed_seed_offset=fixed_seed_offset,
        rng_name=rng_name,
        training=training,
    )
