import numpy as np

from dygrad.kernels.ops.recurrent import GATES, GRU, LSTM, RELU, TANH, recurrence
from dygrad.kernels.ops.recurrent_projected import projected_lstm, projected_recurrence
from tests.ops.table import cases, error, normal, sample

VALID = np.arange(3)[:, None] < np.array([3, 0, 1, 2])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def reference(projected, h, c, weight, bias, valid, kind, reverse):
    steps = [None] * len(projected)
    for t in range(len(projected))[:: -1 if reverse else 1]:
        term = h @ weight.T + (0 if bias is None else bias)
        xs, terms = np.split(projected[t], GATES[kind], 1), np.split(term, GATES[kind], 1)
        gates = [sigmoid(x + term) for x, term in zip(xs, terms)]
        if kind == LSTM:
            gates[2] = np.tanh(xs[2] + terms[2])
            cell = gates[1] * c + gates[0] * gates[2]
            new = [gates[3] * np.tanh(cell), cell, np.hstack(gates)]
        elif kind == GRU:
            gates[2] = np.tanh(xs[2] + gates[0] * terms[2])
            new = [gates[1] * h + (1 - gates[1]) * gates[2], terms[2], np.hstack(gates)]
        else:
            new = [np.tanh(xs[0] + term) if kind == TANH else np.maximum(xs[0] + term, 0), h[:, :0], h[:, :0]]
        if valid is not None:
            new = [np.where(valid[t, :, None], *pair) for pair in zip(new, (h, c if kind == LSTM else 0, 0))]
        steps[t] = h, c, _ = new
    return tuple(map(np.stack, zip(*steps)))


def arguments(kind, steps, batch, units, valid=None, reverse=False, width=None):
    rows, width = GATES[kind] * units, width or units
    states = normal(batch, width), normal(batch, units) if kind == LSTM else None
    weights = normal(rows, width) / width**0.5, None if reverse else normal(rows)
    return normal(steps, batch, rows), *states, *weights, valid, kind, reverse


def calls():
    for kind in (TANH, RELU, GRU, LSTM):
        yield arguments(kind, 3, 4, 3, VALID, reverse=kind % 2 == 0)
        yield arguments(kind, 2, 1 + kind, 9, reverse=kind % 2 == 1)
    yield from (arguments(LSTM, 1, 3, 5, width=2), arguments(GRU, 2, 0, 3))


GOOD = arguments(LSTM, 2, 2, 2)
cases(
    recurrence,
    reference=reference,
    samples=[sample(*call) for call in calls()],
    errors=[
        error(ValueError, match, *GOOD[:i], bad, *GOOD[i + 1 :])
        for i, match, bad in [
            (0, "projected", normal(2, 2, 7)),
            (0, "a step", normal(0, 2, 8)),
            (1, "hidden state", normal(3, 2)),
            (2, "only an LSTM", None),
            (3, "weight", normal(8, 3)),
            (4, "bias", normal(2)),
            (5, "valid", VALID),
            (6, "kind", 4),
        ]
    ],
)


def projected_reference(gated, h, c, weight, bias, projection, valid, reverse):
    steps = [None] * len(gated)
    for t in range(len(gated))[:: -1 if reverse else 1]:
        i, f, g, o = np.split(gated[t] + h @ weight.T + (0 if bias is None else bias), 4, 1)
        gates = i, f, g, o = sigmoid(i), sigmoid(f), np.tanh(g), sigmoid(o)
        cell, goes_on = f * c + i * g, True if valid is None else valid[t, :, None]
        h, c = np.where(goes_on, (o * np.tanh(cell)) @ projection, h), np.where(goes_on, cell, c)
        steps[t] = h, c, np.hstack(gates) * goes_on
    return tuple(map(np.stack, zip(*steps)))


def with_last_cell(*args):
    hiddens, cells, _ = projected_reference(*args)
    return hiddens, cells[0 if args[-1] else -1]


PROJECTED = normal(3, 4, 12), normal(4, 2), normal(4, 3), normal(12, 2)
PROJECTED_CALLS = [
    (*PROJECTED, normal(12), normal(3, 2), None, False),
    (*PROJECTED, None, normal(3, 2), VALID, True),
    (normal(3, 4, 4), normal(4, 2), normal(4, 1), normal(4, 2), None, normal(1, 2), VALID, False),
]
for op, function in (projected_lstm, projected_reference), (projected_recurrence, with_last_cell):
    cases(
        op,
        reference=function,
        samples=[sample(*call) for call in PROJECTED_CALLS[: 3 if op is projected_lstm else 2]],
        errors=[error(ValueError, "hidden state", *PROJECTED, None, normal(3, 5), None, False)],
    )
