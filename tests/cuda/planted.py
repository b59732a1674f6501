"""Tests that go wrong on purpose, for test_isolation.py."""

import os

import pytest

import dygrad
from dygrad.kernels.cuda.catalogue import KERNELS


@pytest.mark.parametrize("fault", ["none", "address", "after address", "exit", "wrong", "skip", "last"])
def test(emulator, fault):
    emulator.acts_like_a_card = True
    x = dygrad.ones([2])
    assert (x + x).tolist() == [2, 2] and fault != "wrong"
    if fault == "address":
        x._device.backend.launch(KERNELS["arange<float>"], 1, 0, 1)  # which the test itself never notices
    if fault == "exit":
        os._exit(0)
    if fault == "skip":
        pytest.skip("planted")
