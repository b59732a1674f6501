import os

import numpy as np
import pytest

import dygrad
from dygrad.errors import NonFiniteError
from tests.support import assert_values, const, leaf, run_python


@pytest.fixture
def nan_check():
    dygrad.set_flags({"FLAGS_check_nan_inf": 1})
    yield
    dygrad.set_flags({"FLAGS_check_nan_inf": 0})


def test_the_first_op_that_makes_a_nan_or_an_infinity_is_named(nan_check):
    with pytest.raises(NonFiniteError, match=r"log gave NaN at index \[1\](.|\n)*test_debugging.py"):
        dygrad.exp(dygrad.log(const([1.0, -1.0])))
    with pytest.raises(NonFiniteError, match="divide_ gave an infinity"):
        const([1.0], "bfloat16").divide_(const([0.0], "bfloat16"))


def test_a_backward_fault_shows_the_forward_line(nan_check):
    x = leaf([0.0])
    root = dygrad.sqrt(x)  # the culprit
    with pytest.raises(NonFiniteError, match=r"sqrt_backward(.|\n)*dygrad.sqrt\(x\)  # the culprit"):
        (root * 2).backward()
    assert x.grad is None


def test_masks_and_removable_singularities_pass(nan_check):
    x = leaf([0.0, 1.0])
    masked = x + dygrad.full([2], float("-inf")).masked_fill(const([True, False], "bool"), 0.0)
    (dygrad.nn.functional.softmax(masked).sum() + (x ** const([0.0, 2.0])).sum()).backward()
    assert_values(x.grad, [0, 2])


def test_nothing_is_checked_or_noted_when_the_flag_is_off():
    y = dygrad.log(leaf([-1.0]))
    y.backward()
    assert y.grad_fn._origin is None


def test_flags_are_read_from_the_environment():
    code = "import dygrad; x = dygrad.zeros([1]).requires_grad_(); dygrad.sqrt(x).backward()"
    assert "sqrt_backward gave" in run_python(code, {**os.environ, "FLAGS_check_nan_inf": "true"}).stderr
    assert (
        "FLAGS_check_nan_inf must be" in run_python(code, {**os.environ, "FLAGS_check_nan_inf": "2"}).stderr
    )


def test_the_graph_can_be_walked_and_drawn(tmp_path):
    x = leaf([1.0, 2.0])
    y = dygrad.tanh(x) * x
    first, second = y.grad_fn.next_functions
    assert [node.name() for node in (y.grad_fn, first)] == ["multiply_backward", "tanh_backward"]
    assert first.next_functions == [second] == [x.grad_fn]
    text = dygrad.autograd.to_graphviz(y)
    assert text.startswith("digraph")
    assert (text.count("label="), text.count("->")) == (3, 3)
    y.backward(dump_backward_graph_path=tmp_path)
    assert (tmp_path / "backward_graph.dot").read_text() == text


@pytest.mark.parametrize("mask", [np.float32("-inf"), np.full(2, -np.inf, "float32")])
def test_a_numpy_infinity_is_a_mask_too(nan_check, mask):
    assert (dygrad.zeros([2]) + mask).tolist() == [-np.inf] * 2


@pytest.mark.parametrize("clip", [dygrad.nn.ClipGradByNorm, dygrad.nn.ClipGradByGlobalNorm])
def test_clipping_a_zero_gradient_passes(nan_check, clip):
    ((_, clipped),) = clip(1.0)([(leaf([1.0]), const([0.0]))])
    assert_values(clipped, [0])


@pytest.mark.parametrize("make", [lambda x: dygrad.empty(x.shape), dygrad.empty_like])
def test_what_fresh_memory_held_is_no_fault(nan_check, make):
    model = dygrad.ones([256])
    dygrad.to_tensor(np.full(256, np.nan, "float32"))
    buffer = make(model)
    buffer[const([3], "int64")] = 1.0
    assert buffer.sum().item() == 1
