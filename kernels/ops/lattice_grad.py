"""Training only. The gradient of `path_sum`. Its composite gives the higher orders."""

import math

from dygrad.kernels.core.dtype import FLOATS, int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops._gradients import check_gradient
from dygrad.kernels.ops.copy import concat, full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.lattice import MOVES, forward_sums, infer_path_sum, shifted
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import exp
from dygrad.kernels.ops.softmax import logsumexp


def _like_scores(g: Tensor, scores: Tensor, moves: Tensor, steps: Tensor, last: Tensor) -> Spec:
    check_gradient("path_sum_grad", g, *infer_path_sum(scores, moves, steps, last))
    return scores._shape, scores.dtype


def _path_sum_grad(g: Tensor, scores: Tensor, moves: Tensor, steps: Tensor, last: Tensor) -> Tensor:
    rows, ends, total = forward_sums(scores, moves, steps, last)
    zeros = full(scores._shape[1:], 0, scores.dtype, scores._device)
    rest, shares = where(ends, zeros, -math.inf), []
    used = (arange(scores._shape[2], int64, g._device) <= last[:, None]) & (total != -math.inf)[:, None]
    for step in reversed(range(len(rows))):
        live = used & (steps[:, None] > step)
        shares.append(exp(where(live, rows[step] + rest - total[:, None], -math.inf))[None])
        entered = where(moves & live[:, None], (rest + scores[step])[:, None], -math.inf)
        ways = concat(*[shifted(entered[:, move], -move)[:, None] for move in range(MOVES)], 1)
        rest = where(live, logsumexp(ways, 1, False), rest)
    return (concat(*shares[::-1], 0) if shares else scores) * g[:, None]


path_sum_grad = general(
    "path_sum_grad",
    "g, scores, moves, steps, last",
    "",
    FLOATS,
    infer=_like_scores,
    composite=_path_sum_grad,
    training=True,
)
