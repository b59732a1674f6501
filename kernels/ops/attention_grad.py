"""The gradient of attention. Its composite starts again from the inputs, and so gives the higher orders."""

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops._gradients import check_gradient
from dygrad.kernels.ops._normalization import check_operand, computed_in
from dygrad.kernels.ops.attention import attention_weights, check_attention, dropped, product, swap_heads
from dygrad.kernels.ops.copy import full
from dygrad.kernels.ops.reduction import sum


def _infer(
    g: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    out: Tensor,
    peak: Tensor,
    total: Tensor,
    wants_scores: bool,
    scale: float,
    causal: bool,
    threshold: int,
    *_: float,
) -> list[Spec]:
    scores = batch, heads, queries, keys = check_attention(query, key, value, mask, threshold)
    dtype, value_width = query.dtype, value._shape[3]
    check_gradient("attention_grad", g, (batch, queries, heads, value_width), dtype)
    check_operand("attention_grad", "out", out, g._shape, dtype)
    check_operand("attention_grad", "peak", peak, (batch, heads, queries, 1), dtype)
    check_operand("attention_grad", "total", total, peak._shape, dtype)
    summed = dtype if heads == key._shape[2] else computed_in(dtype)
    return [
        (query._shape, dtype),
        ((batch, keys, heads, query._shape[3]), summed),
        ((batch, keys, heads, value_width), summed),
        (scores if wants_scores else (0,), computed_in(dtype)),
    ]


def _attention_grad(
    g: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    out: Tensor,
    peak: Tensor,
    total: Tensor,
    wants_scores: bool,
    scale: float,
    causal: bool,
    threshold: int,
    boost: float,
    seed: int,
    stream: int,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    g, dropout = swap_heads(g), (threshold, boost, seed, stream)
    weights = attention_weights(query, key, mask, scale, causal)[0]
    weights_grad = dropped(product(g, swap_heads(value), False, True), *dropout)
    scores_grad = weights * (weights_grad - sum(weights * weights_grad, 3, True))
    return (
        swap_heads(product(scores_grad, swap_heads(key), False, False, scale)),
        swap_heads(product(scores_grad, swap_heads(query), True, False, scale)),
        swap_heads(product(dropped(weights, *dropout), g, True, False)),
        scores_grad if wants_scores else full((0,), 0.0, g.dtype, g._device),
    )


# The gradients of key and value have a head for each head of the query, so that heads run side by side.
# That of the scores is empty unless it is wanted.
attention_grad = general(
    "attention_grad",
    "g, query, key, value, mask?, out, peak, total",
    "wants_scores, scale, causal, threshold, boost, seed: Seed, stream",
    FLOATS,
    infer=_infer,
    composite=_attention_grad,
    outputs="query_grad, key_grad, value_grad, scores_grad",
    training=True,
)
