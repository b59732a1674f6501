"""Scaled dot-product attention."""

from __future__ import annotations

import sys

from dygrad._binding.api import api
from dygrad._binding.numbers import real
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import bool_, promote
from dygrad.kernels.core.errors import DygradError, InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops import attention as ops
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops.copy import cast
from dygrad.kernels.ops.random import Key, dropout_settings
from dygrad.kernels.ops.view import subscript
from dygrad.nn.functional._normalization import as_operand, require_floating

__all__ = ["scaled_dot_product_attention"]


def attention_dropout(p: float, training: bool, op: str, arg: str, key: Key | None = None) -> ops.Dropout:
    p = real(p, op, arg, 0, 1)
    return dropout_settings(p, 1 / (1 - p) if p < 1 else 1.0, key) if p and training else ops.NO_DROPOUT


def attend(
    op: str,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    scale: float | None,
    causal: bool,
    dropout: ops.Dropout,
    returns_weights: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """The result, and if they are asked for the weights after dropout, which take quadratic memory."""
    dtype = require_floating(query, op, "query").dtype
    key, value = require_floating(key, op, "key"), require_floating(value, op, "value")
    if key.dtype is not dtype or value.dtype is not dtype:
        dtype = promote(promote(dtype, key.dtype), value.dtype)
        query, key, value = (in_dtype(x, dtype) for x in (query, key, value))
    if mask is not None and require_tensor(mask, op, "attn_mask").dtype is not bool_:
        if not mask.dtype.is_floating_point:
            raise InvalidTypeError(f"{op}: attn_mask must be bool or a float, but it is {mask.dtype.name}.")
        mask = as_operand(query, mask, op, "attn_mask")
    if scale is None:
        scale = max((1, *query._shape)[-1], 1) ** -0.5
    scale = real(scale, op, "scale", -sys.float_info.max, sys.float_info.max)
    try:
        if not returns_weights:
            if value._shape[-1:] == (0,):  # The result is empty, however many keys there are.
                ops.check_attention(query, key, value, mask, 0)
                key, value = key[:, :0], value[:, :0]
                mask = mask if mask is None or mask.ndim == 0 else mask[..., :0]
            return ops.attention(query, key, value, mask, scale, bool(causal), *dropout)[0], None
        ops.check_attention(query, key, value, mask, 0)
        weights = ops.attention_weights(widen(query), widen(key), mask, scale, bool(causal))[0]
    except DygradError as error:
        error.attribute_to(op)
        raise
    weights = ops.dropped(weights, *dropout)
    out = cast(ops.weighted_values(weights, widen(value)), dtype)
    return out, in_dtype(weights, dtype)


@api
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    training: bool = True,
    backend: str | None = None,
    scale: float | None = None,
    enable_gqa: bool = True,
    name: str | None = None,
) -> Tensor:
    """`softmax(scale * query @ key.T + attn_mask) @ value`, over [batch, position, head, width].

    The batch axis may be left out. Key and value may have fewer heads, each serving a group of the query's.
    The mask broadcasts to [batch, head, query, key], and a bool one is true where attention is allowed. With
    `is_causal`, query i also sees only keys 0 to i. A query that sees no key gives zeros. `scale` is
    1 / sqrt(width) by default. `backend` changes no result: each device has one implementation.
    """
    op = "scaled_dot_product_attention"
    unbatched = require_tensor(query, op, "query").ndim == 3
    if unbatched:
        query, key, value = (
            subscript(require_tensor(x, op, "each input"), (None,)) for x in (query, key, value)
        )
    if not enable_gqa and query._shape[2:3] != require_tensor(key, op, "key")._shape[2:3]:
        raise InvalidArgumentError(
            f"{op}: without enable_gqa, query and key must have the same number of heads, but they are "
            f"{query.shape} and {key.shape}."
        )
    dropout = attention_dropout(dropout_p, training, op, "dropout_p")
    out = attend(op, query, key, value, attn_mask, scale, is_causal, dropout)[0]
    return subscript(out, (0,)) if unbatched else out
