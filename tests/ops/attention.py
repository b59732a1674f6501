import numpy as np

import dygrad.nn.functional as F
from dygrad import incubate
from dygrad.incubate.nn import functional as fused
from dygrad.kernels.core.device import CPU
from dygrad.kernels.ops import attention as ops
from dygrad.kernels.ops.random import random_words
from tests.ops.normalization import WIDE, batch_norm
from tests.ops.softmax import softmax
from tests.ops.table import cases, constant, error, normal, sample, uniform

DROPOUT = (2**30, 4 / 3, 7, 11)


def by_head(x, heads):
    """[batch, head, position, width], with each head repeated for its group."""
    return np.repeat(x.swapaxes(1, 2), heads // max(x.shape[2], 1), 1)


def weights_of(query, key, mask, scale, causal):
    scores = scale * query.swapaxes(1, 2) @ by_head(key, query.shape[2]).swapaxes(2, 3)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if causal:
        scores = np.where(np.tri(*scores.shape[2:], dtype=bool), scores, -np.inf)
    peak = scores.max(3, keepdims=True, initial=-np.inf)
    peak[peak == -np.inf] = 0
    terms = np.exp(scores - peak)
    total = terms.sum(3, keepdims=True)
    total[total == 0] = 1
    return terms / total, peak, total


def dropout_factors(shape, threshold, boost, seed, stream):
    return (random_words(shape, seed, stream, CPU).numpy() >= threshold) * boost


def attention(query, key, value, mask, scale, causal, *dropout):
    weights, peak, total = weights_of(query, key, mask, scale, causal)
    if dropout:
        weights = weights * dropout_factors(weights.shape, *dropout)
    return (weights @ by_head(value, query.shape[2])).swapaxes(1, 2), peak, total


def inputs(batch=2, queries=3, keys=4, heads=2, groups=2, width=3, value_width=2):
    shapes = (queries, heads, width), (keys, groups, width), (keys, groups, value_width)
    return [0.7 * normal(batch, *shape) for shape in shapes]


def hiding_a_row(*shape):
    mask = uniform(*shape) < 0.7
    mask[..., 1, :] = False
    return mask


def settings():
    """Query, key and value; then mask, scale, causal and the dropout."""
    return [
        (*inputs(), None, 0.5, False, *ops.NO_DROPOUT),
        (*inputs(1, 9, 19, 1, 1, 5, 9), None, 0.5, True, *ops.NO_DROPOUT),
        (*inputs(1, 5, 3, 4, 2), normal(4, 1, 3), -0.5, True, *DROPOUT),
        (*inputs(groups=1), hiding_a_row(2, 1, 3, 4), 1.0, False, *DROPOUT),
        (*inputs(queries=1), normal(2, 2, 1, 1), 1.0, False, *ops.NO_DROPOUT),
        (*inputs(width=0), normal(), 1.0, False, *ops.NO_DROPOUT),
        (*inputs(value_width=0), normal(3, 4), 1.0, False, *ops.NO_DROPOUT),
        (*inputs(keys=0), None, 1.0, True, *ops.NO_DROPOUT),
        (*inputs(queries=0), None, 1.0, True, *ops.NO_DROPOUT),
    ]


PLAIN = (1.0, False, *ops.NO_DROPOUT)
cases(
    ops.attention,
    reference=attention,
    dtypes=WIDE,
    samples=[sample(*args) for args in settings()],
    errors=[
        error(ValueError, "must each be", normal(2, 3, 4), *inputs()[1:], None, *PLAIN),
        error(ValueError, "multiple", *inputs(heads=3), None, *PLAIN),
        error(ValueError, "batch size and width", inputs(width=2)[0], *inputs()[1:], None, *PLAIN),
        error(ValueError, "differ from value", *inputs()[:2], inputs(keys=5)[2], None, *PLAIN),
        error(ValueError, r"broadcast to .* \[2, 2, 3, 4\]", *inputs(), normal(4, 3), *PLAIN),
        error(TypeError, "mask must be bool", *inputs(), np.arange(4), *PLAIN),
    ],
    gradient=False,
    why="peak and total are constants; the next line differentiates the result",
)
cases(
    lambda *args: ops.attention(*args)[0],
    name="attention.out",
    reference=lambda *args: attention(*args)[0],
    samples=[sample(*args) for args in settings()],
)


def public_attention(query, key, value, attn_mask=None, is_causal=False, scale=None, **_):
    if query.ndim == 3:
        return public_attention(query[None], key[None], value[None], attn_mask, is_causal, scale)[0]
    if attn_mask is not None and attn_mask.dtype.kind == "i":
        attn_mask = attn_mask != 0
    return attention(query, key, value, attn_mask, scale or max(query.shape[3], 1) ** -0.5, is_causal)[0]


cases(
    F.scaled_dot_product_attention,
    reference=public_attention,
    samples=[
        sample(*inputs(groups=1), is_causal=True),
        sample(*inputs(), constant(np.where(hiding_a_row(3, 4), 0, -np.inf)), scale=2.0),
        sample(*[x[0] for x in inputs()], normal(2, 3, 4), dropout_p=0.5, training=False),
    ],
    errors=[
        error(ValueError, "enable_gqa", *inputs(groups=1), enable_gqa=False),
        error(ValueError, "dropout_p", *inputs(), dropout_p=1.5),
        error(ValueError, "scaled_dot_product_attention: the mask", *inputs(), normal(5)),
        error(TypeError, "attn_mask", *inputs(), np.arange(4)),
    ],
)
cases(
    fused.fused_dot_product_attention,
    reference=lambda *args, scaling_factor: public_attention(*args, scale=scaling_factor),
    samples=[sample(*inputs(), hiding_a_row(2, 1, 3, 4).astype(np.int32), scaling_factor=0.3)],
)
cases(
    F.flash_attention.flash_attention,
    reference=lambda query, key, value, _, causal, return_softmax, softmax_scale: (
        attention(query, key, value, None, softmax_scale, causal)[0],
        weights_of(query, key, None, softmax_scale, causal)[0] if return_softmax else None,
    ),
    samples=[sample(*inputs(groups=1), 0.0, flag, flag, softmax_scale=0.4) for flag in (False, True)],
    errors=[error(ValueError, "fixed_seed_offset", *inputs(), fixed_seed_offset=[1, 2, 3])],
)
cases(
    F.flash_attn_qkvpacked,
    reference=lambda qkv: public_attention(
        qkv[:, :, :2].swapaxes(2, 3).reshape(*qkv.shape[:2], 4, qkv.shape[4]), qkv[:, :, 2], qkv[:, :, 3]
    ),
    samples=[sample(normal(1, 3, 4, 2, 2))],
    errors=[error(ValueError, "qkv must be", normal(1, 3, 2, 2, 2))],
)
cases(
    incubate.softmax_mask_fuse,
    reference=lambda x, mask: softmax(x + mask, -1),
    samples=[sample(normal(2, 2, 3, 4), normal(2, 1, 3, 4))],
)
cases(
    incubate.softmax_mask_fuse_upper_triangle,
    reference=lambda x: softmax(np.where(np.tri(*x.shape[-2:], dtype=bool), x, -np.inf), -1),
    samples=[sample(normal(2, 1, 4, 4))],
    errors=[error(ValueError, "2 axes", normal(3))],
)
cases(
    fused.fused_linear,
    reference=lambda x, weight, bias, transposed: x @ (weight.T if transposed else weight) + bias,
    samples=[
        sample(normal(2, 3), normal(3, 4), normal(4), False),
        sample(normal(3), normal(4, 3), normal(4), True),
    ],
    errors=[error(ValueError, "fused_linear", normal(2, 3), normal(4, 3))],
)
cases(
    fused.fused_matmul_bias,
    reference=lambda x, y, bias, transpose_x: x.T @ y + bias,
    samples=[sample(normal(3, 2), normal(3, 4), normal(4), transpose_x=True)],
)
cases(
    lambda x, y, stats, *args, **options: fused.fused_bn_add_act(x, y, *stats.clone(), *args, **options),
    name="api.fused_bn_add_act",
    reference=lambda x, y, _, weight, bias, act: batch_norm(x, weight, bias, y, 1, 1e-5, act == "relu")[0],
    samples=[
        sample(normal(3, 2, 2), normal(3, 2, 2), constant(np.ones((2, 2))), normal(2), normal(2), act=act)
        for act in ("relu", None)
    ],
    errors=[
        error(ValueError, "act must be", normal(3, 2), normal(3, 2), normal(2, 2), act="tanh"),
        error(ValueError, "one shape", normal(3, 2), normal(2), normal(2, 2)),
    ],
)
