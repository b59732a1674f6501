"""The references list every path."""

from itertools import groupby, permutations, product

import numpy as np

import dygrad.nn.functional as F
from dygrad.kernels.ops import lattice as ops
from tests.ops.softmax import log_softmax
from tests.ops.table import cases, error, normal, sample, uniform

log_sum = np.logaddexp.reduce


def paths(scores, moves, steps, last):
    """The states and the score of each path of one sequence."""
    for walk in product(range(3), repeat=steps):
        states = np.cumsum(walk, dtype=int)
        if last - sum(walk) in (0, 1) and moves[list(walk), states].all():
            yield states, scores[np.arange(steps), states].sum()


def path_sum(scores, *rest):
    found = [list(paths(*own)) for own in zip(scores.transpose(1, 0, 2), *rest, strict=True)]
    return np.array([log_sum([-np.inf, *(score for _, score in own)]) for own in found])


def lattices():
    moves = uniform(3, 3, 11) < 0.9
    return [
        (normal(5, 3, 11), moves | (np.arange(3) == 2)[:, None], np.array([5, 3, 0]), np.array([10, 3, 0])),
        (normal(2, 1, 1), np.ones((1, 3, 1), bool), np.array([2]), np.array([0])),
        (normal(2, 0, 3), np.ones((0, 3, 3), bool), np.zeros(0, np.int64), np.zeros(0, np.int64)),
    ]


OPEN = np.ones((1, 3, 5), bool)
cases(
    ops.path_sum,
    reference=path_sum,
    samples=[
        *(sample(*args) for args in lattices()),
        sample(normal(1, 1, 5), OPEN, np.array([1]), np.array([4]), gradient=False),
    ],
    errors=[
        error(ValueError, "within", normal(2, 1, 5), OPEN, np.array([3]), np.array([0])),
        error(ValueError, "within", normal(2, 1, 5), OPEN, np.array([2]), np.array([5])),
        error(ValueError, "scores must be", normal(2, 1, 4), OPEN, np.array([2]), np.array([0])),
    ],
)


def viterbi(potentials, transitions, lengths, bounded):
    scores, best = np.zeros(len(lengths)), np.zeros(potentials.shape[:2], np.int64)
    for b, length in enumerate(lengths):

        def score(tags, x=potentials[b]):
            ends = bounded * (transitions[-1, tags[0]] + transitions[-2, tags[-1]])
            return x[range(len(tags)), tags].sum() + transitions[tags[:-1], tags[1:]].sum() + ends

        if length:
            tags = max(map(list, product(range(len(transitions)), repeat=length)), key=score)
            scores[b], best[b, :length] = score(tags), tags
    return scores, best


cases(
    ops.viterbi,
    reference=viterbi,
    samples=[
        sample(normal(4, 4, 3), normal(3, 3), np.array([4, 1, 0, 2]), True),
        sample(normal(2, 2, 19), normal(19, 19), np.array([2, 1]), False),
        sample(normal(2, 0, 3), normal(3, 3), np.array([0, 0]), True),
    ],
    errors=[
        error(ValueError, "within", normal(1, 2, 3), normal(3, 3), np.array([3]), True),
        error(ValueError, "at least 2", normal(1, 2, 1), normal(1, 1), np.array([2]), True),
    ],
)


def ctc(x, labels, frames, lengths, blank=0):
    losses = []
    for b, own in enumerate(log_softmax(x, 2).transpose(1, 0, 2)):
        found = [
            own[range(frames[b]), list(path)].sum()
            for path in product(range(x.shape[2]), repeat=frames[b])
            if [symbol for symbol, _ in groupby(path) if symbol != blank] == list(labels[b, : lengths[b]])
        ]
        losses.append(-log_sum(found) / max(lengths[b], 1) if found else 0)
    return np.mean(losses)


def rnnt(x, labels, frames, lengths, blank, fastemit_lambda):
    def score(b, emits):
        places = np.cumsum([0, *emits])
        steps = enumerate(zip(places, [*emits, 0], strict=True))
        return sum(x[b, n - u, u, labels[b, u] if emit else blank] for n, (u, emit) in steps)

    orders = [set(permutations([0] * (t - 1) + [1] * u)) for t, u in zip(frames, lengths, strict=True)]
    return -np.mean([log_sum([score(b, emits) for emits in own]) for b, own in enumerate(orders)])


LABELS, ONE = np.array([[1, 1], [2, 1], [-7, 9]]), np.array([1])
cases(
    F.ctc_loss,
    reference=ctc,
    samples=[
        sample(normal(4, 3, 3), LABELS, np.array([4, 3, 2]), np.array([2, 2, 0])),
        sample(normal(3, 3, 4), LABELS, np.array([2, 2, 0]), np.array([2, 1, 0]), 3),
    ],
    errors=[
        error(ValueError, "not one of the classes", normal(2, 1, 3), LABELS[2:], ONE, ONE),
        error(ValueError, "input_lengths", normal(2, 1, 3), LABELS[:1], ONE * 3, ONE),
        error(ValueError, "label_lengths", normal(2, 1, 3), LABELS[:1], ONE, ONE * 3),
    ],
)
cases(
    F.rnnt_loss,
    reference=rnnt,
    samples=[sample(normal(3, 3, 3, 3), LABELS, np.array([3, 1, 2]), np.array([2, 2, 0]), 0, 0.0)],
    errors=[error(ValueError, "too few places", normal(1, 2, 1, 3), LABELS[:1], ONE, ONE)],
)
