"""Scaled dot-product attention over [batch, position, head, width].

Each head of the key and value serves a group of neighbouring heads of the query. A mask broadcasts to the
scores, [batch, head, query, key]: a bool one keeps the scores where it is true, and a float one is added.
With `causal`, query i sees keys 0 to i. A query that sees no key gives zeros.
"""

import math

from dygrad.kernels.core.dtype import FLOATS, bool_, int64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.dispatch.precision import HALF
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops._axes import Shape, Spec, broadcasts_to
from dygrad.kernels.ops._normalization import computed_in
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import exp
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.random import WORD, dropout
from dygrad.kernels.ops.view import reshape, transpose

# The attributes of the op `dropout`, which acts on the weights: threshold, scale, seed and stream.
Dropout = tuple[int, float, int, int]
NO_DROPOUT = (0, 1.0, 0, 0)


def check_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, threshold: int) -> Shape:
    """Returns the shape of the scores."""
    q, k, v, dtype = query._shape, key._shape, value._shape, query.dtype
    if not len(q) == len(k) == len(v) == 4:
        problem = "query, key and value must each be [batch, position, head, width]"
    elif k[:3] != v[:3] or q[0] != k[0] or q[3] != k[3]:
        problem = "key must have the batch size and width of query, and differ from value only in width"
    elif q[2] % k[2] if k[2] else q[2]:
        problem = "the heads of query must be a multiple of those of key and value"
    else:
        problem = ""
    if problem:
        raise InvalidArgumentError(f"attention: {problem}, but they are {list(q)}, {list(k)} and {list(v)}.")
    if key.dtype is not dtype or value.dtype is not dtype:
        raise InvalidTypeError(
            f"attention: query, key and value must have one dtype, but they are {dtype.name}, "
            f"{key.dtype.name} and {value.dtype.name}."
        )
    if not 0 <= threshold < WORD:
        raise InvalidArgumentError(f"attention: threshold must fit in 32 bits, but it is {threshold}.")
    scores = (q[0], q[2], q[1], k[1])
    if mask is not None:
        if mask.dtype not in (bool_, dtype, computed_in(dtype)):
            raise InvalidTypeError(
                f"attention: the mask must be bool or {dtype.name}, not {mask.dtype.name}."
            )
        if not broadcasts_to(mask._shape, scores):
            raise InvalidArgumentError(
                f"attention: the mask must broadcast to [batch, head, query, key], which is {list(scores)}, "
                f"but it is {mask.shape}."
            )
    return scores


def grouped(x: Tensor, groups: int) -> Tensor:
    """[batch, head, rows, columns] with the heads split into `groups`, so that matmul broadcasts them."""
    batch, heads, rows, columns = x._shape
    return reshape(x, (batch, groups, heads // groups if groups else 1, rows, columns))


def swap_heads(x: Tensor) -> Tensor:
    """Between [batch, position, head, width] and [batch, head, position, width]."""
    return transpose(x, (0, 2, 1, 3))


def product(x: Tensor, y: Tensor, transpose_x: bool, transpose_y: bool, scale: float = 1.0) -> Tensor:
    """A matrix product for each head of x. Heads come second, and y may have fewer."""
    groups = y._shape[1]
    out = matmul(grouped(x, groups), grouped(y, groups), None, transpose_x, transpose_y, scale, 0.0)
    return reshape(out, (*x._shape[:2], *out._shape[3:]))


def causally_masked(scores: Tensor) -> Tensor:
    rows, columns = (arange(size, int64, scores._device) for size in scores._shape[-2:])
    return where(reshape(rows, (rows._numel, 1)) >= columns, scores, -math.inf)


def attention_weights(
    query: Tensor, key: Tensor, mask: Tensor | None, scale: float, causal: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The softmax of the scores, and for each row the `peak` and `total` that give it from them."""
    scores = product(swap_heads(query), swap_heads(key), False, True, scale)
    if mask is not None:
        scores = where(mask, scores, -math.inf) if mask.dtype is bool_ else scores + mask
    if causal:
        scores = causally_masked(scores)
    peak = (reduction.max if scores._numel else reduction.sum)(scores.detach(), 3, True)
    peak = where(peak == -math.inf, 0.0, peak)
    terms = exp(scores - peak)
    total = reduction.sum(terms, 3, True)
    total = where(total == 0, 1.0, total)
    return terms / total, peak, total


def dropped(weights: Tensor, threshold: int, boost: float, seed: int, stream: int) -> Tensor:
    return dropout(weights, threshold, boost, seed, stream) if threshold or boost != 1 else weights


def weighted_values(weights: Tensor, value: Tensor) -> Tensor:
    return swap_heads(product(weights, swap_heads(value), False, False))


def _infer(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    scale: float,
    causal: bool,
    threshold: int,
    *_: float,
) -> list[Spec]:
    batch, heads, queries, _keys = check_attention(query, key, value, mask, threshold)
    statistic = (batch, heads, queries, 1), computed_in(query.dtype)
    return [((batch, queries, heads, value._shape[3]), query.dtype), statistic, statistic]


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    scale: float,
    causal: bool,
    threshold: int,
    boost: float,
    seed: int,
    stream: int,
) -> tuple[Tensor, Tensor, Tensor]:
    weights, peak, total = attention_weights(query, key, mask, scale, causal)
    return weighted_values(dropped(weights, threshold, boost, seed, stream), value), peak, total


# A weight is exp(score - peak) / total. The two are kept for the gradient's kernel, and are constants. They
# stay apart because a mask such as -1e9 would round the logarithm of the total out of their sum.
attention = general(
    "attention",
    "query, key, value, mask?",
    "scale, causal, threshold, boost, seed: Seed, stream",
    FLOATS,
    infer=_infer,
    composite=_attention,
    outputs="out, peak, total",
    precision=HALF,
    data="query, key, value",
)
