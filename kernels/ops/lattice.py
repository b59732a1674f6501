"""Dynamic programs over sequences.

`path_sum` serves CTC and RNN-T. A path starts in state 0, and at each step moves up by 0, 1 or 2, where
`moves[sequence, distance, new state]` allows, and collects `scores[step, sequence, new state]`. After `steps`
steps it must be in state `last` or the one before. The result is the logsumexp over the paths.
"""

import math

from dygrad.kernels.core.dtype import FLOATS, bool_, int64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.dispatch.precision import FLOAT32
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops._axes import Spec, along
from dygrad.kernels.ops._labels import pick
from dygrad.kernels.ops.checks import checked
from dygrad.kernels.ops.copy import cast, concat, full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.softmax import logsumexp

MOVES = 3


def infer_path_sum(scores: Tensor, moves: Tensor, steps: Tensor, last: Tensor) -> Spec:
    if moves.dtype is not bool_ or steps.dtype is not int64 or last.dtype is not int64:
        raise InvalidTypeError("path_sum: moves must be bool, and steps and last int64.")
    batch = scores._shape[1:2]
    if (
        scores.ndim != 3
        or moves._shape != (*batch, MOVES, scores._shape[2])
        or not steps._shape == last._shape == batch
    ):
        raise InvalidArgumentError(
            "path_sum: scores must be [N, B, S], moves [B, 3, S], and steps and last [B], "
            f"but they are {scores.shape}, {moves.shape}, {steps.shape} and {last.shape}."
        )
    return batch, scores.dtype


def shifted(x: Tensor, distance: int) -> Tensor:
    """x moved up its last axis by at most two places either way, with -inf coming in."""
    margin = full((*x._shape[:-1], 2), -math.inf, x.dtype, x._device)
    return along(concat(margin, x, margin, x.ndim - 1), -1, 2 - distance, 2 - distance + x._shape[-1])


def check_ends(scores: Tensor, steps: Tensor, last: Tensor) -> None:
    faults = (steps < 0) | (steps > scores._shape[0]) | (last < 0) | (last >= scores._shape[2])
    checked(steps, faults, "path_sum: steps and last must lie within the scores.")


def forward_sums(
    scores: Tensor, moves: Tensor, steps: Tensor, last: Tensor
) -> tuple[list[Tensor], Tensor, Tensor]:
    """The sums over the ways into each state after each step; a mask of the final states; and the totals."""
    count, batch, width = scores._shape
    check_ends(scores, steps, last)
    states, last = arange(width, int64, scores._device), last[:, None]
    row = where(states == 0, full((batch, width), 0, scores.dtype, scores._device), -math.inf)
    rows = []
    for step in range(count):
        ways = where(moves, concat(*[shifted(row, move)[:, None] for move in range(MOVES)], 1), -math.inf)
        live = (steps[:, None] > step) & (states <= last)
        row = where(live, logsumexp(ways, 1, False) + scores[step], row)
        rows.append(row)
    ends = (states == last) | (states == last - 1)
    return rows, ends, logsumexp(where(ends, row, -math.inf), 1, False)


path_sum = general(
    "path_sum",
    "scores, moves, steps, last",
    "",
    FLOATS,
    infer=infer_path_sum,
    composite=lambda scores, moves, steps, last: forward_sums(scores, moves, steps, last)[2],
    precision=FLOAT32,
    data="scores",
)


def _infer_viterbi(potentials: Tensor, transitions: Tensor, lengths: Tensor, bounded: bool) -> list[Spec]:
    shape = potentials._shape
    if transitions.dtype is not potentials.dtype or lengths.dtype is not int64 or type(bounded) is not bool:
        raise InvalidTypeError("viterbi: transitions must have the dtype of potentials, and lengths int64.")
    if len(shape) != 3 or transitions._shape != shape[2:] * 2 or lengths._shape != shape[:1]:
        raise InvalidArgumentError(
            "viterbi: potentials must be [batch, time, tags], transitions [tags, tags] and lengths [batch], "
            f"but they are {potentials.shape}, {transitions.shape} and {lengths.shape}."
        )
    if shape[2] <= bounded:
        raise InvalidArgumentError(f"viterbi: there must be at least {1 + bounded} tags, not {shape[2]}.")
    return [(shape[:1], potentials.dtype), (shape[:2], int64)]


def check_lengths(potentials: Tensor, lengths: Tensor) -> None:
    faults = (lengths < 0) | (lengths > potentials._shape[1])
    checked(lengths, faults, "viterbi: lengths must lie within the potentials.")


def _viterbi(potentials: Tensor, transitions: Tensor, lengths: Tensor, bounded: bool) -> tuple[Tensor, ...]:
    batch, count, _ = potentials._shape
    check_lengths(potentials, lengths)
    path = full((batch, count), 0, int64, lengths._device)
    if not count:
        return cast(lengths, potentials.dtype), path
    best, sources = potentials[:, 0] + transitions[-1] if bounded else potentials[:, 0], []
    for step in range(1, count):
        ways = best[:, :, None] + transitions
        sources.append(reduction.argmax(ways, 1, False))
        best = where(lengths[:, None] > step, reduction.max(ways, 1, False) + potentials[:, step], best)
    best = best + transitions[-2] if bounded else best
    tag, tags = reduction.argmax(best, 1, False), []
    for step in reversed(range(count)):
        tags.append(where(lengths > step, tag, 0)[:, None])
        if step:
            tag = where(lengths > step, pick(sources[step - 1], tag, 1), tag)
    return where(lengths > 0, reduction.max(best, 1, False), 0.0), concat(*tags[::-1], 1)


# With `bounded`, the last row of the transitions scores the first tag, and the row before it the last tag.
viterbi = general(
    "viterbi",
    "potentials, transitions, lengths",
    "bounded",
    FLOATS,
    infer=_infer_viterbi,
    composite=_viterbi,
    outputs="scores, path",
    precision=FLOAT32,
    data="potentials, transitions",
)
