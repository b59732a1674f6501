import numpy as np

from dygrad.kernels.ops.recurrent import GATES, GRU, LSTM, TANH
from dygrad.kernels.ops.recurrent_grad import recurrence_grad
from dygrad.kernels.ops.recurrent_projected_grad import projected_lstm_grad
from tests.ops.recurrent import PROJECTED_CALLS, calls
from tests.ops.table import cases, error, normal, sample, uniform


def reference(hiddens, cells, gates, g_hiddens, g_cells, g_gates, h0, c0, weight, valid, kind, reverse):
    order = list(range(len(hiddens)))[:: -1 if reverse else 1]
    outputs, dh, dc = [None] * len(order), 0, 0 if kind == LSTM else h0[:, :0]
    for step, t in reversed(list(enumerate(order))):
        h, c = (hiddens[order[step - 1]], cells[order[step - 1]]) if step else (h0, c0)
        on = True if valid is None else valid[t, :, None]
        dh, passed, g_cell = dh + g_hiddens[t], 0, 0 if g_cells is None else g_cells[t]
        a = np.split(gates[t], GATES[kind], 1)
        seeds = [0] * 4 if g_gates is None else np.split(g_gates[t], GATES[kind], 1)
        slopes = [1 - gate**2 if k == 2 else gate * (1 - gate) for k, gate in enumerate(a)]
        if kind == LSTM:
            total = dc + g_cell + dh * a[3] / np.cosh(cells[t]) ** 2
            parts = total * a[2], total * c, total * a[0], dh * np.tanh(cells[t])
            d_sum = d_term = np.hstack([(d + seed) * slope for d, seed, slope in zip(parts, seeds, slopes)])
            dc = np.where(on, total * a[1], dc + g_cell)
        elif kind == GRU:
            fresh = (dh * (1 - a[1]) + seeds[2]) * slopes[2]
            shared = (fresh * cells[t] + seeds[0]) * slopes[0], (dh * (h - a[2]) + seeds[1]) * slopes[1]
            d_sum, d_term = np.hstack([*shared, fresh]), np.hstack([*shared, fresh * a[0] + g_cell])
            passed = dh * a[1]
        else:
            d_sum = d_term = dh * (1 - hiddens[t] ** 2 if kind == TANH else hiddens[t] > 0)
        outputs[t] = d_sum * on, d_term * on if kind == GRU else d_term[:, :0]
        dh = (d_term * on) @ weight + (passed if valid is None else np.where(on, passed, dh))
    return *map(np.stack, zip(*outputs)), dh, dc


def arguments(projected, hidden, cell, weight, bias, valid, kind, reverse):
    steps, batch, rows = projected.shape
    units = rows // GATES[kind]
    shapes = [(steps, batch, size) for size in (units, units * (rows > units), rows * (rows > units))]
    seeds = [None if i and reverse else normal(*shape) for i, shape in enumerate(shapes)]
    saved = normal(*shapes[0]), normal(*shapes[1]), uniform(*shapes[2])
    return *saved, *seeds, hidden, cell, weight, valid, kind, reverse


GOOD = arguments(*next(calls()))
cases(
    recurrence_grad,
    reference=reference,
    samples=[sample(*arguments(*call)) for call in calls()],
    errors=[error(ValueError, "g_hiddens", *GOOD[:3], normal(3), *GOOD[4:])],
)


def projected_reference(hiddens, cells, gates, *args):
    *seeds, h0, c0, weight, projection, valid, reverse = args
    seeds = [np.zeros_like(saved) if g is None else g for g, saved in zip(seeds, (hiddens, cells, gates))]
    order = list(range(len(cells)))[:: -1 if reverse else 1]
    outputs, dh, dc = [None] * len(order), 0, 0
    for step, t in reversed(list(enumerate(order))):
        dh, dc, on = dh + seeds[0][t], dc + seeds[1][t], True if valid is None else valid[t, :, None]
        own = [x[None] for x in (cells[t], cells[t], gates[t], dh @ projection.T, dc, seeds[2][t])]
        earlier = cells[order[step - 1]] if step else c0
        d_sum, _, passed, passed_cell = reference(*own, h0, earlier, weight, None, LSTM, False)
        outputs[t], dh, dc = (d_sum[0] * on, dh), np.where(on, passed, dh), np.where(on, passed_cell, dc)
    return *map(np.stack, zip(*outputs)), dh, dc


def projected_arguments(gated, hidden, cell, weight, bias, projection, valid, reverse):
    shapes = [(*gated.shape[:2], x.shape[-1]) for x in (hidden, cell, gated)]
    seeds = [normal(*shape) if (i == 1) == reverse else None for i, shape in enumerate(shapes)]
    saved = normal(*shapes[0]), normal(*shapes[1]), uniform(*shapes[2])
    return *saved, *seeds, hidden, cell, weight, projection, valid, reverse


GOOD = projected_arguments(*PROJECTED_CALLS[0])
cases(
    projected_lstm_grad,
    reference=projected_reference,
    samples=[sample(*projected_arguments(*call)) for call in PROJECTED_CALLS],
    errors=[error(ValueError, "g_hiddens", *GOOD[:3], normal(3), *GOOD[4:])],
)
