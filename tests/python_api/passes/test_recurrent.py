import numpy as np
import pytest

import dygrad
from dygrad import nn
from dygrad.kernels.ops.recurrent import LSTM, recurrence
from tests.python_api.passes.data import normal, weight
from tests.support import at_thread_counts


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.SimpleRNN])
def test_outputs_and_last_states_with_padding(serve, kind):
    net = kind(5, 19, 2, "bidirect")
    served = serve(lambda x, n: net(x, None, n), normal(3, 4, 5), np.array([4, 0, 2]), free=[2, 1])
    assert served.work.count("packed_recurrence") == 4
    served(normal(1, 1, 5), np.array([1]))
    served(normal(60, 3, 5), np.arange(60) % 4)


def test_one_step_from_a_state_of_another_width(serve):
    matrix = weight(48, 7)

    def model(x, hidden, cell):
        return recurrence(x, hidden, cell, matrix, None, None, LSTM, False)

    assert serve(model, normal(1, 9, 48), normal(9, 7), normal(9, 12), free=0).work == ["packed_recurrence"]


@pytest.mark.parametrize("batch", [1, 3, 20])
def test_the_same_bits_at_any_thread_count(serve, batch):
    x = normal(batch, 5, 8)
    served = serve(nn.LSTM(8, 260), x)
    first, *others = at_thread_counts(lambda: served(x), 1, 2, 3)
    for other in others:
        np.testing.assert_equal(other, first)


@pytest.mark.parametrize("pick", [lambda cells, _: cells[0], lambda cells, _: cells, lambda _, gates: gates])
def test_earlier_cells_and_gates_are_kept_for_whoever_reads_them(serve, pick):
    matrix, state = weight(16, 4), dygrad.ones([2, 4])

    def model(x):
        return pick(*recurrence(x, state, state, matrix, None, None, LSTM, False)[1:])

    assert serve(model, normal(3, 2, 16)).work == ["recurrence"]
