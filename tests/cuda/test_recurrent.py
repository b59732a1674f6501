"""Recurrent layers give the CPU's numbers, in two or three launches for each time step."""

from functools import partial

import numpy as np
import pytest

import dygrad
from dygrad import nn
from tests.python_api.nn.test_rnn import with_gradients

pytestmark = pytest.mark.training


class TwoWrappers(nn.Layer):
    def __init__(self, size, units):
        super().__init__()
        self.first = nn.BiRNN(nn.LSTMCell(size, units), nn.LSTMCell(size, units))
        self.second = nn.BiRNN(nn.GRUCell(2 * units, units), nn.GRUCell(2 * units, units))

    def forward(self, x, states, lengths):
        return self.second(self.first(x, states, lengths)[0], states, lengths)


LAYERS = {
    "tanh": nn.SimpleRNN,
    "relu": partial(nn.SimpleRNN, activation="relu"),
    "gru": nn.GRU,
    "lstm": nn.LSTM,
    "projected": partial(nn.LSTM, proj_size=4),
    "cells": lambda size, units, *_: TwoWrappers(size, units),
}


def forward_and_backward(kind, device, steps, has_lengths):
    dygrad.set_device(device)
    dygrad.seed(0)
    net, x = LAYERS[kind](3, 70, 2, "bidirect"), dygrad.uniform([5, steps, 3]).requires_grad_()
    lengths = dygrad.to_tensor([steps, 0, 1, 3, 2]) if has_lengths else None
    return partial(with_gradients, net, x, None, lengths)


@pytest.mark.parametrize("has_lengths", [False, True])
@pytest.mark.parametrize("kind", LAYERS)
def test_values_and_gradients(any_grid, kind, has_lengths):
    on_cpu, on_gpu = (forward_and_backward(kind, device, 4, has_lengths)() for device in ("cpu", "gpu"))
    for expected, actual in zip(on_cpu, on_gpu, strict=True):
        np.testing.assert_allclose(actual.numpy(), expected.numpy(), 0, 1e-5 * abs(expected.numpy()).max())


@pytest.mark.parametrize("has_lengths", [False, True])
@pytest.mark.parametrize("kind", LAYERS)
def test_launches_for_each_step(emulator, kind, has_lengths):
    counts = []
    for steps in (4, 5):
        run = forward_and_backward(kind, "gpu", steps, has_lengths)
        emulator.calls.clear()
        run()
        assert not {"upload", "download", "synchronize"} & set(emulator.calls)
        counts.append(emulator.calls.total())
    passes = 2 * 2 * 2  # layers, directions, and forward and backward
    assert counts[1] - counts[0] == passes * (3 if kind == "projected" else 2)


def test_an_lstm_trains_on_100_steps_in_under_1000_launches(emulator):
    net, x = nn.LSTM(8, 8, 2), dygrad.randn([2, 100, 8])
    optimizer = dygrad.optimizer.Adam(parameters=net.parameters())
    for _ in range(2):
        emulator.calls.clear()
        net(x)[0].mean().backward()
        optimizer.step()
        optimizer.clear_grad()
    assert 800 < emulator.calls.total() < 1000
