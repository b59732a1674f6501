import unittest
from typing import ClassVar

import numpy as np
import pytest

import dygrad
from dygrad.testing import GradcheckError, OpTest

X = np.linspace(-1.1, 1.3, 6).reshape(2, 3)


class TestInTheClassBody(OpTest):
    function = dygrad.tanh
    reference = np.tanh
    inputs: ClassVar = {"x": X}
    dtypes = ("float16", "bfloat16", "float32", "float64")
    devices = ("cpu",)

    def test_output(self):
        self.check_output()

    def test_grad(self):
        self.check_grad(order=2)


class TestInSetUp(OpTest):
    def setUp(self):
        self.function = lambda xs, index, axis: (dygrad.concat(xs, axis)[index], xs[0].argmax())
        self.reference = lambda xs, index, axis: (np.concatenate(xs, axis)[index], xs[0].argmax())
        self.inputs = {"xs": [X, X[:, :1].astype("float32")], "index": np.array([1, 1, 0])}
        self.attrs = {"axis": 1}

    def test_output(self):
        self.check_output()

    def test_grad(self):
        self.check_grad("xs")


def op_test(function, reference=None, **attributes):
    test = OpTest()
    vars(test).update({"function": function, "reference": reference, "inputs": {"x": X}} | attributes)
    return test


def test_unittest_runs_a_subclass_and_counts_its_failure():
    class Wrong(TestInTheClassBody):
        def reference(x):
            return np.sin(x)

    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromTestCase(Wrong).run(result)
    assert (result.testsRun, len(result.failures), result.errors) == (2, 1, [])


@pytest.mark.parametrize(
    ("function", "match"),
    [
        (
            lambda x: x + dygrad.to_tensor([0, 0, 1e-3], x.dtype),
            r"float32 on cpu, output at index \[0, 2\] is",
        ),
        (lambda x: x * np.nan, "is nan"),
        (lambda x: x.astype("float32").astype(x.dtype), "float64 on cpu, output at index"),
        (lambda x: x.astype("float64"), "is float64, but should be float32"),
        (lambda x: x[None], r"shape \[1, 2, 3\], but \[2, 3\]"),
        (lambda x: (x, x), "2 outputs, but the reference has 1"),
        (lambda x: x.numpy(), "not a Tensor"),
        (lambda x: x.scale_(2.0) / 2, "changed input x"),
    ],
)
def test_check_output_catches(function, match):
    with pytest.raises(AssertionError, match=match):
        op_test(function, np.copy).check_output()


def test_check_output_honours_its_options():
    op_test(lambda x: x + 1e-3, np.copy).check_output(atol=2e-3)
    op_test(lambda x: x * 1.001, np.copy).check_output(rtol=2e-3)
    op_test(lambda x: x.astype("float64"), np.copy).check_output(check_dtype=False)
    with pytest.raises(AssertionError):
        op_test(lambda x: x + 1e-6, np.copy, dtypes=["float32"]).check_output(rtol=0, atol=0)


def test_check_grad_checks_the_named_inputs():
    test = op_test(lambda x, y: x * y.detach(), inputs={"x": X, "y": X + 3})
    test.check_grad(["x"])
    with pytest.raises(GradcheckError, match=r"float64 on cpu.*input y at index"):
        test.check_grad()


def test_check_grad_catches_a_fault_in_one_dtype():
    def function(x):
        return x * (x.detach() if x.dtype is dygrad.float16 else x)

    op_test(function).check_grad()
    with pytest.raises(GradcheckError, match=r"float16 on cpu, the gradient of input x at index \[0, 0\]"):
        op_test(function, dtypes=["float32", "float16"]).check_grad()


def test_check_grad_to_second_order():
    test = op_test(lambda x: x.detach() ** 2 + 2 * x.detach() * (x - x.detach()))
    test.check_grad()
    with pytest.raises(GradcheckError, match="gradient of input x"):
        test.check_grad(order=2)


def test_user_defined_grads_replace_finite_differences():
    straight_through = op_test(lambda x: x + (x.round() - x).detach())
    with pytest.raises(GradcheckError, match="finite differences"):
        straight_through.check_grad()
    straight_through.check_grad(user_defined_grads=[np.ones((2, 3))])
    straight_through.check_grad(user_defined_grads=[X], user_defined_grad_outputs=[X])
    with pytest.raises(GradcheckError, match=r"is 1.0, but -1.1 in user_defined_grads"):
        straight_through.check_grad(user_defined_grads=[X])
    with pytest.raises(GradcheckError, match="is nan, but nan"):
        op_test(lambda x: x * np.nan).check_grad(user_defined_grads=[X * np.nan])


def test_bad_descriptions():
    for kind, match, action in [
        (ValueError, "must set reference", op_test(dygrad.sin).check_output),
        (ValueError, "dtypes must be a non-empty", op_test(dygrad.sin, dtypes=[]).check_grad),
        (ValueError, "devices must be a non-empty", op_test(dygrad.sin, devices="cpu").check_grad),
        (TypeError, "must be floating", op_test(dygrad.sin, dtypes=["int32"]).check_grad),
        (TypeError, "dict of arrays", op_test(dygrad.sin, inputs=[X]).check_grad),
        (ValueError, r"floating inputs \['x'\]", lambda: op_test(dygrad.sin).check_grad("y")),
        (ValueError, "order", lambda: op_test(dygrad.sin).check_grad(order=3)),
        (ValueError, "list of 1 arrays", lambda: op_test(dygrad.sin).check_grad(user_defined_grads=X)),
        ((ValueError, RuntimeError), "abacus", op_test(dygrad.sin, np.sin, devices=["abacus"]).check_output),
    ]:
        with pytest.raises(kind, match=match):
            action()
