"""Attention and rotary position embeddings."""

import math
from functools import reduce
from typing import Any, Literal

from dygrad._binding.operands import in_dtype
from dygrad._capture.known import is_fixed
from dygrad.kernels.core.dtype import DType, bool_, promote
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import attention as fused, reduction
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops.activation import tanh
from dygrad.kernels.ops.copy import concat
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.logic import bitwise_and, where
from dygrad.kernels.ops.softmax import softmax
from dygrad.kernels.ops.view import reshape
from dygrad.onnx._ops.common import along_axis, at, counting, filled, require
from dygrad.onnx._ops.table import maps


def _by_head(x: Tensor, heads: Any) -> Tensor:
    """As [batch, position, head, width]."""
    if x.ndim == 4:
        return fused.swap_heads(x)
    require(x.ndim == 3 and heads, "an input must have 4 axes, or 3 and a number of heads")
    return reshape(x, (*x.shape[:2], heads, x.shape[2] // heads))


def _laid_out(y: Tensor, like: Tensor) -> Tensor:
    return fused.swap_heads(y) if like.ndim == 4 else reshape(y, (*y.shape[:2], y.shape[2] * y.shape[3]))


def _restricted(mask: Tensor | None, allowed: list[Tensor]) -> Tensor | None:
    if not allowed:
        return mask
    if mask is None or mask.dtype is bool_:
        return reduce(bitwise_and, allowed if mask is None else [*allowed, mask])
    return where(reduce(bitwise_and, allowed), mask, -math.inf)


@maps("Attention")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int | None = None,
    left_window_size: int = -1,
    q_num_heads: int | None = None,
    qk_matmul_output_mode: Literal[0, 1, 2, 3] = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: DType | None = None,
    outputs: int,
) -> tuple[Tensor, ...]:
    require((past_key is None) == (past_value is None), "past_key and past_value must come together")
    q, k, v = _by_head(query, q_num_heads), _by_head(key, kv_num_heads), _by_head(value, kv_num_heads)
    present = [fused.swap_heads(k), fused.swap_heads(v)]
    offset: Any = 0
    if past_key is not None:
        present = [concat(old, new, 2) for old, new in zip((past_key, past_value), present)]
        offset = past_key.shape[2]
        k, v = map(fused.swap_heads, present)
    scale = q.shape[3] ** -0.5 if scale is None else scale
    # Sums of half types are in float32 in any case.
    dtype = promote(promote(q.dtype, v.dtype), softmax_precision or q.dtype)
    q, k, v = (in_dtype(x, dtype) for x in (q, k, v))
    keys, allowed = counting(k.shape[1]), []
    if mask is not None:
        mask = mask if mask.dtype is bool_ else in_dtype(mask, dtype)
        missing = k.shape[1] - mask.shape[-1] if mask.ndim else 0
        if missing > 0:
            hidden = False if mask.dtype is bool_ else -math.inf
            mask = concat(mask, filled((*mask.shape[:-1], missing), hidden, mask.dtype), mask.ndim - 1)
    if lengths is not None:
        allowed.append(keys < along_axis(lengths, 0, 4))
        offset = along_axis(lengths, 0, 4) - q.shape[1] if past_key is None else offset
    is_fused = not softcap and outputs < 4
    is_triangular = bool(is_causal) and is_fused and is_fixed(offset) and offset == 0
    ahead = keys - (counting(q.shape[1], 1) + offset)
    if is_causal and not is_triangular:
        allowed.append(ahead <= 0)
    if left_window_size >= 0:
        allowed.append(ahead >= -left_window_size)
    if right_window_size >= 0:
        allowed.append(ahead <= right_window_size)
    mask = _restricted(mask, allowed)
    if is_fused:
        out, stages = fused.attention(q, k, v, mask, scale, is_triangular, *fused.NO_DROPOUT)[0], []
    else:
        stages = _stages(widen(q), widen(k), mask, scale, softcap)
        out, stages = fused.weighted_values(stages[3], widen(v)), [stages[qk_matmul_output_mode]]
    return _laid_out(in_dtype(out, query.dtype), query), *present, *[in_dtype(x, query.dtype) for x in stages]


def _stages(q: Tensor, k: Tensor, mask: Tensor | None, scale: float, softcap: float) -> list[Tensor]:
    """The scores, then those capped, those masked, and the weights."""
    scores = fused.product(fused.swap_heads(q), fused.swap_heads(k), False, True, scale)
    masked = capped = tanh(scores / softcap) * softcap if softcap else scores
    if mask is not None:
        masked = where(mask, capped, -math.inf) if mask.dtype is bool_ else capped + mask
    sees_nothing = reduction.max(masked, (3,), True) == -math.inf
    return [scores, capped, masked, where(sees_nothing, 0, softmax(masked, 3))]


@maps("RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor | None = None,
    *,
    interleaved: int = 0,
    num_heads: int | None = None,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    heads = _by_head(x, num_heads)
    width = rotary_embedding_dim or heads.shape[3]
    half = width // 2
    require(cos.shape[-1] == sin.shape[-1] == half, "the caches must have half the rotated width")
    cos, sin = (
        at(cache if positions is None else take(cache, positions, 0), 2, None) for cache in (cos, sin)
    )
    keys = (slice(0, width, 2), slice(1, width, 2)) if interleaved else (slice(half), slice(half, width))
    real, imaginary = (at(heads, 3, key) for key in keys)
    parts = [cos * real - sin * imaginary, sin * real + cos * imaginary]
    if interleaved:
        parts = [reshape(concat(*[at(part, 4, None) for part in parts], 4), (*heads.shape[:3], width))]
    return _laid_out(concat(*parts, at(heads, 3, slice(width, None)), 3), x)
