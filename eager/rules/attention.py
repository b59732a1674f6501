"""The gradient of attention."""

from dygrad.eager.rule import joint_rule
from dygrad.kernels.core.errors import UnimplementedError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops.attention import attention
from dygrad.kernels.ops.attention_grad import attention_grad
from dygrad.kernels.ops.view import reshape


def _summed_over_groups(gradient: Tensor, groups: int) -> Tensor:
    batch, positions, heads, width = gradient._shape
    if heads == groups:
        return gradient
    return reduction.sum(reshape(gradient, (batch, positions, groups, heads // groups, width)), 3, False)


def _attention(
    g: tuple[Tensor, None, None],
    needs: tuple[bool, ...],
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    out: Tensor,
    peak: Tensor,
    total: Tensor,
    scale: float,
    causal: bool,
    threshold: int,
    boost: float,
    seed: int,
    stream: int,
) -> tuple[Tensor, ...]:
    if g[1] is not None or g[2] is not None:
        raise UnimplementedError("attention: peak and total have no gradient.")
    query_grad, key_grad, value_grad, scores_grad = attention_grad(
        g[0],
        query,
        key,
        value,
        mask,
        out,
        peak,
        total,
        needs[3],
        scale,
        causal,
        threshold,
        boost,
        seed,
        stream,
    )
    groups = key._shape[2]
    return (
        query_grad,
        _summed_over_groups(key_grad, groups),
        _summed_over_groups(value_grad, groups),
        scores_grad,
    )


joint_rule(attention, _attention)
