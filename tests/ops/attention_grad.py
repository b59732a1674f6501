import numpy as np

from dygrad.kernels.ops.attention_grad import attention_grad
from tests.ops.attention import attention, by_head, dropout_factors, settings, weights_of
from tests.ops.normalization import WIDE
from tests.ops.table import cases, error, normal, sample


def reference(g, query, key, value, mask, out, peak, total, wants_scores, scale, causal, *dropout):
    weights = weights_of(query, key, mask, scale, causal)[0]
    factors, heads, g = dropout_factors(weights.shape, *dropout), query.shape[2], g.swapaxes(1, 2)
    weights_grad = g @ by_head(value, heads).swapaxes(2, 3) * factors
    scores_grad = weights * (weights_grad - (weights * weights_grad).sum(3, keepdims=True))
    gradients = (
        scale * scores_grad @ by_head(key, heads),
        scale * scores_grad.swapaxes(2, 3) @ query.swapaxes(1, 2),
        (weights * factors).swapaxes(2, 3) @ g,
    )
    return *(x.swapaxes(1, 2) for x in gradients), scores_grad if wants_scores else np.zeros(0)


def arguments(args):
    results = attention(*args)
    return [0.5 * normal(*results[0].shape), *args[:4], *results, args[3] is not None, *args[4:]]


cases(
    attention_grad,
    reference=reference,
    dtypes=WIDE,
    samples=[sample(*arguments(args)) for args in settings()],
    errors=[error(ValueError, "g must be", normal(2), *arguments(settings()[0])[1:])],
    gradient=False,
    why="out, peak and total follow from the other inputs; the second derivatives of attention check this op",
)
