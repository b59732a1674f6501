"""Alignment losses and decoding."""

import numpy as np

from tests.parity.table import case, fixed, functional, integers, layer, normal

LABELS = np.int32([[1, 1, 2], [3, 2, 0], [2, 2, 2]])
LENGTHS = np.array([3, 2, 3])

# The last sequence has too few frames.
for options in ({}, {"reduction": "none", "norm_by_times": True}, {"blank": 4, "zero_infinity": True}):
    case(
        lambda p, *args, options=options: functional(p).ctc_loss(*args, **options),
        *(normal(9, 3, 5), LABELS, np.array([9, 6, 4]), LENGTHS),
    )
layer(
    lambda p: p.nn.CTCLoss(reduction="sum"),
    *(normal(3, 9, 5), LABELS, np.array([9, 6, 5]), LENGTHS),
    call=lambda loss, x, *rest: loss(x.transpose([1, 0, 2]), *rest),
)
case(
    lambda p, *args: functional(p).ctc_loss(*args),
    *(normal(4, 3, 5), LABELS, np.array([4, 4, 4]), np.array([2, 0, 1])),
    differs="`ctc_loss`",
)
RNNT = normal(3, 4, 4, 5), LABELS, np.int32([4, 2, 1]), np.int32([3, 2, 1])
case(lambda p, *args: functional(p).rnnt_loss(*args), *RNNT)
layer(lambda p: p.nn.RNNTLoss(4, 0.5, "none"), *RNNT)

for bounded in (True, False):
    case(
        lambda p, x, moves, lengths, bounded=bounded: p.text.ViterbiDecoder(moves, bounded)(x, lengths),
        *(normal(3, 7, 21), normal(21, 21), np.array([6, 1, 4])),
        gradient=False,
    )
for steps in (1, 2, 11):
    case(
        lambda p, *args: functional(p).gather_tree(*args),
        integers(steps, 2, 3),
        integers(steps, 2, 3, high=3),
    )


def beam_search(p, table, mixing, state, **options):
    def cell(x, states):
        parts = p.utils.flatten(states)
        hidden = p.tanh(x + p.matmul(parts[0], mixing))
        urge_to_end = p.eye(5)[1] * p.abs(parts[-1]) / 8
        return hidden + urge_to_end, (hidden, parts[-1] + 1)

    decoder = p.nn.BeamSearchDecoder(
        cell, 0, 1, 3, lambda ids: functional(p).embedding(ids, table), lambda x: 3 * x
    )
    return p.nn.dynamic_decode(decoder, (state, state), 6, **options)


SEARCH = fixed(normal(5, 5)), fixed(normal(5, 5)), fixed(normal(4, 5))
case(beam_search, *SEARCH)
case(lambda p, *args: beam_search(p, *args, output_time_major=True, return_length=True), *SEARCH)


def count_down(p, start):
    class Counter(p.nn.decode.Decoder):
        def initialize(self, inits):
            return inits, inits, p.mean(inits, 1) < 0

        def step(self, time, inputs, states):
            return states * time.astype("float32"), states - 1, inputs, (p.mean(states, 1) < 1) | (time > 5)

    return p.nn.dynamic_decode(Counter(), start, impute_finished=True, return_length=True)


case(count_down, np.array([[2.5, 1.0], [0.5, 7.0]]))
