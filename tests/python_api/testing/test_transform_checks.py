"""The checks of forward mode and of batching pass right rules, and find wrong ones."""

import numpy as np
import pytest

import dygrad
from dygrad.eager.transforms import batching, tangents
from dygrad.kernels.ops.math import sin
from dygrad.testing import GradcheckError, OpTest, gradcheck, gradgradcheck
from tests.support import const, leaf

pytestmark = pytest.mark.training

EVERY_CHECK = {"check_forward_ad": True, "check_batched_grad": True, "check_batched_forward_grad": True}
VALUES = np.linspace(0.2, 1.2, 6).reshape(2, 3)


@pytest.fixture(autouse=True)
def _rules_are_loaded():
    dygrad.func.vmap(dygrad.sin)


class Sine(OpTest):
    __test__ = False
    function, reference, inputs = dygrad.sin, np.sin, {"x": VALUES}


@pytest.mark.parametrize("full_jacobian", [False, True])
def test_right_rules_pass(full_jacobian):
    def f(x, parts, unused):
        return dygrad.nn.functional.dropout(x @ parts[0].t()).tanh() * parts[1], x.argmax(), parts[1], x

    inputs = [leaf(VALUES), [leaf(VALUES), const(2.0)], leaf([1.0])]
    assert gradcheck(f, inputs, full_jacobian=full_jacobian, **EVERY_CHECK)
    assert gradgradcheck(f, inputs, check_fwd_over_rev=True, check_batched_grad=True)
    assert gradcheck(dygrad.exp, leaf(VALUES + 1j, "complex128"), **EVERY_CHECK)
    Sine().check_output(check_vmap=True)
    Sine().check_grad(order=2, check_forward_ad=True, check_batched_grad=True)


@pytest.mark.parametrize("full_jacobian", [False, True])
def test_a_wrong_tangent_is_traced_to_its_entry(monkeypatch, full_jacobian):
    error = const([[1, 1, 1], [1, -1, 1]], "float64")
    monkeypatch.setitem(tangents.RULES, sin, lambda op, given, out, x: given[0] * x.cos() * error)
    assert gradcheck(dygrad.sin, leaf(VALUES))
    with pytest.raises(
        GradcheckError, match=r"at index \[1, 1\] with .* at index \[1, 1\] is -0.54\d+ by forward"
    ):
        gradcheck(dygrad.sin, leaf(VALUES), check_forward_ad=True, full_jacobian=full_jacobian)
    with pytest.raises(GradcheckError, match="by forward mode"):
        gradgradcheck(lambda x: x.sin() * x, leaf(VALUES), check_fwd_over_rev=True)
    with pytest.raises(GradcheckError, match="by forward mode"):
        Sine().check_grad(check_forward_ad=True)


def test_a_tangent_rule_must_be_linear(monkeypatch):
    def rule(op, given, out, x):
        return given[0] * x.cos() * (given[0] != 0).sum()

    monkeypatch.setitem(tangents.RULES, sin, rule)
    with pytest.raises(GradcheckError, match="not linear"):
        gradcheck(dygrad.sin, leaf(VALUES), check_forward_ad=True)


def test_forward_mode_can_be_checked_alone():
    def f(x):
        with dygrad.no_grad():
            return x.sin()

    assert gradcheck(f, leaf(VALUES), check_backward_ad=False, check_forward_ad=True)
    with pytest.raises(ValueError, match="must be True"):
        gradcheck(f, leaf(VALUES), check_backward_ad=False)
    with pytest.raises(ValueError, match="must be True"):
        gradgradcheck(f, leaf(VALUES), check_rev_over_rev=False)
    with pytest.raises(ValueError, match="user_defined_grads"):
        Sine().check_grad(user_defined_grads=[np.cos(VALUES)], check_forward_ad=True)


def test_a_rule_that_mixes_up_examples_is_found(monkeypatch):
    def reversed_batch(call, *args):
        return call.op(*args).flip([0])

    monkeypatch.setattr(batching, "rule_for", lambda op: reversed_batch)
    with pytest.raises(GradcheckError, match="batch of gradients.* of example 0 .* under vmap"):
        gradcheck(dygrad.tanh, leaf(VALUES), check_batched_grad=True)
    with pytest.raises(GradcheckError, match="batch of tangents"):
        gradcheck(dygrad.tanh, leaf(VALUES), check_batched_forward_grad=True)
    with pytest.raises(AssertionError, match="under vmap, output of example 0"):
        Sine().check_output(check_vmap=True)
